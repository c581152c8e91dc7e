"""From a recording's channels to the ones that are transcribed. Blocks are [channels, n]."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

# Mixing unrelated channels keeps all their energy, and mixing opposite ones keeps none.
_CANCELLED_SHARE = 0.5
# A block with less energy, such as dither or a few samples, is no reason to warn.
_AUDIBLE_ENERGY = 1e-3
_IN_USE_SHARE = 1e-3  # of the loudest channel's energy
_CENTRE = 2  # in FFmpeg's order for 5.0 and up


class Downmix:
    """Mix to one channel without losing what any single channel holds."""

    channels = 1

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._warned = False
        self._in_use = np.zeros(0, np.bool_)

    def __call__(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        if len(block) == 1:
            return block
        # einsum, unlike a matrix product, wakes no BLAS threads.
        energies = np.einsum("cn,cn->c", block, block)
        weights = self._weights(energies)
        mix: NDArray[np.float32] = np.einsum("c,cn->n", weights, block)
        if np.einsum("n,n", mix, mix) >= _CANCELLED_SHARE * (weights**2 * energies).sum():
            return mix[None]
        if not self._warned and energies.max() > _AUDIBLE_ENERGY:
            self._warned = True
            self._warn("the channels are out of phase and cancel when mixed; using one of them")
        # The first of the loud channels, so that near ties do not flip the sign between blocks.
        chosen = int(np.argmax(energies >= energies.max() / 2))
        return block[chosen : chosen + 1]

    def _weights(self, energies: NDArray[np.float32]) -> NDArray[np.float32]:
        weights = np.ones_like(energies)
        if len(weights) == 2:
            return weights / np.float32(2)
        if len(weights) >= 5:
            weights[_CENTRE] = 2  # where films keep their dialogue
        # Channels that have always been silent do not dilute the others.
        if len(self._in_use) != len(weights):
            self._in_use = np.zeros(len(weights), np.bool_)
        self._in_use |= energies > _IN_USE_SHARE * energies.max()
        return weights / np.float32(max(weights[self._in_use].sum(), 1))


class Split:
    """Keep the channels apart, and their number fixed even if the recording's changes."""

    def __init__(self, channels: int, warn: Callable[[str], None]) -> None:
        self.channels = channels
        self._warn = warn
        self._warned = False

    def __call__(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        if len(block) == self.channels:
            return block
        if not self._warned:
            self._warned = True
            self._warn(
                f"the number of channels changes from {self.channels} to {len(block)}; "
                "channel labels may be wrong after that"
            )
        fitted = np.zeros((self.channels, block.shape[1]), np.float32)
        for index, channel in enumerate(block):
            fitted[index % self.channels] += channel
        return fitted
