"""The options that say where a model runs. Reading them does not load the engine."""

from dataclasses import dataclass

from wakeful.declarations import Declared, option

MAX_THREADS = 1024


@dataclass(frozen=True)
class Placement(Declared):
    device: str = option("auto", "auto, cpu, or one that `wakeful devices` lists.")
    decode_device: str | None = option(None, "Where to decode; by default, where it is cheapest.")
    precision: str | None = option(
        None, "int8 (the CPU's default), f16 (a GPU's), f32, bf16, bfp16, or for text int4."
    )
    threads: int | None = option(
        None, "By default, the performance cores that may be used.", low=1, high=MAX_THREADS
    )
