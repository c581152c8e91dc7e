"""Parakeet in transformers."""

from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedModel

from benchmarks.audio import SAMPLE_RATE
from benchmarks.gpu.peer.chunks import ChunkText, Decode, Rounds
from benchmarks.gpu.peer.compiling import compile_each, compiled, graphed, step_until
from benchmarks.gpu.peer.features import HOP, ParakeetFeatures

_ROW_SAMPLES = 8 * HOP
_MOST_ROUNDS_PER_ROW = 2


class _GreedyTransducer:
    """All of a batch's chunks in lockstep. torch.compile cannot trace `nn.LSTM`, so its cells are
    spelled out."""

    def __init__(self, model: PreTrainedModel, encoded: torch.Tensor) -> None:
        self._model, self._encoded, self._blank = model, encoded, model.config.blank_token_id
        self._cells = [
            [weight.detach() for weight in own] for own in model.decoder.lstm.all_weights
        ]
        batch, rows, width = encoded.shape
        self._most = _MOST_ROUNDS_PER_ROW * rows
        self._states = [encoded.new_zeros(2, batch, width) for _ in self._cells]
        with encoded.device:
            self._chunks, self._choices = torch.arange(batch), torch.tensor(model.config.durations)
            self._last, self._row, self._end = (torch.zeros_like(self._chunks) for _ in range(3))
            self._round = torch.zeros(1, dtype=torch.long)
            self._found = torch.zeros(2, batch, self._most, dtype=torch.long)
            self._is_done = torch.zeros(batch, dtype=torch.bool)
        self._replay = graphed(compiled(self._step), encoded.device)

    def __call__(self, encoded: torch.Tensor, lengths: torch.Tensor) -> Rounds:
        self._encoded.copy_(encoded)
        for tensor in (*self._states, self._row, self._round):
            tensor.zero_()
        self._last.fill_(self._blank)
        self._end.copy_(-(-lengths // _ROW_SAMPLES))
        count = step_until(self._replay, self._is_done, self._most)
        return tuple(self._found[:, :, :count])

    def _predict(self) -> torch.Tensor:
        decoder = self._model.decoder
        moves = ((self._last != self._blank) | (self._round == 0))[:, None]
        x = decoder.embedding(self._last)
        for state, (from_input, from_hidden, *biases) in zip(
            self._states, self._cells, strict=True
        ):
            gates = x @ from_input.T + state[0] @ from_hidden.T + sum(biases)
            admit, forget, new, show = gates.chunk(4, 1)
            cell = forget.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
            state.copy_(torch.stack([show.sigmoid() * cell.tanh(), cell]).where(moves, state))
            x = state[0]
        return decoder.decoder_projector(x)

    def _step(self) -> None:
        heard = self._encoded[self._chunks, self._row.clamp(max=self._encoded.shape[1] - 1)]
        logits, size = self._model.joint(self._predict(), heard), self._model.config.vocab_size
        token = logits[:, :size].argmax(1).where(self._row < self._end, self._blank)
        duration = self._choices[logits[:, size:].argmax(1)].maximum((token == self._blank).long())
        self._found.index_copy_(2, self._round, torch.stack([token, duration])[:, :, None])
        self._last.copy_(token)
        self._row.add_(duration)
        self._round.add_(1)
        self._is_done.copy_(self._row >= self._end)


class PeerParakeet:
    def __init__(self, model: PreTrainedModel, folder: Path) -> None:
        self._model, self.device = model, model.device
        self._features = ParakeetFeatures(model.config.encoder_config.num_mel_bins, self.device)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._is_text = np.ones(model.config.vocab_size, bool)
        self._is_text[list(self._tokenizer.get_added_tokens_decoder())] = False

    def generate(self, pcm: torch.Tensor, lengths: torch.Tensor) -> Rounds:
        features = self._features(pcm).to(self._model.dtype)
        frames = torch.arange(features.shape[1], device=self.device)
        made = self._model.generate(
            input_features=features,
            attention_mask=frames < lengths[:, None] // HOP,
            max_new_tokens=_MOST_ROUNDS_PER_ROW * pcm.shape[1] // _ROW_SAMPLES,
        )
        return made.sequences, made.durations

    def compile_encoder(self) -> None:
        compile_each([self._model.encoder.subsampling, *self._model.encoder.layers])

    def encode(self, pcm: torch.Tensor) -> torch.Tensor:
        """With no mask, which is quicker: only a file's last chunk has any padding."""
        features = self._features(pcm).to(self._model.dtype)
        return self._model.get_audio_features(features).pooler_output

    def compiled_decoder(self, encoded: torch.Tensor) -> Decode:
        return _GreedyTransducer(self._model, encoded)

    def texts(self, tokens: torch.Tensor, durations: torch.Tensor) -> list[ChunkText]:
        times = (durations.cumsum(1) - durations).cpu().numpy() * (_ROW_SAMPLES / SAMPLE_RATE)
        rounds = tokens.cpu().numpy()
        kept = self._is_text[rounds]
        texts = self._tokenizer.decode_batch(
            [own[keep].tolist() for own, keep in zip(rounds, kept, strict=True)]
        )
        return [
            ChunkText(text, own[keep].tolist(), int(keep.sum()))
            for text, own, keep in zip(texts, times, kept, strict=True)
        ]
