"""The kinds of q4nx tile, told apart by their size, and how a tile's codes are signed and ordered.

docs/formats.md gives each layout. `codec.py` is the quick codec for the baseline, which most tensors use.
"""

import math
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.files import Bytes
from sinhala_assets.names import ORDERS
from sinhala_assets.weights import bfloat16
from sinhala_assets.weights.header import Layout, Shape
from sinhala_assets.weights.source import Floats

BASELINE = 5120
NARROW = 2560
EIGHT_BIT = 8704
K_QUANT = 4736
# The columns in a tile of each size that we decode. All have 32 rows.
WIDTHS = {BASELINE: 256, NARROW: 128, EIGHT_BIT: 256, K_QUANT: 256}
_SAMPLE_TILES = 16
Tiles = NDArray[np.uint8]
# Given a tensor's name, an offset and a count, returns that part of its bytes.
Read = Callable[[str, int, int], Bytes]


@dataclass(frozen=True)
class Encoding:
    """What a header cannot show of a 5,120- or 2,560-byte tile. None stands for "not known"."""

    flavour: str | None = None
    order: str | None = None

    def __str__(self) -> str:
        return " in ".join(filter(None, (self.flavour, self.order)))

    def otherwise(self, other: "Encoding") -> "Encoding":
        """Fills in what is not known from another encoding."""
        return Encoding(self.flavour or other.flavour, self.order or other.order)

    def contradicts(self, other: "Encoding") -> bool:
        """Says whether the two differ in something that both know."""
        return self.otherwise(other) != other.otherwise(self)


def tile_size(dtype: str, shape: Shape) -> int | None:
    """Returns the bytes in a tensor's tiles, or None unless it is tiles of a size that we decode."""
    is_tiled = dtype == "I8" and len(shape) in (2, 3) and all(shape)
    return shape[-1] if is_tiled and shape[-1] in WIDTHS else None


def tile_grid(matrix: Shape, size: int) -> tuple[int, int]:
    """Returns the rows and columns of tiles that hold a matrix."""
    return matrix[0] // 32, math.ceil(matrix[1] / WIDTHS[size])


def reordered(tiles: Tiles, to: str) -> Tiles:
    """Converts 4-bit tiles from the other order. Eight bytes hold 16 rows of a column, and move as one."""
    result = tiles.copy()
    width = WIDTHS[tiles.shape[1]]
    words = result[:, 4 * width :].view(np.uint64)
    was = (2, width) if to == "columns" else (width, 2)
    words[:] = words.reshape(-1, *was).swapaxes(1, 2).reshape(len(tiles), -1)
    return result


def _nibbles(codes: Tiles) -> Tiles:
    """From bytes in the order `columns`, to [tile, row, column]."""
    return np.stack([codes & 15, codes >> 4], axis=-1).reshape(len(codes), -1, 32).swapaxes(1, 2)


def _codes(tiles: Tiles, order: str) -> Tiles:
    in_columns = reordered(tiles, "columns") if order == "bands" else tiles
    return _nibbles(in_columns[:, 4 * WIDTHS[tiles.shape[1]] :])


def _floats(part: Tiles) -> Floats:
    return bfloat16.from_bits(part.copy().view(np.uint16))


def _spread(numbers: NDArray[np.generic]) -> Floats:
    """From a number for each group, stored by group of columns and then by row, to one for each weight."""
    return numbers.reshape(len(numbers), -1, 32).swapaxes(1, 2).astype(np.float32).repeat(32, axis=2)


@np.errstate(all="ignore")
def decode(tiles: Tiles, flavour: str, order: str) -> Floats:
    """Decodes weights as [tile, row, column]. The 8,704- and 4,736-byte tiles have one encoding each."""
    if tiles.shape[1] == EIGHT_BIT:
        signed = tiles[:, 512:].view(np.int8).reshape(-1, 256, 32).swapaxes(1, 2)
        return _spread(_floats(tiles[:, :512])) * signed
    if tiles.shape[1] == K_QUANT:
        scales = _floats(tiles[:, 4608:4672])[..., None] * _spread(tiles[:, :256])
        offsets = _floats(tiles[:, 4672:])[..., None] * _spread(tiles[:, 256:512])
        return np.asarray(scales * _nibbles(tiles[:, 512:4608]) + offsets)
    width = WIDTHS[tiles.shape[1]]
    codes = _codes(tiles, order).astype(np.int8)
    if flavour == "q4_0":
        codes = (codes ^ 8) - 8
    return _spread(_floats(tiles[:, : 2 * width])) * codes + _spread(_floats(tiles[:, 2 * width : 4 * width]))


def sample(name: str, shape: Shape, read: Read) -> Tiles:
    """Reads a few tiles from the middle of a tensor, since its first and last rows may be unused."""
    total = math.prod(shape[:-1])
    size = shape[-1]
    count = min(total, _SAMPLE_TILES)
    return np.frombuffer(read(name, (total - count) // 2 * size, count * size), np.uint8).reshape(count, size)


def lookalike(tiles: Tiles) -> str | None:
    """Names a kind that has the size of one that we decode, and other contents."""
    if not tiles[:, :128].any():
        return None
    repeats_scales = (tiles[:, :256] == tiles[:, 256:512]).all()
    if tiles.shape[1] == BASELINE and repeats_scales and not tiles[:, 4608:].any():
        return "an older 8-bit kind"
    # The last codes would be padding in a narrow matrix whose later scales are zero.
    if tiles.shape[1] == NARROW and not tiles[:, 192:512].any() and tiles[:, -256:].any():
        return "MXFP4"
    return None


def infer(tiles: Tiles) -> Encoding:
    """Tells the flavour and order of tiles from their values. Symmetric tiles have no offsets."""
    # Each group has its extreme codes. The wrong order joins halves of two groups, which often lack them.
    width = WIDTHS[tiles.shape[1]]
    live = _spread(_floats(tiles[:, : 2 * width]))[:, :, ::32] != 0
    if not live.any() or lookalike(tiles):
        return Encoding()
    flavour = "q4_1" if _floats(tiles[:, 2 * width : 4 * width]).any() else "q4_0"
    complete = {}
    for order in ORDERS:
        groups = _codes(tiles, order).reshape(len(tiles), 32, -1, 32)[live]
        extremes = (0, 15) if flavour == "q4_1" else (8,)
        complete[order] = np.all([(groups == code).any(axis=1) for code in extremes], axis=0)
    worse, better = sorted(ORDERS, key=lambda order: complete[order].sum())
    lead = int(complete[better].sum() - complete[worse].sum())
    # Four standard deviations of what chance would give.
    sure = complete[better].mean() > 0.9 and lead > 4 * math.sqrt((complete[better] != complete[worse]).sum())
    return Encoding(flavour, better if sure else None)


def encodings(layout: Layout, read: Read, sparing: bool = False) -> dict[str, Encoding]:
    """Infers each four-bit tensor's encoding. With `sparing`, one stands for all layers of its name."""
    names = [name for name, entry in layout.items() if tile_size(*entry) in (BASELINE, NARROW)]
    kinds = {name: (re.sub(r"\d+", "", name) if sparing else name, layout[name][1][-1]) for name in names}
    chosen = {kind: name for name, kind in kinds.items()}
    with ThreadPoolExecutor(4) as pool:
        inferred = pool.map(lambda name: infer(sample(name, layout[name][1], read)), chosen.values())
        found = dict(zip(chosen, inferred, strict=True))
    return {name: found[kind] for name, kind in kinds.items()}


def compare_encodings(
    converted: dict[str, Encoding], reference: dict[str, Encoding]
) -> tuple[list[str], str]:
    """Returns the tensors whose encodings differ, and a line that says how much is known."""
    both = sorted(converted.keys() & reference.keys())
    if wrong := [name for name in both if converted[name].contradicts(reference[name])]:
        ours = converted[wrong[0]]
        theirs = reference[wrong[0]]
        count = f"{len(wrong)} of {len(both)} four-bit tensors"
        return wrong, f"ENCODING DIFFERS in {count}: the tiles look like {ours}, and should be {theirs}"
    sure = [name for name in both if converted[name].order and reference[name].order]
    kinds = ", ".join(sorted({str(reference[name]) for name in sure}))
    weak = f"the evidence is too weak to tell the order in {len(both) - len(sure)} of {len(both)} tensors"
    if not sure:
        why = weak if both else "the files share no four-bit tiles that we know"
        return [], f"encoding not compared: {why}"
    return [], f"encoding matches ({kinds})" + (f", but {weak}" if len(sure) < len(both) else "")
