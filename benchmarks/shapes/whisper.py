"""A random Whisper whose greedy decoding follows a script, at the rate of speech.

Each of the decoder's positions is embedded as the token that is to come next, far louder than what
the layers add. The first channels of both sides' positions are a clock, which the alignment heads
compare, so their attention moves through the window with the text.

The rates are base's on LibriSpeech: 3.1 tokens of text a second, 1.25 tokens a word, and a segment
every 3.8 seconds.
"""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.shapes.configs import ALIGNMENT_HEADS, SHAPES
from benchmarks.shapes.noise import DEVIATION, Arrays, add_diagonal, random_arrays
from benchmarks.shapes.words import piece_forms, spelling
from wakeful.models import whisper
from wakeful.models.whisper import WhisperConfig
from wakeful.speech.languages import ALL_CODES

_END, _LANGUAGES = 50257, 100
_SEGMENTS, _SEGMENT_TOKENS = 8, 11  # in a whole window, and of text in each
_WORD_TOKENS, _SENTENCE_WORDS = (1, 1, 2, 1), 9
_SUPPRESSED = range(1000, 1088)  # as many as the real checkpoints ban

_CLOCK_PERIODS = np.geomspace(60, 6000, 16)  # in the encoder's positions
_CLOCK_CHANNELS = 2 * len(_CLOCK_PERIODS)
_CLOCK_SIZE, _SCRIPT_SIZE, _ALIGNMENT_GAIN = 16, 8, 1.5
_SCRIPT_LOGIT = 48


def _special_names(languages: int) -> list[str]:
    codes = ["en", *sorted(set(ALL_CODES) - {"en", "yue"}), "yue"][:languages]
    names = ["endoftext", "startoftranscript", *codes, "translate", "transcribe", "startoflm"]
    return [*names, "startofprev", "nospeech" if languages == 100 else "nocaptions", "notimestamps"]


def write_whisper_tokenizer(
    folder: Path, end: int, languages: int, first_pieces: Sequence[str] = ()
) -> int:
    """Of made-up words, after a space and `first_pieces`. Returns the vocabulary's size."""
    names, pieces = _special_names(languages), [" ", *first_pieces]
    pieces += [f" w{token}" for token in range(len(pieces), end)]
    vocabulary = {piece.replace(" ", "Ġ"): token for token, piece in enumerate(pieces)}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "decoder": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
        "added_tokens": [
            {"content": f"<|{name}|>", "id": token, "special": True, **flags}
            for token, name in enumerate(names, end)
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return end + len(names) + 1501


def _script(config: WhisperConfig, special: dict[str, int]) -> list[tuple[int, float]]:
    """For each of the decoder's positions, the next token and where in the window it is said."""
    first_timestamp, span = special["notimestamps"] + 1, config.max_source_positions / _SEGMENTS
    script = [(special["en"], 0.0), (special["transcribe"], 0.0)]
    for segment in range(_SEGMENTS):
        start, end = round(segment * span), round((segment + 1) * span)
        places = np.linspace(start, end, _SEGMENT_TOKENS, endpoint=False)
        script.append((first_timestamp + start, start))
        script += enumerate(places, 1 + segment * _SEGMENT_TOKENS)
        script.append((first_timestamp + end, end))
    return script + [(_END, script[-1][1])] * (config.max_target_positions - len(script))


def _clock(places: ArrayLike) -> NDArray[np.float64]:
    angles = 2 * np.pi * np.outer(places, 1 / _CLOCK_PERIODS)
    return _CLOCK_SIZE * np.hstack([np.sin(angles), np.cos(angles)])


def _follow_script(arrays: Arrays, config: WhisperConfig, special: dict[str, int]) -> None:
    tokens, places = zip(*_script(config, special), strict=True)
    words = arrays["model.decoder.embed_tokens.weight"].astype(np.float32) / DEVIATION
    written = _SCRIPT_SIZE * words[list(tokens)]
    heard = arrays["model.encoder.embed_positions.weight"].astype(np.float32)
    written[:, :_CLOCK_CHANNELS] = _clock(places) + DEVIATION * written[:, :_CLOCK_CHANNELS]
    heard[:, :_CLOCK_CHANNELS] += _clock(range(len(heard)))
    words *= _SCRIPT_LOGIT / config.d_model
    arrays["model.decoder.embed_tokens.weight"] = words.astype(np.float16)
    arrays["model.decoder.embed_positions.weight"] = written.astype(np.float16)
    arrays["model.encoder.embed_positions.weight"] = heard.astype(np.float16)


def make_whisper(name: str, folder: Path) -> Arrays:
    """Writes the tokenizer and the settings, and returns the weights."""
    config = WhisperConfig.from_json(SHAPES[name], name)
    forms = islice(piece_forms(_WORD_TOKENS, _SENTENCE_WORDS), _SEGMENTS * _SEGMENT_TOKENS)
    pieces = [before + spelling(at) + after for at, (before, after) in enumerate(forms)]
    write_whisper_tokenizer(folder, _END, _LANGUAGES, pieces)
    special = {each: token for token, each in enumerate(_special_names(_LANGUAGES), _END)}
    settings = {
        "alignment_heads": ALIGNMENT_HEADS[name],
        "suppress_tokens": list(_SUPPRESSED),
        "begin_suppress_tokens": [0, _END],
        "decoder_start_token_id": special["startoftranscript"],
        "no_timestamps_token_id": special["notimestamps"],
        "prev_sot_token_id": special["startofprev"],
        "lang_to_id": {"<|en|>": special["en"]},
        "task_to_id": {task: special[task] for task in ("transcribe", "translate")},
        "is_multilingual": True,
        "max_initial_timestamp_index": 50,
        "max_length": config.max_target_positions,
    }
    settings |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), _END)
    (folder / "generation_config.json").write_text(json.dumps(settings))

    graphs = whisper.encoder(config), whisper.cross_keys(config), whisper.decoder(config, 1, ())
    arrays = random_arrays((tensor for graph in graphs for tensor in graph.tensors), np.float16)
    _follow_script(arrays, config, special)
    head_width = config.d_model // config.decoder_attention_heads
    for layer, head in ALIGNMENT_HEADS[name]:
        for side in "qk":
            matrix = f"model.decoder.layers.{layer}.encoder_attn.{side}_proj.weight"
            add_diagonal(arrays, matrix, head * head_width, _CLOCK_CHANNELS, _ALIGNMENT_GAIN)
    return arrays
