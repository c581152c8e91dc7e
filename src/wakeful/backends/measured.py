"""The cost model's measurements of a host. `python -m benchmarks.host_rates --write` makes them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

RATES_FILE = Path(__file__).with_name("measured.json")


@dataclass(frozen=True)
class HostRates:
    machine: str
    per_second: dict[str, dict[str, float]]  # of one thread, by tier and then by kind of work
    two_threads_speed_up: float
    two_threads_pass_speed_up: float  # of the passes between an NPU's products
    bytes_per_second: list[float]  # read while decoding, by one thread and by two
    python_seconds_per_second_of_speech: float
    task_seconds: float  # the Python and the scheduling around one product and its pass
    round_trip_seconds: float  # a request to a worker process, and its answer
    copied_bytes_per_second: float
    flushed_bytes_per_second: list[float]  # from the CPU's caches: just written, and just read


@cache
def host_rates() -> HostRates:
    return HostRates(**json.loads(RATES_FILE.read_text("utf-8")))
