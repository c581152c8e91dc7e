"""One module per engine, imported only inside that engine's worker process.

Each has `load(model, threads, beam_size, settings)`, which returns a `Transcribe`.
A `beam_size` of None means greedy decoding. For a language model it is
`load(model, threads, context, settings)`, which returns a `Generate`.
"""

from collections.abc import Callable, Iterator
from typing import Any

Settings = dict[str, Any]
Transcribe = Callable[[str, str | None], str]  # (path, language) -> text
Generate = Callable[[list[int], int], Iterator[int]]  # (prompt, count) -> greedy tokens
