"""Where a model's graphs would run, without compiling any."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from wakeful.api.placement import Placer
from wakeful.api.prefill import plan_prefill, stored_scales
from wakeful.errors import OptionError
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Segment
from wakeful.models import language, silero
from wakeful.models.language.settings import Settings
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import Plan, plan
from wakeful.speech.engine import Compiler, Engine
from wakeful.weights.checkpoint import Checkpoint


def plans_for(
    checkpoint: Checkpoint,
    device: str,
    precision: str | None,
    threads: int | None,
    decode_device: str | None,
) -> list[Plan]:
    if checkpoint.config.get("model_type") == "whisper":
        return _speech(checkpoint, Placer(device, precision, threads, decode_device))
    if decode_device:
        raise OptionError("a language model decodes on the CPU, and takes no decode device")
    placer = Placer(device, precision, threads, for_text=True)
    graph = language.describe(Settings(checkpoint.config, str(checkpoint.folder))).graph
    scales = stored_scales(checkpoint, graph) if placer.accelerator else None
    prefill = plan_prefill(placer, graph, scales) or plan(
        replace(graph, name="prefill"), [placer.host]
    )
    step = replace(graph, name="decode", typical_rows={**graph.typical_rows, "rows": 1})
    return [prefill, placer.for_decoding(step)]


def _speech(checkpoint: Checkpoint, placer: Placer) -> list[Plan]:
    plans = [placer.for_encoding(silero.network()[0])]

    def recorder(planner: Callable[[Segment], Plan]) -> Compiler:
        def record(graph: Segment, _: Weights) -> Executable:
            plans.append(planner(graph))
            return cast(Executable, None)  # the engine only keeps it

        return record

    planners = placer.for_encoding, placer.for_cache_filling, placer.for_decoding
    Engine(checkpoint, *map(recorder, planners))
    return plans
