"""A file as batches of 30 s chunks, and the jobs that give them to a speech model."""

import wave
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, Protocol

import torch

from benchmarks.audio import SAMPLE_RATE, read_pcm16
from benchmarks.gpu.jobs import Job, Setup, clip_job, recording_job
from benchmarks.gpu.peer.compiling import graphed

CHUNK_SAMPLES = 30 * SAMPLE_RATE
_MOST_ENCODED = 32  # chunks at once. They fill a GPU, so more would only take memory.


class ChunkText(NamedTuple):
    text: str
    times: list[float]  # in the chunk: of Whisper's segments, or Parakeet's tokens
    tokens: int


Rounds = tuple[torch.Tensor, ...]  # what was decoded, with a row for each chunk
Decode = Callable[[torch.Tensor, torch.Tensor], Rounds]  # of encoded rows, and counts of samples


class SpeechPeer(Protocol):
    device: torch.device

    def generate(self, pcm: torch.Tensor, lengths: torch.Tensor) -> Rounds:
        """By transformers' own loop."""

    def compile_encoder(self) -> None: ...

    def encode(self, pcm: torch.Tensor) -> torch.Tensor: ...

    def compiled_decoder(self, encoded: torch.Tensor) -> Decode:
        """For encoded rows of this shape."""

    def texts(self, *rounds: torch.Tensor) -> list[ChunkText]: ...


@cache
def _host_buffer(samples: int, is_pinned: bool) -> torch.Tensor:
    return torch.empty(samples, dtype=torch.int16, pin_memory=is_pinned)


def _read(path: str, device: torch.device) -> torch.Tensor:
    """A WAV file's samples go straight to pinned memory, and become floats on the GPU."""
    if not path.endswith(".wav"):
        return torch.from_numpy(read_pcm16(path)).to(device)
    with Path(path).open("rb") as file, wave.open(file) as header:
        pcm = _host_buffer(header.getnframes(), device.type == "cuda")
        file.readinto(pcm.numpy())
    return pcm.to(device, non_blocking=True)


def _transcribe(peer: SpeechPeer, decode: Decode, batch: int, path: str) -> int:
    pcm = _read(path, peer.device)
    width = min(CHUNK_SAMPLES, len(pcm))
    starts = torch.arange(0, len(pcm), width, device=peer.device)
    lengths = (len(pcm) - starts).clamp(max=width)
    chunks = torch.nn.functional.pad(pcm, (0, -len(pcm) % width)).view(-1, width)
    found: list[ChunkText] = []
    for own in zip(chunks.split(batch), lengths.split(batch), strict=True):
        found += peer.texts(*decode(*own))
    return sum(chunk.tokens for chunk in found)


def _group_size(batch: int) -> int:
    return max(size for size in range(1, _MOST_ENCODED + 1) if batch % size == 0)


class _GraphedEncoder:
    """Features and the encoder, for a fixed number of chunks of one length."""

    def __init__(self, peer: SpeechPeer, size: int, width: int) -> None:
        self._peer = peer
        self._pcm = torch.zeros(size, width, dtype=torch.int16, device=peer.device)
        self.encoded = peer.encode(self._pcm).contiguous()
        self._replay = graphed(self._encode, peer.device)

    def _encode(self) -> None:
        self.encoded.copy_(self._peer.encode(self._pcm))

    def __call__(self, pcm: torch.Tensor, into: torch.Tensor) -> None:
        size = len(self._pcm)
        for first in range(0, len(pcm), size):
            group = pcm[first : first + size]
            self._pcm[: len(group)] = group
            self._replay()
            into[first : first + size] = self.encoded


class _CompiledBatches:
    """Each shape is compiled when it is first used. A last batch is padded to the same shape."""

    def __init__(self, peer: SpeechPeer) -> None:
        self._peer, self._encoder = peer, cache(partial(_GraphedEncoder, peer))
        self._stages = cache(self._make_stages)

    def _make_stages(self, batch: int, width: int) -> tuple[_GraphedEncoder, torch.Tensor, Decode]:
        encoder = self._encoder(_group_size(batch), width)
        encoded = encoder.encoded.new_zeros(batch, *encoder.encoded.shape[1:])
        return encoder, encoded, self._peer.compiled_decoder(encoded)

    def decode(self, batch: int, pcm: torch.Tensor, lengths: torch.Tensor) -> Rounds:
        encoder, encoded, decode = self._stages(batch, pcm.shape[1])
        encoder(pcm, encoded)
        rounds = decode(encoded, torch.nn.functional.pad(lengths, (0, batch - len(pcm))))
        return tuple(each[: len(pcm)] for each in rounds)


def speech_jobs(peer: SpeechPeer, setup: Setup) -> list[Job]:
    peer.compile_encoder()
    loop = _CompiledBatches(peer) if setup.engine == "loop" else None

    def transcriber(batch: int) -> Callable[[str], int]:
        decode = partial(loop.decode, batch) if loop else peer.generate
        return partial(_transcribe, peer, decode, batch)

    jobs = [recording_job(setup, transcriber(n), f"batch {n}") for n in setup.peer_batches]
    return [*jobs, clip_job(setup, transcriber(1))]
