"""The inverse of `bfp16.shuffle`, to check it with."""

from wakeful.formats.bfp16 import BLOCK, BLOCK_BYTES


def unshuffle(blocks, width):
    across = blocks.shape[1] * BLOCK // width
    bands = blocks.reshape(-1, 8, across, width // BLOCK, BLOCK_BYTES).swapaxes(1, 2)
    bands = bands.reshape(-1, across, width // BLOCK, 8, BLOCK_BYTES)
    return bands.transpose(0, 3, 1, 2, 4).reshape(blocks.shape)
