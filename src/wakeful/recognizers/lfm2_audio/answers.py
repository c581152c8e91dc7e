"""The model as a whole assistant: it hears the turns themselves, and speaks as it writes."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wakeful.errors import ContextError
from wakeful.models.lfm2_audio.config import TOKEN_NAMES
from wakeful.models.lfm2_audio.detokenizer import SAMPLE_RATE
from wakeful.recognizers.lfm2_audio.frames import Frame, FrameSampler, FrameSampling
from wakeful.recognizers.lfm2_audio.generation import Interleaved, SpokenGeneration
from wakeful.recognizers.lfm2_audio.network import Lfm2AudioNetwork
from wakeful.recognizers.lfm2_audio.prompts import CONVERSE, Turn
from wakeful.recognizers.lfm2_audio.waveform import WaveformStream
from wakeful.text.chat_model import AudioPrompt
from wakeful.text.parts import AudioPiece, TurnAudio
from wakeful.text.reply import Reply
from wakeful.text.sampling import Sampler

_TEMPERATURE, _TOP_K = 1.0, 4  # of sound, as its authors advise. Text is greedy.
_DEFAULT_MAX_TOKENS = 256  # over a minute of speech


def answer(
    model: Lfm2AudioNetwork,
    messages: Sequence[Mapping[str, Any]],
    aloud: AudioPrompt,
    max_tokens: int | None,
) -> Reply[str]:
    scratch, context = model.new_scratch(), model.batcher.engine.model.context
    turns: list[Turn] = []
    for message, sound in zip(messages[1:], aloud.sounds, strict=True):
        if sound and sound.phrases:
            sound.rows, sound.phrases = model.encode_audio(sound.phrases, scratch), ()
        if content := (sound and sound.rows) or message["content"]:
            turns.append((message["role"], content))
    system = " ".join(filter(None, [CONVERSE, aloud.instructions]))
    if len(prompt := model.prompts.rows(system, turns)) >= context:
        raise ContextError(
            f"the conversation has {len(prompt):,} rows of text and sound, "
            f"but the context length is {context:,}, with the reply"
        )
    sampling = FrameSampling(_TEMPERATURE, _TOP_K, secrets.randbits(64))
    frames = FrameSampler(model.frames, sampling, scratch)
    most = _DEFAULT_MAX_TOKENS if max_tokens is None else max_tokens
    job = SpokenGeneration(prompt, context, Interleaved(model.config), Sampler(), frames, most)
    return Reply[str](model.batcher, job, partial(_parts, model))


def _parts(model: Lfm2AudioNetwork, rows: Iterator[int]) -> Iterator[str | AudioPiece]:
    text, sound = (
        model.prompts.codec.text_stream(),
        WaveformStream(model.waveform, model.new_scratch()),
    )
    spoken = partial(AudioPiece, rate=SAMPLE_RATE, whole=(whole := TurnAudio()))
    yield spoken(np.zeros(0, np.float32))
    for row in rows:
        whole.rows.append(row)
        if isinstance(row, Frame):
            yield spoken(sound.add([row.codes]))
        elif row not in TOKEN_NAMES and (piece := text.add(row)):
            yield piece
    if piece := text.flush():
        yield piece
    yield spoken(sound.flush())
