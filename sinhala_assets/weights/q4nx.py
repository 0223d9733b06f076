"""The q4nx codec for a strip of rows: groups of 32 weights, in tiles of 32 x 256. See docs/formats.md.

Weights are held as [32 places in a group, rows, groups], so that numpy's inner loops are long.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.files import Bytes
from sinhala_assets.weights import bfloat16
from sinhala_assets.weights.header import Shape
from sinhala_assets.weights.source import Floats

FLAVOURS = ("q4_1", "q4_0")
GROUP = 32
TILE_ROWS = 32
TILE_BYTES = 5120
_TILE_GROUPS = 8

Codes = NDArray[np.uint8]


@dataclass(frozen=True)
class Groups:
    """`codes` are nibbles as q4nx stores them. `scales` and `offsets` are [rows, groups]."""

    codes: Codes
    scales: NDArray[np.floating]
    offsets: NDArray[np.floating]


def tiled_shape(shape: Shape) -> Shape:
    rows, columns = shape
    return rows // TILE_ROWS * -(-columns // (GROUP * _TILE_GROUPS)), TILE_BYTES


def by_place(strip: Floats) -> Floats:
    """A copy of [rows, columns] as [32, rows, groups]."""
    return strip.reshape(-1, GROUP).T.copy().reshape(GROUP, len(strip), -1)


@np.errstate(all="ignore")
def quantise(strip: Floats, flavour: str) -> Groups:
    """GGUF's Q4_1 or Q4_0 arithmetic, in float32. What float16 cannot hold gives a non-finite scale."""
    weights = by_place(strip)
    low, high = weights.min(axis=0), weights.max(axis=0)
    if flavour == "q4_1":
        scales, offsets, shift = (high - low) / np.float32(15), low, 0.5
        weights -= low
    else:
        peak = np.where(high > -low, high, low)
        if (tie := high == -low).any():
            tied = weights[:, tie]
            peak[tie] = np.take_along_axis(tied, np.abs(tied).argmax(axis=0)[None], axis=0)[0]
        scales, offsets, shift = peak / np.float32(-8), np.zeros_like(peak), 8.5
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
    head = 4 if flavour == "q4_1" else 2
    blocks = np.frombuffer(raw, np.uint8).reshape(-1, columns // GROUP, head + GROUP // 2)
    numbers = blocks[..., :head].copy().view(np.float16)
    pairs = blocks[..., head:].transpose(2, 0, 1).copy()
    codes = np.concatenate([pairs & 15, pairs >> 4], dtype=np.uint8)
    if flavour == "q4_1":
        return Groups(codes, numbers[..., 0], numbers[..., 1])
    return Groups(codes ^ np.uint8(8), numbers[..., 0], np.zeros_like(numbers[..., 0]))


def to_tiles(groups: Groups) -> Codes:
    rows, count = groups.scales.shape
    down, across = rows // TILE_ROWS, -(-count // _TILE_GROUPS)
    # A byte holds two rows of one column.
    pairs = groups.codes[:, 1::2] * np.uint8(16)
    pairs |= groups.codes[:, 0::2]
    numbers = bfloat16.to_bits(np.stack([groups.scales, groups.offsets]))
    if padding := across * _TILE_GROUPS - count:
        pairs = np.pad(pairs, ((0, 0), (0, 0), (0, padding)))
        numbers = np.pad(numbers, ((0, 0), (0, 0), (0, padding)))
    tiles = np.empty((down, across, TILE_BYTES), np.uint8)
    # In a tile: [scale or offset, group, row], then [band, group, place, row pair].
    numbers = numbers.reshape(2, down, TILE_ROWS, across, _TILE_GROUPS).transpose(1, 3, 0, 4, 2)
    tiles[..., :1024] = numbers.copy().reshape(down, across, -1).view(np.uint8)
    pairs = pairs.reshape(GROUP, down, 2, 8, across, _TILE_GROUPS)
    codes = tiles[..., 1024:].reshape(down, across, 2, _TILE_GROUPS, GROUP, 8)
    for pair in range(8):
        # Eight copies with long inner loops beat one whose inner loop is eight bytes.
        codes[..., pair] = pairs[:, :, :, pair].transpose(1, 3, 2, 4, 0)
    return tiles.reshape(-1, TILE_BYTES)


def from_tiles(raw: Bytes, columns: int) -> Groups:
    """The groups of whole rows of tiles, padding included."""
    across = tiled_shape((TILE_ROWS, columns))[0]
    tiles = np.frombuffer(raw, np.uint8).reshape(-1, across, TILE_BYTES)
    rows, count = len(tiles) * TILE_ROWS, across * _TILE_GROUPS
    numbers = bfloat16.from_bits(tiles[..., :1024].copy().view(np.uint16))
    numbers = numbers.reshape(-1, across, 2, _TILE_GROUPS, TILE_ROWS).transpose(2, 0, 4, 1, 3)
    scales, offsets = numbers.reshape(2, rows, count)
    pairs = tiles[..., 1024:].reshape(-1, across, 2, _TILE_GROUPS, GROUP, 8).transpose(4, 0, 2, 5, 1, 3)
    pairs = pairs.reshape(GROUP, rows // 2, count)
    return Groups(np.stack([pairs & 15, pairs >> 4], axis=2).reshape(GROUP, rows, count), scales, offsets)


@np.errstate(all="ignore")
def decode(groups: Groups, flavour: str) -> Floats:
    """The weights, as [32, rows, groups]."""
    codes = groups.codes if flavour == "q4_1" else (groups.codes ^ 8).view(np.int8) - np.int8(8)
    weights = codes.astype(np.float32)
    weights *= groups.scales
    weights += groups.offsets
    return weights
