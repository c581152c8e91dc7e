"""A recogniser that shares nothing with the real ones. It calls each burst of voice loud or soft.

Its folder and `register` are all that it adds to Wakeful.
"""

import json
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save_file

from wakeful.declarations import option
from wakeful.recognizers import registry
from wakeful.recognizers.family import Family
from wakeful.speech.options import Options


@dataclass(frozen=True)
class ToyOptions(Options):
    loud_level: float = option(0.2, "The peak above which a burst is loud.", low=0, high=1)


FAMILY = Family(
    name="Toy",
    author="Wakeful's tests",
    url="https://example.org/toy",
    short_names={"toy": "example/toy"},
    options=ToyOptions,
    likely_languages=lambda _: ["la"],
    recognizer="support.toy_recognizer.recognizer:ToyRecognizer",
)


def register():
    registry.FAMILIES["toy"] = FAMILY


def write_checkpoint(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "toy", "window_seconds": 12}))
    save_file({"gain.weight": np.ones((1, 1), np.float32)}, folder / "model.safetensors")
    return str(folder)
