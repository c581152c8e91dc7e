"""Checks AMD's NPU from its driver to its speed. A failed step stops only those that need it."""

import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from wakeful.backends import devices
from wakeful.backends.self_test import check_decoder, self_test
from wakeful.backends.xdna import catalogue, system
from wakeful.backends.xdna.backend import XdnaBackend
from wakeful.backends.xdna.cost import product_cost
from wakeful.backends.xdna.design import AieArray
from wakeful.backends.xdna.host import XrtArray
from wakeful.backends.xdna.matmul import Matmul
from wakeful.backends.xdna.trial import MatmulShape, Trial
from wakeful.backends.xdna.worker_process import round_trip_seconds
from wakeful.errors import WakefulError

# One that is all dispatch, a middling one, and a feed-forward block's. No two are equally deep.
SHAPES: tuple[MatmulShape, ...] = ((256, 64, 512), (768, 1024, 1024), (1536, 1280, 5120))
REPEATS = 11
CHAIN_JOBS = 9


@dataclass
class CheckResult:
    name: str
    passed: bool = True
    detail: str = ""
    figures: dict[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def _median_seconds(array: AieArray, trials: Sequence[Trial]) -> float:
    """Time one `run` of these, with inputs that the CPU has just written, as in real work."""
    seconds = []
    for _ in range(1 + REPEATS):
        for trial in trials:
            trial.write_input()
        start = time.perf_counter()
        array.run([trial.job for trial in trials])
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])  # the first builds the runs


def _compare(result: CheckResult, times: dict[str, tuple[float, float]]) -> None:
    """Record measured seconds beside modelled ones. A difference is a finding, not a failure."""
    parts = []
    for name, (measured, modelled) in times.items():
        result.figures[name] = {"measured_seconds": measured, "modelled_seconds": modelled}
        parts.append(f"{name}: {measured * 1e3:.2f} ms measured, {modelled * 1e3:.2f} modelled")
    result.detail = "\n".join(parts)


def _compile(array: AieArray, matmul: Matmul, result: CheckResult) -> None:
    for shape in SHAPES:
        array.prepare(matmul.stream(*shape))
    result.detail = f"one xclbin and {len(SHAPES)} instruction streams"


def _self_test(array: AieArray, matmul: Matmul, result: CheckResult) -> None:
    """Each stream alone, then all chained in the other order, and that run list once more.

    New inputs each time show a stale cache line, and each change of depth a stale parameter.
    """
    trials, errors = [Trial(array, matmul, shape) for shape in SHAPES], []
    for chain in (*([trial] for trial in trials), trials[::-1], trials[::-1]):
        for trial in chain:
            trial.new_input()
        array.run([trial.job for trial in chain])
        errors += [trial.checked_error() for trial in chain]
    result.figures["integer_error"] = max(errors)
    result.detail = f"the error is {max(errors):.2g} on integers"
    if matmul.format != "int8":
        trial = Trial(array, matmul, SHAPES[1], is_exact=False)
        array.run([trial.job])
        result.figures["normal_error"] = error = trial.checked_error()
        result.detail += f", and {error:.2%} on normal values"


def _self_test_with_copies(python: str, matmul: Matmul, result: CheckResult) -> None:
    _self_test(XrtArray(python, system.memlock_limit(), share=False), matmul, result)
    result.detail = "it is right when data is copied; set WAKEFUL_XDNA_COPY=1"


def _time_products(array: AieArray, matmul: Matmul, result: CheckResult) -> None:
    times = {}
    for shape in SHAPES:
        measured = _median_seconds(array, [Trial(array, matmul, shape)])
        times["x".join(map(str, shape))] = measured, product_cost(matmul, *shape).seconds
    _compare(result, times)


def _time_overheads(array: AieArray, matmuls: Sequence[Matmul], result: CheckResult) -> None:
    """Time what one more job adds to a chain, and what a change of design adds to a job."""
    chip = matmuls[0].chip
    first, *others = (Trial(array, matmul, SHAPES[0]) for matmul in matmuls[:2])
    alone = _median_seconds(array, [first])
    chained = (_median_seconds(array, [first] * CHAIN_JOBS) - alone) / (CHAIN_JOBS - 1)
    cost = product_cost(matmuls[0], *SHAPES[0])
    modelled = chip.chained_seconds + cost.seconds - cost.overhead_seconds
    times = {"a chained job": (chained, modelled)}
    for other in others:
        apart = alone + _median_seconds(array, [other])
        switch = (_median_seconds(array, [first, other]) - apart) / 2
        times["a change of design"] = switch, chip.switch_seconds
    _compare(result, times)


class ChipCheck:
    def __init__(self, on_result: Callable[[CheckResult], None]) -> None:
        self._on_result = on_result

    def _step(self, name: str, work: Callable[[CheckResult], None]) -> bool:
        result = CheckResult(name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                work(result)
            except WakefulError as error:
                result.passed, result.detail = False, str(error)
            except Exception as error:  # a bug of ours belongs in the report too
                result.passed, result.detail = False, repr(error)
        result.warnings = [str(warning.message) for warning in caught]
        self._on_result(result)
        return result.passed

    def _set_up(self, result: CheckResult) -> None:
        self._python = system.check()
        result.detail = "the driver, permissions, memlock, pyxrt and the toolchain are in order"

    def _open(self, result: CheckResult) -> None:
        self._chip, self._host = system.open_array()
        cpu = devices.open_host("cpu", "f32", threads=1)  # so that any error is the NPU's
        self._backend = XdnaBackend("xdna", self._chip, self._host, None, cpu)
        name, copies = self._host.device_name, self._host.copies
        round_trip = round_trip_seconds(self._python)
        result.figures = {"name": name, "copies": copies, "round_trip_seconds": round_trip}
        result.detail = (
            f"{name} is {self._chip.name}; data is {'copied' if copies else 'used in place'}; "
            f"a round trip to the worker takes {round_trip * 1e6:.0f} us"
        )

    def _run_layer(self, result: CheckResult) -> None:
        result.figures["error"] = error = self_test(self._backend)
        result.detail = f"with the CPU's native passes around the array, the error is {error:.2%}"

    def _decode(self, result: CheckResult) -> None:
        result.figures["measured_over_modelled"] = slowness = check_decoder(self._backend.decoder)
        result.detail = f"a layer is right, and takes {slowness:.2f} times its modelled time"

    def run(self) -> None:
        if not (self._step("set-up", self._set_up) and self._step("device", self._open)):
            return
        host, working = self._host, []
        for matmul in catalogue.matmuls(self._chip):
            name = matmul.design.name
            if not self._step(f"compile {name}", partial(_compile, host, matmul)):
                continue
            if self._step(f"self-test {name}", partial(_self_test, host, matmul)):
                self._step(f"time {name}", partial(_time_products, host, matmul))
                working.append(matmul)
            elif not host.copies:
                with_copies = partial(_self_test_with_copies, self._python, matmul)
                self._step(f"self-test {name} with copies", with_copies)
        if working:
            self._step("time overheads", partial(_time_overheads, host, working))
            self._step("back end", self._run_layer)
        self._step("decoder", self._decode)
