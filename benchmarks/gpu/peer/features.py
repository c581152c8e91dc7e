"""Mel spectrograms that stay on the GPU, with transformers' filters.

Its own extractors pad on the host. Whisper's also copies the result back, and Parakeet's needs
librosa.
"""

import torch
from transformers.audio_utils import mel_filter_bank

from benchmarks.audio import SAMPLE_RATE

HOP, _FRAME = 160, 400
_PRE_EMPHASIS = 0.97
_FRAME_MULTIPLE = 64  # which gives Parakeet's attention a bias whose rows are aligned


class _MelPower:
    def __init__(self, bins: int, fft_size: int, is_periodic: bool, device: torch.device) -> None:
        filters = mel_filter_bank(
            fft_size // 2 + 1, bins, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney"
        )
        self._filters = torch.tensor(filters.T, dtype=torch.float32, device=device).contiguous()
        self._window = torch.hann_window(_FRAME, is_periodic, device=device)
        self._fft_size = fft_size

    def __call__(self, samples: torch.Tensor, padding: str) -> torch.Tensor:
        """`[chunks, bins, frames]`"""
        spectrum = torch.stft(
            samples,
            self._fft_size,
            HOP,
            _FRAME,
            self._window,
            pad_mode=padding,
            return_complex=True,
        )
        return self._filters @ torch.view_as_real(spectrum[..., :-1]).square().sum(-1)


class WhisperFeatures:
    def __init__(self, bins: int, samples: int, device: torch.device) -> None:
        self._power, self._samples = _MelPower(bins, _FRAME, True, device), samples

    def __call__(self, pcm: torch.Tensor) -> torch.Tensor:
        samples = torch.nn.functional.pad(pcm / 32768, (0, self._samples - pcm.shape[1]))
        logs = self._power(samples, "reflect").clamp(min=1e-10).log10()
        return logs.maximum(logs.amax((1, 2), keepdim=True) - 8) / 4 + 1


class ParakeetFeatures:
    def __init__(self, bins: int, device: torch.device) -> None:
        self._power = _MelPower(bins, 512, False, device)

    def __call__(self, pcm: torch.Tensor) -> torch.Tensor:
        samples = pcm / 32768
        samples[:, 1:] -= _PRE_EMPHASIS * samples[:, :-1]
        logs = (self._power(samples, "constant") + 2**-24).log()
        deviation, mean = torch.std_mean(logs, 2, keepdim=True)
        frames = ((logs - mean) / (deviation + 1e-5)).mT
        padding = 0, 0, 0, -frames.shape[1] % _FRAME_MULTIPLE
        return torch.nn.functional.pad(frames, padding).contiguous()
