"""Speech to speech: the model reads the turns' audio, and answers in text and audio together."""

import secrets
from collections.abc import Generator, Iterator, Mapping, Sequence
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
from wakeful.text.streaming import stream_reply

_TEMPERATURE, _TOP_K = 1.0, 4  # of sound, as its authors advise. Text is greedy.
_DEFAULT_MAX_TOKENS = 256  # over a minute of speech


def answer(
    model: Lfm2AudioNetwork,
    messages: Sequence[Mapping[str, Any]],
    audio: AudioPrompt,
    max_tokens: int | None,
) -> Reply[str]:
    scratch, context = model.new_scratch(), model.batcher.engine.model.context
    turns: list[Turn] = []
    for message, turn in zip(messages[1:], audio.turns, strict=True):
        if turn and turn.phrases:
            turn.rows, turn.phrases = model.encode_audio(turn.phrases, scratch), ()
        if content := (turn and turn.rows) or message["content"]:
            turns.append((message["role"], content))
    system = " ".join(filter(None, [CONVERSE, audio.instructions]))
    if len(prompt := model.prompts.rows(system, turns)) >= context:
        raise ContextError(
            f"the conversation has {len(prompt):,} rows of text and sound, "
            f"but the context length is {context:,}, with the reply"
        )
    sampling = FrameSampling(_TEMPERATURE, _TOP_K, secrets.randbits(64))
    frames = FrameSampler(model.frames, sampling, scratch)
    most = _DEFAULT_MAX_TOKENS if max_tokens is None else max_tokens
    job = SpokenGeneration(prompt, context, Interleaved(model.config), Sampler(), frames, most)
    return stream_reply(model.batcher, job, partial(_parts, model))


def _parts(model: Lfm2AudioNetwork, rows: Iterator[int]) -> Generator[str | AudioPiece, None, None]:
    text = model.prompts.codec.text_stream()
    sound = WaveformStream(model.waveform, model.new_scratch())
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
