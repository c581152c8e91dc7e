"""The flags that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Option

Model = Annotated[
    str | None,
    Option(
        help="tiny, base (the default), small, turbo and so on, a Hugging Face id, or a folder."
    ),
]
Device = Annotated[str, Option(help="auto, cpu, or one that `wakeful devices` lists.")]
DecodeDevice = Annotated[
    str | None, Option(help="Where to decode; by default, where it is cheapest.")
]
Trace = Annotated[Path | None, Option(help="Write a timeline of the devices, for Perfetto.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of a table.")]
ModelDir = Annotated[Path | None, Option(help="Where downloaded models are kept.")]
Precision = Annotated[
    str | None,
    Option(help="int8 (the CPU's default), f16 (a GPU's), f32, bf16, bfp16, or for text int4."),
]
Threads = Annotated[int | None, Option(help="By default, the physical cores that may be used.")]
Language = Annotated[str | None, Option(help="A code or an English name. Detected by default.")]
BatchSize = Annotated[
    int | None, Option(help="Windows decoded together. It never changes the text.")
]
BeamSize = Annotated[int | None, Option(help="Search this many hypotheses. Greedy by default.")]
Server = Annotated[
    str | None,
    Option(metavar="[ADDRESS]", help="Use a running daemon: a URL, a port or a socket's path."),
]
