"""Decodes a q4nx file and measures it against its source: what a header cannot show."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sinhala_assets.errors import printable
from sinhala_assets.files import Progress
from sinhala_assets.weights import q4nx
from sinhala_assets.weights.header import nbytes
from sinhala_assets.weights.pack import strips, workers
from sinhala_assets.weights.source import WeightSource, is_float

# For the relative L2 error of the worst group of 32, since one bad tile vanishes in a tensor's mean.
# docs/formats.md has the measurements behind it.
GROUP_LIMIT = 0.4
# Rounding to bfloat16 moves a value by at most 1/256; a source that was quantised on the way, by more.
PLAIN_LIMIT = 0.15
# The squared norm of a group below which a float16 scale has no precision left.
_FLOOR = q4nx.GROUP * 4e-6**2


@dataclass(frozen=True)
class Fidelity:
    """`errors` holds each tensor's relative L2 error, and `worst_group` is the worst of any tile."""

    flavour: str
    errors: dict[str, float]
    worst_group: float
    problems: list[str]


def stored_flavour(packed: WeightSource) -> str | None:
    """Symmetric tiles have no offsets. None where the file has no baseline tiles to tell by."""
    tiles = [name for name, (dtype, shape) in packed.layout().items() if _holds_tiles(dtype, shape)]
    if not tiles:
        return None
    affine = any(packed.load(name).reshape(-1, q4nx.TILE_BYTES)[:64, 512:1024].any() for name in tiles)
    return "q4_1" if affine else "q4_0"


def measure(packed: WeightSource, source: WeightSource, flavour: str) -> Fidelity:
    errors, worst_of_all = {}, 0.0
    problems = [
        f"{printable(name)} is not in the source" for name in packed.names() if not source.exists(name)
    ]
    progress = Progress(f"Decoding {packed.path.name}", sum(map(source.nbytes, source.names())))
    with workers() as pool:
        for name, (dtype, shape) in source.layout().items():
            progress.advance(source.nbytes(name))
            if not packed.exists(name):
                problems.append(f"{printable(name)} is not in the q4nx file")
            elif is_float(dtype) and _holds_tiles(packed.dtype(name), packed.shape(name)):
                fits = len(shape) == 2 and all(size > 0 and size % 32 == 0 for size in shape)
                if not fits or packed.nbytes(name) != nbytes("I8", q4nx.tiled_shape(shape)):
                    problems.append(f"{printable(name)} has the wrong number of tiles for {list(shape)}")
                    continue
                compare = partial(_compare_strip, packed, source, name, flavour)
                wrong, size, worsts, tiles = zip(
                    *(part for batch in strips(source, name) for part in pool.map(compare, batch)),
                    strict=True,
                )
                errors[name], worst = _ratio(sum(wrong), sum(size)), max(worsts)
                worst_of_all = max(worst_of_all, worst)
                if worst > GROUP_LIMIT:
                    where = f"tile {tiles[worsts.index(worst)]}"
                    problems.append(f"{printable(name)} {where}: error {worst:.2f}, limit {GROUP_LIMIT}")
                for _ in packed.chunks(name):
                    pass  # gives the pages back
            elif packed.shape(name) != shape:
                problems.append(f"{printable(name)} is {list(packed.shape(name))}, source {list(shape)}")
            elif is_float(dtype) and is_float(packed.dtype(name)):
                sums = list(_compare_plain(packed, source, name))
                errors[name] = _ratio(sum(wrong for wrong, _ in sums), sum(size for _, size in sums))
                limit = 2**-7 if dtype in ("F32", "F16", "BF16") else PLAIN_LIMIT
                if errors[name] > limit:
                    problems.append(f"{printable(name)}: error {errors[name]:.3f}, limit {limit:.3f}")
            elif packed.dtype(name) != dtype or packed.raw(name) != source.raw(name):
                problems.append(f"{printable(name)} differs from the source")
    if problems and (stored := stored_flavour(packed)) not in (None, flavour):
        problems.insert(0, f"the tiles look like {stored}, and were read as {flavour}")
    return Fidelity(flavour, errors, worst_of_all, problems)


def _holds_tiles(dtype: str, shape: tuple[int, ...]) -> bool:
    return dtype == "I8" and len(shape) > 1 and shape[-1] == q4nx.TILE_BYTES and all(shape)


def _ratio(wrong: float, size: float) -> float:
    # Capped, so that NaN fails the comparison and the figure stays valid JSON.
    ratio = math.sqrt(wrong / (size + _FLOOR))
    return ratio if ratio < 1e6 else 1e6


def _compare_plain(packed: WeightSource, source: WeightSource, name: str) -> Iterator[tuple[float, float]]:
    for got, wanted in zip(packed.float32_chunks(name), source.float32_chunks(name), strict=True):
        with np.errstate(all="ignore"):
            sums = np.square(got - wanted).sum(dtype=np.float64), np.square(wanted).sum(dtype=np.float64)
        yield float(sums[0]), float(sums[1])


@np.errstate(all="ignore")
def _compare_strip(
    packed: WeightSource, source: WeightSource, name: str, flavour: str, strip: tuple[int, memoryview]
) -> tuple[float, float, float, int]:
    """The squared error, the squared norm, the worst group's relative error, and that group's tile."""
    first_row, raw = strip
    columns = source.shape(name)[1]
    wanted = q4nx.by_place(source.to_float32(name, raw).reshape(-1, columns))
    _, rows, count = wanted.shape
    first, end = (q4nx.tiled_shape((row, columns))[0] for row in (first_row, first_row + rows))
    tiles = packed.raw(name)[first * q4nx.TILE_BYTES : end * q4nx.TILE_BYTES]
    off = q4nx.decode(q4nx.from_tiles(tiles, columns), flavour)
    off[..., :count] -= wanted
    wrong = np.einsum("prg,prg->rg", off, off)
    # Padding must decode to zero.
    size = np.zeros_like(wrong)
    size[:, :count] = np.einsum("prg,prg->rg", wanted, wanted)
    row, group = divmod(int(np.argmax(wrong / (size + _FLOOR))), wrong.shape[1])
    tile = first + row // q4nx.TILE_ROWS * (wrong.shape[1] // 8) + group // 8
    return (
        float(wrong.sum()),
        float(size.sum()),
        _ratio(float(wrong[row, group]), float(size[row, group])),
        tile,
    )
