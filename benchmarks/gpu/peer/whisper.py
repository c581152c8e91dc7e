"""Whisper in transformers, with timestamps.

Both forms end a chunk at a timestamp that is past its sound, as Wakeful does, since the random
weights would go on to the end of the window.
"""

from itertools import groupby
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import EncoderDecoderCache, PreTrainedModel, StoppingCriteriaList

from benchmarks.audio import SAMPLE_RATE
from benchmarks.gpu.peer.chunks import CHUNK_SAMPLES, ChunkText, Decode, Rounds
from benchmarks.gpu.peer.compiling import (
    causal_mask,
    compile_each,
    compiled,
    graphed,
    static_cache,
    step_until,
)
from benchmarks.gpu.peer.features import HOP, WhisperFeatures

_TIMESTAMP_SAMPLES = 2 * HOP
_LENGTH = 224  # of the prompt and the text: half of what the model can hold, as is usual


def _last_timestamps(model: PreTrainedModel, lengths: torch.Tensor) -> torch.Tensor:
    return model.generation_config.no_timestamps_token_id + 1 + lengths // _TIMESTAMP_SAMPLES


class _GreedySearch:
    """transformers' rules for timestamps visit the host for each row. These are for all at once."""

    def __init__(self, model: PreTrainedModel, encoded: torch.Tensor) -> None:
        self._model, self._encoded, settings = model, encoded, model.generation_config
        self._end, self._first_time = settings.eos_token_id, settings.no_timestamps_token_id + 1
        self._latest_start = self._first_time + settings.max_initial_timestamp_index
        self._prompt = [
            settings.decoder_start_token_id,
            settings.lang_to_id["<|en|>"],
            settings.task_to_id["transcribe"],
        ]
        layers, (batch, rows, _) = model.config.decoder_layers, encoded.shape
        self._cache = EncoderDecoderCache(static_cache(layers, _LENGTH), static_cache(layers, rows))
        with encoded.device:
            self._ids = torch.arange(model.config.vocab_size)
            self._suppressed = (self._ids > self._end) & (self._ids < self._first_time)
            self._suppressed[settings.suppress_tokens] = True
            self._tokens = torch.zeros(batch, _LENGTH, dtype=torch.long)
            self._tokens[:, : len(self._prompt)] = torch.tensor(self._prompt)
            self._position = torch.zeros(1, dtype=torch.long)
            self._time, self._last_time = (torch.zeros(batch, 1, dtype=torch.long) for _ in "ab")
            self._is_done = torch.zeros(batch, dtype=torch.bool)
        self._replay_prefill = graphed(self._prefill, encoded.device)
        self._replay = graphed(compiled(self._step), encoded.device)

    def __call__(self, encoded: torch.Tensor, lengths: torch.Tensor) -> Rounds:
        self._encoded.copy_(encoded)
        self._replay_prefill()
        self._last_time.copy_(_last_timestamps(self._model, lengths)[:, None])
        self._is_done.copy_(lengths == 0)
        count = step_until(self._replay, self._is_done, _LENGTH - len(self._prompt))
        return (self._tokens[:, : len(self._prompt) + count],)

    def _prefill(self) -> None:
        """Fills the cross-attention cache, and feeds all of the prompt but its last token."""
        fed = len(self._prompt) - 1
        self._cache.reset()
        self._feed(self._tokens[:, :fed], self._ids[:fed])
        self._position.fill_(fed)
        self._time.zero_()

    def _feed(self, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        return self._model.model.decoder(
            input_ids=tokens,
            attention_mask=causal_mask(positions, _LENGTH),
            encoder_hidden_states=self._encoded,
            past_key_values=self._cache,
            position_ids=positions[None],
            use_cache=True,
        ).last_hidden_state[:, -1]

    def _banned(self, last: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
        ids, is_time, is_after_time = (
            self._ids,
            self._ids >= self._first_time,
            last >= self._first_time,
        )
        has_closed = is_after_time & (before < self._end)
        is_first = self._position == len(self._prompt) - 1
        return (
            self._suppressed
            | (is_first & (~is_time | (ids > self._latest_start)))
            | (has_closed & (ids < self._end))
            | (is_after_time & ~has_closed & is_time)
            | (is_time & (ids < self._time + (~has_closed).long()))
        )

    def _step(self) -> None:
        last, before = (self._tokens[:, self._position - back] for back in (0, 1))
        logits = self._model.proj_out(self._feed(last, self._position)).float()
        logits = logits.masked_fill(self._banned(last, before), -torch.inf)
        times = logits[:, self._first_time :]
        best, word = logits[:, : self._first_time].max(1, keepdim=True)
        time = self._first_time + times.argmax(1, keepdim=True)
        token = time.where(times.logsumexp(1, keepdim=True) > best, word)
        token = token.masked_fill(self._is_done[:, None], self._end)
        self._time.copy_(token.where(token >= self._first_time, self._time))
        self._is_done.copy_(((token == self._end) | (token >= self._last_time))[:, 0])
        self._position.add_(1)
        self._tokens.index_copy_(1, self._position, token)


class PeerWhisper:
    def __init__(self, model: PreTrainedModel, folder: Path) -> None:
        self._model, self.device = model, model.device
        self._features = WhisperFeatures(model.config.num_mel_bins, CHUNK_SAMPLES, self.device)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def generate(self, pcm: torch.Tensor, lengths: torch.Tensor) -> Rounds:
        ends = _last_timestamps(self._model, lengths)

        def is_past_sound(tokens: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
            return tokens[:, -1] >= ends

        made = self._model.generate(
            self._features(pcm).to(self._model.dtype),
            language="en",
            task="transcribe",
            return_timestamps=True,
            cache_implementation="static",
            max_length=_LENGTH,
            force_unique_generate_call=True,
            stopping_criteria=StoppingCriteriaList([is_past_sound]),
        )
        return (made,)

    def compile_encoder(self) -> None:
        layers = self._model.model.encoder.layers
        compile_each(layers)
        # The convolutions' transposed layout would otherwise last through every layer.
        layers[0].register_forward_pre_hook(lambda _, given: (given[0].contiguous(), *given[1:]))

    def encode(self, pcm: torch.Tensor) -> torch.Tensor:
        features = self._features(pcm).to(self._model.dtype)
        return self._model.model.encoder(features).last_hidden_state

    def compiled_decoder(self, encoded: torch.Tensor) -> Decode:
        return _GreedySearch(self._model, encoded)

    def texts(self, tokens: torch.Tensor) -> list[ChunkText]:
        return list(map(self._text_of, tokens.tolist()))

    def _text_of(self, tokens: list[int]) -> ChunkText:
        settings = self._model.generation_config
        end, first = settings.eos_token_id, settings.no_timestamps_token_id + 1
        segments = [list(run) for is_text, run in groupby(tokens, end.__gt__) if is_text]
        times = [(at - first) * _TIMESTAMP_SAMPLES / SAMPLE_RATE for at in tokens if at >= first]
        text = "".join(map(self._tokenizer.decode, segments))
        return ChunkText(text, times, sum(map(len, segments)))
