"""One module per engine, imported only inside that engine's worker process.

Each has `load(model, threads, beam_size, settings)`, which returns a `Transcribe`.
A `beam_size` of None means greedy decoding.
"""

from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]
Transcribe = Callable[[str, str | None], str]  # (path, language) -> text
