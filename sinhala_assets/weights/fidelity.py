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
from sinhala_assets.weights.pack import map_strips, workers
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
                if not q4nx.fits_tiles(shape) or packed.nbytes(name) != nbytes("I8", q4nx.tiled_shape(shape)):
                    problems.append(f"{printable(name)} has the wrong number of tiles for {list(shape)}")
                    continue
                compare = partial(_compare_strip, packed, source, flavour)
                wrong, size, worsts, tiles = zip(
                    *map_strips(pool, source, [name], compare),
                    strict=True,
                )
                errors[name], worst = _ratio(sum(wrong), sum(size)), max(worsts)
                worst_of_all = max(worst_of_all, worst)
                if worst > GROUP_LIMIT:
                    where = f"tile {tiles[worsts.index(worst)]}"
                    problems.append(f"{printable(name)} {where}: error {worst:.2f}, limit {GROUP_LIMIT}")
                packed.release(name, 0, packed.nbytes(name))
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
    packed: WeightSource, source: WeightSource, flavour: str, name: str, first_row: int, raw: memoryview
) -> tuple[float, float, float, int]:
    """The squared error, the squared norm, the worst group's relative error, and that group's tile."""
    columns = source.shape(name)[1]
    wanted = q4nx.by_tile(source.to_float32(name, raw).reshape(-1, columns))
    first = q4nx.tiled_shape((first_row, columns))[0]
    tiles = packed.raw(name)[first * q4nx.TILE_BYTES : (first + len(wanted)) * q4nx.TILE_BYTES]
    off = q4nx.decode(q4nx.from_tiles(tiles), flavour)
    off -= wanted
    wrong, size = np.einsum("tpg,tpg->tg", off, off), np.einsum("tpg,tpg->tg", wanted, wanted)
    worst = divmod(int(np.argmax(wrong / (size + _FLOOR))), wrong.shape[1])
    return (
        float(wrong.sum()),
        float(size.sum()),
        _ratio(float(wrong[worst]), float(size[worst])),
        first + worst[0],
    )
