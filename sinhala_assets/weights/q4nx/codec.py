"""The q4nx codec for a strip of rows: groups of 32 weights, in tiles of 32 x 256. See docs/formats.md.

Weights are held as [tile, place in the group, group], so that numpy's inner loops are long and
stay in the cache. A tile's 256 groups are ordered by band of 16 rows, then column, then row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.files import Bytes
from sinhala_assets.weights import bfloat16
from sinhala_assets.weights.header import Shape
from sinhala_assets.weights.source import Floats

GROUP = 32
TILE_ROWS = 32
TILE_BYTES = 5120


@dataclass(frozen=True)
class Groups:
    """`codes` are nibbles as q4nx stores them. `scales` and `offsets` are [tile, 1, group]."""

    codes: NDArray[np.uint8]
    scales: NDArray[np.floating]
    offsets: NDArray[np.floating]


def fits_tiles(shape: Shape) -> bool:
    """Says whether a tensor is a matrix that tiles can hold."""
    return len(shape) == 2 and all(size > 0 and size % 32 == 0 for size in shape)


def tiled_shape(shape: Shape) -> Shape:
    """Returns the shape that a matrix has in a q4nx header."""
    rows, columns = shape
    return rows // TILE_ROWS * -(-columns // 256), TILE_BYTES


def by_tile(strip: NDArray[Any], size: int = GROUP) -> NDArray[Any]:
    """Copies rows of `size` items a group into [tile, item, group], padded with zeros."""
    if padding := -strip.shape[1] % (8 * size):
        strip = np.pad(strip, ((0, 0), (0, padding)))
    # Two copies, each with a long inner loop, are twice as quick as one without.
    groups = strip.reshape(len(strip) // TILE_ROWS, 2, 16, -1, 8, size).transpose(0, 3, 1, 4, 2, 5)
    return groups.reshape(-1, 256, size).transpose(0, 2, 1).copy()


@np.errstate(all="ignore")
def quantise(strip: Floats, flavour: str) -> Groups:
    """Quantises as GGUF's Q4_1 or Q4_0 does, in float32. A scale too large for float16 is not finite."""
    weights = by_tile(strip)
    low = weights.min(axis=1, keepdims=True)
    high = weights.max(axis=1, keepdims=True)
    if flavour == "q4_1":
        scales = (high - low) / np.float32(15)
        offsets = low
        shift = 0.5
        weights -= low
    else:
        peak = np.where(high > -low, high, low)
        tie = high == -low
        if tie.any():
            tied = weights.transpose(0, 2, 1)[tie[:, 0]]
            peak[tie] = tied[np.arange(len(tied)), np.abs(tied).argmax(axis=1)]
        # A group of zeros gets the scale -0, and padding +0.
        real = by_tile(np.ones((len(strip), strip.shape[1] // GROUP), bool), 1)
        scales = np.where(real, peak / np.float32(-8), np.float32(0))
        offsets = np.zeros_like(peak)
        shift = 8.5
    weights *= np.where(scales == 0, np.float32(0), np.float32(1) / scales)
    weights += np.float32(shift)
    codes = weights.astype(np.uint8)
    if flavour == "q4_0":
        # Only this flavour can reach 16.
        codes -= codes >> 4
        codes ^= 8
    return Groups(codes, scales.astype(np.float16), offsets.astype(np.float16))


def from_gguf_blocks(raw: Bytes, columns: int, flavour: str) -> Groups:
    """Takes the numbers of Q4_1 or Q4_0 blocks as they are."""
    head, sign = (4, 0) if flavour == "q4_1" else (2, 0x88)
    blocks = np.frombuffer(raw, np.uint8).reshape(-1, columns // GROUP, head + 16)
    numbers = by_tile(blocks[..., :head].copy().view(np.float16).reshape(len(blocks), -1), head // 2)
    pairs = by_tile((blocks[..., head:] ^ np.uint8(sign)).reshape(len(blocks), -1), 16)
    offsets = numbers[:, 1:] if flavour == "q4_1" else np.zeros_like(numbers)
    return Groups(np.concatenate([pairs & 15, pairs >> 4], axis=1), numbers[:, :1], offsets)


def to_tiles(groups: Groups) -> NDArray[np.uint8]:
    """Packs scales, offsets and codes into the bytes of tiles."""
    tiles = np.empty((len(groups.codes), TILE_BYTES), np.uint8)
    numbers = bfloat16.to_bits(np.concatenate([groups.scales, groups.offsets], axis=1))
    by_band = numbers.reshape(-1, 2, 2, 8, 16).swapaxes(2, 3)
    tiles[:, :1024].view(np.uint16).reshape(-1, 2, 8, 2, 16)[:] = by_band
    # A byte holds two rows of one column, so eight bytes hold a band's 16 and move as one word.
    rows = groups.codes.view(np.uint16)
    pairs = rows >> 4
    pairs |= rows
    words = pairs.astype(np.uint8).view(np.uint64).swapaxes(1, 2)
    tiles[:, 1024:].view(np.uint64).reshape(-1, 16, GROUP)[:] = words
    return tiles


def from_tiles(raw: Bytes) -> Groups:
    """Unpacks what `to_tiles` packed."""
    tiles = np.frombuffer(raw, np.uint8).reshape(-1, TILE_BYTES)
    numbers = tiles[:, :1024].view(np.uint16).reshape(-1, 2, 8, 2, 16).swapaxes(2, 3).reshape(-1, 2, 256)
    floats = bfloat16.from_bits(numbers)
    words = tiles[:, 1024:].view(np.uint64).reshape(-1, 16, GROUP).swapaxes(1, 2).copy()
    pairs = words.view(np.uint8).astype(np.uint16)
    pairs |= pairs << 4
    pairs &= 0x0F0F
    return Groups(pairs.view(np.uint8), floats[:, :1], floats[:, 1:])


@np.errstate(all="ignore")
def decode(groups: Groups, flavour: str) -> Floats:
    """Decodes the weights, arranged as `by_tile` arranges them."""
    codes = groups.codes if flavour == "q4_1" else (groups.codes ^ 8).view(np.int8) - np.int8(8)
    weights = codes.astype(np.float32)
    weights *= groups.scales
    weights += groups.offsets
    return weights
