"""The stages of reading a prompt and decoding after it."""

from collections.abc import Mapping

import numpy as np

from wakeful.api.local_chat import LocalChatModel
from wakeful.bench.profile import Profile, Report
from wakeful.graph import ops
from wakeful.graph.structure import Node
from wakeful.text.options import ChatOptions

_PROMPT_TOKENS, _NEW_TOKENS = 512, 64
_STAGES = ("prefill layers", "prefill attention", "decode layers", "decode attention", "vocabulary")


def _stage(node: Node, rows: Mapping[str, int]) -> str:
    if node.part == "vocabulary":
        return node.part
    phase = "decode" if rows["rows"] == 1 else "prefill"
    return f"{phase} {'attention' if isinstance(node.op, ops.CacheOp) else 'layers'}"


def measure(model: LocalChatModel) -> Report:
    engine = model.engine
    count = min(_PROMPT_TOKENS, model.context_length // 2)
    new = min(_NEW_TOKENS, model.context_length - count - 1)
    prompt = np.random.default_rng(0).integers(engine.model.vocabulary, size=count)
    # This brings the weights into memory, and leaves nothing of the prompt in the prefix cache.
    other = (prompt[:64] + 1) % engine.model.vocabulary
    list(model.generate(other, ChatOptions(max_tokens=2), ignore_eos=True))
    profile = Profile(model.roles.host)
    engine.scratch.observer = profile.observe
    with profile.timing():
        list(reply := model.generate(prompt, ChatOptions(max_tokens=new), ignore_eos=True))
    engine.scratch.observer = None
    results = {
        "prompt_tokens": count,
        "prefill_rate": reply.prefill_rate or 0,
        "generated_tokens": new,
        "decode_rate": reply.decode_rate or 0,
    }
    return profile.report(_stage, _STAGES, results)
