"""Reads a model's config.json, and refuses by name any setting that the graph would ignore."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wakeful.errors import ModelError
from wakeful.graph.structure import Floats
from wakeful.weights.checkpoint import read_json

# Settings that change a model's arithmetic in this family or a neighbouring one, each with the
# values that match our graphs. Null is always accepted.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "attention_chunk_size": (),
    "attention_multiplier": (),
    "attn_logit_softcapping": (),
    "auto_map": ({},),
    "block_use_swiglu": (True,),
    "clip_qkv": (),
    "dual_chunk_attention_config": (),
    "embedding_multiplier": (1,),
    "final_logit_softcapping": (),
    "hidden_act": ("silu", "swish"),
    "hidden_activation": ("silu", "swish"),
    "is_causal": (True,),
    "logit_scale": (1,),
    "logits_scaling": (1,),
    "no_rope_layers": ([],),
    "num_experts": (0,),
    "num_local_experts": (0,),
    "partial_rotary_factor": (1,),
    "quantization_config": (),
    "residual_multiplier": (1,),
    "rope_interleaved": (False,),
    "use_mrope": (False,),
    "use_pos_enc": (True,),
    "use_sliding_window": (False,),
}
_ROPE_FIELDS = {
    "default": (),
    "linear": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
}


@dataclass(frozen=True)
class ModelConfig:
    values: Mapping[str, Any]
    source: str

    @classmethod
    def in_folder(cls, folder: Path) -> "ModelConfig":
        path = folder / "config.json"
        return cls(read_json(path), str(path))

    def get(self, name: str, default: Any = None) -> Any:
        return default if self.values.get(name) is None else self.values[name]

    def refuse(self, name: str, reason: str = "which is not supported") -> ModelError:
        return ModelError(f"{self.source}: {name} is {self.get(name)!r:.120}, {reason}")

    def allow(self, name: str, *values: object) -> None:
        if self.get(name) not in (None, *values):
            raise self.refuse(name)

    def refuse_variants(self) -> None:
        for name, values in _NEUTRAL.items():
            self.allow(name, *values)

    def size(self, name: str, default: int | None = None, limit: int = 1 << 20) -> int:
        size = self.get(name, default)
        if type(size) is not int or not 0 < size <= limit:
            raise self.refuse(name, f"but must be a whole number from 1 to {limit}")
        return size

    def real(self, name: str, default: float | None = None) -> float:
        real = self.get(name, default)
        if type(real) not in (int, float) or not 1e-30 < real < 1e30:
            raise self.refuse(name, "but must be a positive number")
        return float(real)

    def flag(self, name: str, default: bool) -> bool:
        flag = self.get(name, default)
        if not isinstance(flag, bool):
            raise self.refuse(name, "but must be true or false")
        return flag

    def section(self, name: str) -> "ModelConfig":
        values = self.get(name, {})
        if not isinstance(values, dict):
            raise self.refuse(name, "but must be an object")
        return ModelConfig(values, f"{self.source}: {name}")

    def layer_types(self, default: list[str], *allowed: str) -> list[str]:
        types = self.get("layer_types", default)
        if not isinstance(types, list) or len(types) != len(default):
            raise self.refuse("layer_types", f"but must list {len(default)} layers")
        if others := [kind for kind in types if kind not in allowed]:
            raise self.refuse("layer_types", f"and {others[0]!r} is not supported")
        return types

    def rope_frequencies(self, head_size: int, default_theta: float) -> Floats:
        """Radians per position, for each pair of a head's channels."""
        rope = self.section("rope_scaling" if self.get("rope_scaling") else "rope_parameters")
        key = "rope_type" if rope.get("rope_type") else "type"
        rope.allow(key, *_ROPE_FIELDS)
        kind = rope.get(key, "default")
        for name in rope.values.keys() - {"rope_type", "type", "rope_theta", *_ROPE_FIELDS[kind]}:
            rope.allow(name, *_NEUTRAL.get(name, ()))
        theta = rope.real("rope_theta", self.real("rope_theta", default_theta))
        frequencies = theta ** -(np.arange(0, head_size, 2) / head_size)
        if kind == "linear":
            frequencies /= rope.real("factor")
        elif kind == "llama3":
            # Slow pairs are stretched, quick ones are kept, and those between are blended.
            factor, low, high, length = map(rope.real, _ROPE_FIELDS[kind])
            if high <= low:
                raise rope.refuse("high_freq_factor", "but must exceed low_freq_factor")
            kept = np.interp(frequencies * length / (2 * np.pi), (low, high), (0, 1))
            frequencies *= kept + (1 - kept) / factor
        return frequencies.astype(np.float32)
