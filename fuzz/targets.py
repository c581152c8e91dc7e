"""Each target takes any bytes, and raises only on a fault. Most take them as edits to JSON."""

import asyncio
import base64
import copy
import json
import math
import os
import struct
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import xxhash

from benchmarks.lfm2_audio_files import PUBLISHED, changed
from benchmarks.shapes import SHAPES
from wakeful.errors import WakefulError
from wakeful.formats import bfp16
from wakeful.graph.ops import Tensor
from wakeful.models import conformer, language, parakeet, whisper
from wakeful.models.config import ModelConfig
from wakeful.models.lfm2_audio import backbone, depth, detokenizer, encoder
from wakeful.models.lfm2_audio.config import Lfm2AudioConfig
from wakeful.recognizers import registry
from wakeful.recognizers.options import options_as
from wakeful.server.openai.realtime import RealtimeSession
from wakeful.server.refusals import unknown_model
from wakeful.speech.live.session import LiveSession
from wakeful.speech.live_pass import LiveHypothesis
from wakeful.speech.vad import FrameLabel
from wakeful.text import call_formats
from wakeful.text.parts import whole_calls
from wakeful.text.tool_calls import read_calls
from wakeful.weights import calibration, packed
from wakeful.weights.checkpoint import ArrayWeights
from wakeful.weights.folded import FoldedWeights
from wakeful.weights.pickled import PickledCheckpoint

ODD = [None, True, False, 0, 1, -1, 2, 7, 0.5, 1e-320, 1e308, -1e308, 2**31, 2**63, 10**400]
ODD += [math.nan, math.inf, "", "x", "\ud800", [], [0], [[]], [None], {}, {"type": []}]


def _places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from _places(member)


def edited(seed, data):
    """Each two bytes name a member, and what becomes of it."""
    value = copy.deepcopy(seed)
    for place, change in zip(data[:16:2], data[1:16:2], strict=False):
        if places := list(_places(value)):
            holder, key = places[place % len(places)]
            if change == 255:
                del holder[key]
            else:
                holder[key] = (
                    copy.deepcopy(ODD[change % len(ODD)]) if change < 160 else change - 160
                )
    return value


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    return folder, Path(folder.name)


def packed_weights(data):
    """The digest is made right, or nothing would get past it."""
    index = json.dumps(edited({"key": "k", "groups": [[[0, 64], [64, 9]], [[128, 0]]]}, data[1:]))
    body = (
        bytes(128) + index.encode() + struct.pack("<Q", len(index)) if data[:1] < b"\x80" else data
    )
    (path := _folder()[1] / "packed").write_bytes(body + xxhash.xxh3_128_digest(body))
    for group in packed.load_groups(path, "k", [1]) or ():
        assert all(array.nbytes <= len(body) for array in group)


def calibration_file(data):
    weights = SimpleNamespace(identity="fuzz", fingerprint="", digest="", files=[])
    scale = calibration.Scale(1.0, 2.0, (3,))
    plain = edited({"a": vars(scale) | {"frequent": [3]}}, data[1:])
    sealed = {
        "version": 2,
        "digest": "",
        "fingerprint": "",
        "seal": calibration.seal(2, "", plain),
    }
    content = json.dumps(sealed | {"scales": plain}).encode()
    assert os.environ["WAKEFUL_CACHE"]
    (path := calibration.path_of(weights)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if data[:1] < b"\x80" else data[1:])
    with warnings.catch_warnings(action="ignore"):
        scales = calibration.load(weights, {"a": 8})
    for found in (scales or {}).values():
        assert 0 < np.float32(found.step) < np.inf and math.isfinite(found.importance)
        assert all(type(channel) is int and 0 <= channel < 8 for channel in found.frequent)


_PICKLE = (
    b"\x80\x02}(X\x01\0\0\0wctorch._utils\n_rebuild_tensor_v2\n((Nctorch\nFloatStorage\n"
    b"X\x01\0\0\x000tQK\x01K\x02K\x03\x86K\x03K\x01\x86tRq\0u."
)


def pytorch_checkpoint(data):
    """The zip is made whole, or nothing would get past its CRC."""
    pickle = bytearray(_PICKLE)
    for place, byte in zip(data[1::2], data[2::2], strict=False):
        pickle[place % len(pickle)] = byte
    with ZipFile(path := _folder()[1] / "checkpoint", "w") as archive:
        archive.writestr("a/data.pkl", pickle if data[:1] < b"\x80" else data[1:])
        archive.writestr("a/data/0", np.ones(7, "<f4").tobytes())
    with suppress(WakefulError), PickledCheckpoint(path) as checkpoint:
        assert checkpoint.read(Tensor("w", (2, 3))).sum() == 6


_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_ROPE |= {"original_max_position_embeddings": 64, "rope_theta": 1e4, "partial_rotary_factor": 1.0}
_LLAMA = SHAPES["toy-qwen"] | {"model_type": "llama", "rope_scaling": _ROPE, "head_dim": 8}
_LFM2 = SHAPES["lfm2-1.2b"] | {
    "num_hidden_layers": 3,
    "full_attn_idxs": [1],
    "block_multiple_of": 8,
}
_CONFIGS = [
    SHAPES["toy-whisper"] | {"tie_word_embeddings": True, "activation_function": "gelu"},
    _LLAMA | {"attention_bias": False, "hidden_act": "silu", "layer_types": ["full_attention"]},
    _LLAMA | {"model_type": "qwen3", "use_sliding_window": False, "rope_parameters": _ROPE},
    SHAPES["toy-qwen"] | {"rope_scaling": {"type": "linear", "factor": 2}, "sliding_window": 4},
    _LFM2 | {"block_ffn_dim_multiplier": 1.0, "block_auto_adjust_ff_dim": True, "conv_bias": False},
    {"model_type": "lfm2_audio", "lfm": _LFM2},
]


def checkpoint_config(data):
    which = data[0] % len(_CONFIGS) if data else 0
    config = edited(_CONFIGS[which], data[1:])
    with suppress(WakefulError), warnings.catch_warnings(action="error"):
        if which:
            describe = backbone.describe if config.get("lfm") else language.describe
            assert np.isfinite(describe(ModelConfig(config, "")).frequencies).all()
        else:
            whisper.decoder(whisper.WhisperConfig.from_json(config, ""), 1, ())


_CONFORMER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 16}
_CONFORMER |= {"intermediate_size": 48, "conv_kernel_size": 9, "num_mel_bins": 80}
_CONFORMER |= {"subsampling_conv_channels": 8, "subsampling_factor": 8, "hidden_act": "silu"}
_CONFORMER |= {"attention_bias": False, "convolution_bias": True, "scale_input": True}
_PARAKEET = {"encoder_config": _CONFORMER, "vocab_size": 9, "blank_token_id": 8}
_PARAKEET |= {"decoder_hidden_size": 24, "num_decoder_layers": 2, "hidden_act": "relu"}
_PARAKEET |= {"durations": [0, 1, 2], "max_symbols_per_step": 10}
_LFM2_AUDIO = changed(PUBLISHED, encoder={"n_layers": 1}, depthformer={"layers": 1}, codebooks=2)


def parakeet_config(data):
    weights = FoldedWeights(ArrayWeights("fuzz", {}), 0)
    with suppress(WakefulError), warnings.catch_warnings(action="error"):
        config = parakeet.ParakeetConfig.from_json(edited(_PARAKEET, data), "")
        graphs = [build(config, weights, 8) for build in (parakeet.encoder, parakeet.decoder)]
        for graph in (*graphs, conformer.subsampler(config.encoder, weights, "encoder")):
            assert all(min(tensor.shape) > 0 for tensor in graph.tensors)


def lfm2_audio_config(data):
    weights, settings = FoldedWeights(ArrayWeights("fuzz", {}), 0), edited(_LFM2_AUDIO, data)
    with suppress(WakefulError), warnings.catch_warnings(action="error"):
        settings = ModelConfig(settings, "")
        config = Lfm2AudioConfig.read(settings)
        sound = detokenizer.describe(settings.section("audio_detokenizer"), weights)
        for graph in (
            encoder.encoder(config, weights, 8),
            depth.depth(config, weights),
            sound.graph,
        ):
            assert all(min(tensor.shape) > 0 for tensor in graph.tensors)


def bfp16_buffer(data):
    blocks = np.frombuffer(data[: len(data) // 9 * 9], np.uint8).reshape(1, -1, 9)
    floats = np.frombuffer(data[: len(data) // 4 * 4], np.float32)[None]
    with suppress(ValueError), warnings.catch_warnings(action="error"):
        assert np.isfinite(bfp16.decode(blocks)).all()
    with suppress(ValueError), warnings.catch_warnings(action="error"):
        error = np.abs(bfp16.rounded(floats).astype(np.float64) - floats).max(initial=0)
        assert error <= np.abs(floats).max(initial=0) / 64 + 2.0**-133


def tool_call(data):
    """The grammar lets only well-formed calls through. Any of those is read back as written."""
    parts = ["<tool_call>", "</tool_call>", '{"name": "f", ', "[f(a=", '"', "\\", ")]", "}"]
    text = "".join(parts[byte % len(parts)] if byte > 127 else chr(byte) for byte in data)
    arguments = {"a": text, "b": [{text: len(text)}]}
    for format in (call_formats.QWEN, call_formats.LFM2):
        written = format.write([("f", arguments)])
        (call,) = whole_calls(read_calls(written, format, ["f"], only_at_start=False))
        assert json.loads(call.arguments) == arguments


_INPUT = {"format": {"type": "audio/pcm", "rate": 8000}}
_INPUT |= {
    "transcription": {
        "model": "whisper-1",
        "languages": [],
        "prompt": "",
        "keywords": ["a"],
        "delay": 1,
    }
}
_DETECTION = {
    "type": "server_vad",
    "threshold": 0.5,
    "prefix_padding_ms": 9,
    "silence_duration_ms": 300,
}
_EVENTS = [
    {
        "type": "session.update",
        "session": {"audio": {"input": _INPUT | {"turn_detection": _DETECTION}}},
    },
    {
        "type": "transcription_session.update",
        "session": {"input_audio_format": "g711_ulaw", "turn_detection": None},
    },
    *({"type": f"input_audio_buffer.{verb}", "event_id": "e"} for verb in ("commit", "clear")),
    *(
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(byte * size).decode()}
        for byte, size in ((b"\0", 16_001), (b"\xff", 9000), (b"\x30", 16_000), (b"\x30", 200_000))
    ),
]


class _Daemon:
    """The real session and parser, with the models replaced: what is loud is speech."""

    family = registry.likely_family("")

    def __init__(self):
        self.settings = SimpleNamespace(model="tiny")
        self.passes, self.workers = [], self

    async def speech_model(self, name):
        if name != self.settings.model:
            raise unknown_model(name, [])
        return self

    async def run(self, work, *arguments):
        self.hear_all()
        return work(*arguments)

    run_last = run

    async def run_sized(self, _, work, *arguments):
        return work(*arguments)

    def from_threads(self, take):
        return take

    def request(self, given):
        decoder = SimpleNamespace(
            extend=print, text_of=lambda ids: " a" * len(ids), whole_words=lambda _, limit: limit
        )
        options = options_as(self.family.options, given)
        return SimpleNamespace(options=options, language=None, languages=["en"], decoder=decoder)

    def listen(self, options, rules, emit, _):
        labels = np.int8([FrameLabel.QUIET, FrameLabel.SOUND, FrameLabel.VOICE])
        vad = SimpleNamespace(
            labels=lambda frames, _: labels[np.digitize(np.abs(frames).max(axis=1), [0.01, 0.1])]
        )
        self.live = LiveSession(self.submit, vad, self.request(options), rules, emit)
        self.live.catch_up = self.hear_all
        return self.live

    def submit(self, _, deliver):
        self.passes.append(deliver)

    def hear_all(self):
        while self.passes:
            deliver = self.passes.pop()
            asked = deliver.args[0]
            tokens = (*asked.phrase.agreement.committed, 1, 1, 1)
            deliver(LiveHypothesis(tokens, "en", True))


async def _converse(data):
    daemon, events = _Daemon(), []
    session = RealtimeSession(daemon, events.append)
    for start in range(0, min(len(data), 60), 3):
        choice, edit = data[start], data[start + 1 : start + 3]
        event = edited(_EVENTS[choice % len(_EVENTS)], edit if choice > 127 else b"")
        await session.handle(data[start:] if choice == 255 else json.dumps(event).encode())
        if choice & 64:
            daemon.hear_all()
    daemon.hear_all()
    json.dumps(events, allow_nan=False)
    assert not [e for e in events if "error" in e and e["error"]["type"] == "server_error"]
    committed, completed = (
        [e["item_id"] for e in events if e["type"].endswith(k)] for k in ("committed", "completed")
    )
    assert committed == completed
    for done in (event for event in events if "transcript" in event):
        own = (event for event in events if event.get("item_id") == done["item_id"])
        assert "".join(event.get("delta", "") for event in own) == done["transcript"]


def realtime_events(data):
    asyncio.run(_converse(data))


TARGETS = {
    target.__name__: target
    for target in (
        packed_weights,
        calibration_file,
        pytorch_checkpoint,
        checkpoint_config,
        parakeet_config,
        lfm2_audio_config,
        bfp16_buffer,
        tool_call,
        realtime_events,
    )
}
