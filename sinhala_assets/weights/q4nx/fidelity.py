"""Decodes a q4nx file and measures it against its source: what a header cannot show."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sinhala_assets.errors import printable
from sinhala_assets.files import Progress
from sinhala_assets.names import ORDERS
from sinhala_assets.weights.q4nx import codec, tiles
from sinhala_assets.weights.q4nx.pack import map_strips, natural_flavour, workers
from sinhala_assets.weights.q4nx.tiles import Encoding
from sinhala_assets.weights.source import Floats, WeightSource, is_float

# For the relative L2 error of the worst group of 32, since one bad tile vanishes in a tensor's mean.
# docs/formats.md has the measurements behind it.
GROUP_LIMIT = 0.4
# Rounding to bfloat16 moves a value by at most 1/256; a source that was quantised on the way, by more.
PLAIN_LIMIT = 0.15
# The squared norm of a group below which a float16 scale has no precision left.
_FLOOR = codec.GROUP * 4e-6**2
# With tied embeddings the source has no head, and the converter writes a tiled copy of the embedding.
_HEADS = ("lm_head.weight", "output.weight")
_EMBEDDINGS = ("embed_tokens.weight", "token_embd.weight", "wte.weight")
_MOST_LINES = 20


@dataclass
class Fidelity:
    """`errors` holds each tensor's relative L2 error, and `worst_group` is the worst of any tile."""

    flavour: str
    errors: dict[str, float] = field(default_factory=dict)
    worst_group: float = 0.0
    problems: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    read_as: list[str] = field(default_factory=list)
    # The tensors that `problems` and `not_checked` speak of.
    wrong: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def fail(self, name: str, how: str) -> None:
        """Notes a tensor that does not decode to its source."""
        self.wrong.append(name)
        self.problems.append(printable(name) + how)

    def skip(self, name: str, why: str) -> None:
        """Notes a tensor that could not be checked."""
        self.skipped.append(name)
        self.not_checked.append(printable(name) + why)

    def lines(self) -> list[str]:
        """Returns the findings as `check` prints them."""
        notes = [*self.problems, *(f"not checked: {note}" for note in self.not_checked)]
        lines = [f"decode: {note}" for note in notes[:_MOST_LINES]]
        if len(notes) > _MOST_LINES:
            lines.append(f"decode: ... and {len(notes) - _MOST_LINES} more")
        figures = f"worst group error {self.worst_group:.3f}, limit {GROUP_LIMIT}"
        how = f" as {', '.join(self.read_as)}: {figures}" if self.read_as else ""
        if self.problems:
            return [*lines, "DOES NOT DECODE to the source" + (how if self.worst_group > GROUP_LIMIT else "")]
        if self.not_checked:
            counts = f"{len(self.not_checked)} tensors not checked; no fault in the other {len(self.errors)}"
            return [*lines, f"INCOMPLETE: {counts}"]
        return [*lines, f"decodes to the source{how}"]


def measure_fidelity(
    packed: WeightSource, source: WeightSource, encodings: Mapping[str, Encoding]
) -> Fidelity:
    """Decodes each tensor against its source. Where its order is not known, the one that fits is used."""
    flavours = [encoding.flavour for encoding in encodings.values() if encoding.flavour]
    found = Fidelity(max(flavours, key=flavours.count, default=natural_flavour(source)))
    for name in source.names():
        if not packed.exists(name):
            found.fail(name, " is not in the q4nx file")
    progress = Progress(f"Decoding {packed.path.name}", sum(map(packed.nbytes, packed.names())))
    with workers() as pool:
        for name, (dtype, shape) in packed.layout().items():
            progress.advance(packed.nbytes(name))
            original = _original(name, source)
            if original is None:
                found.fail(name, " is not in the source")
            elif is_float(source.dtype(original)) and not is_float(dtype):
                encoding = encodings.get(name, Encoding()).otherwise(Encoding(found.flavour))
                _measure_tiles(found, pool, packed, name, source, original, encoding)
            elif is_float(dtype) and (len(shape), len(source.shape(original))) == (3, 2):
                found.skip(name, f" is stored in blocks, as {dtype} {list(shape)}")
            else:
                _measure_plain(found, packed, name, source, original)
    return found


def _original(name: str, source: WeightSource) -> str | None:
    if source.exists(name):
        return name
    return next((n for n in source.names() if n.endswith(_EMBEDDINGS)), None) if name in _HEADS else None


def _measure_tiles(
    found: Fidelity,
    pool: ThreadPoolExecutor,
    packed: WeightSource,
    name: str,
    source: WeightSource,
    original: str,
    encoding: Encoding,
) -> None:
    dtype = packed.dtype(name)
    shape = packed.shape(name)
    matrix = source.shape(original)
    size = tiles.tile_size(dtype, shape)
    other = tiles.lookalike(tiles.sample(name, shape, packed.read)) if size else f"{dtype} {list(shape)}"
    if other or not size or len(matrix) > 2:
        found.skip(name, f" has tiles that this version cannot decode ({other or shape})")
        return
    grid = tiles.tile_grid(matrix, size) if codec.fits_tiles(matrix) else (0, 0)
    if shape[:-1] not in (grid, (math.prod(grid),)):
        found.fail(name, f" has the wrong number of tiles for {list(matrix)}")
        return
    stored = packed.load(name).view(np.uint8).reshape(-1, size)
    four_bit = size in (tiles.BASELINE, tiles.NARROW)
    results = []
    for order in [encoding.order] if encoding.order else ORDERS if four_bit else ["columns"]:
        compare = partial(_compare_strip, stored, source, str(encoding.flavour), order)
        wrong, norm, worsts, places = zip(*map_strips(pool, source, [original], compare), strict=True)
        results.append((max(worsts), places[worsts.index(max(worsts))], _ratio(sum(wrong), sum(norm)), order))
    packed.release(name, 0, packed.nbytes(name))
    worst, tile, found.errors[name], order = min(results)
    found.worst_group = max(found.worst_group, worst)
    kind = str(Encoding(encoding.flavour, order)) if four_bit else f"tiles of {size} bytes"
    found.read_as = sorted({*found.read_as, kind})
    if worst > GROUP_LIMIT:
        found.fail(name, f" tile {tile}: error {worst:.2f}, limit {GROUP_LIMIT}")


def _measure_plain(
    found: Fidelity, packed: WeightSource, name: str, source: WeightSource, original: str
) -> None:
    dtype = source.dtype(original)
    shape = source.shape(original)
    if packed.shape(name) != shape:
        found.fail(name, f" is {list(packed.shape(name))}, source {list(shape)}")
    elif is_float(dtype):
        wrong = norm = 0.0
        for got, wanted in zip(packed.float32_chunks(name), source.float32_chunks(original), strict=True):
            with np.errstate(all="ignore"):
                wrong += float(np.square(got - wanted).sum(dtype=np.float64))
                norm += float(np.square(wanted).sum(dtype=np.float64))
        error = found.errors[name] = _ratio(wrong, norm)
        limit = 2**-7 if dtype in ("F32", "F16", "BF16") else PLAIN_LIMIT
        if error > limit:
            found.fail(name, f": error {error:.3f}, limit {limit:.3f}")
    elif packed.dtype(name) != dtype or packed.raw(name) != source.raw(original):
        found.fail(name, " differs from the source")


def _ratio(wrong: float, size: float) -> float:
    # Capped, so that NaN fails the comparison and the figure stays valid JSON.
    ratio = math.sqrt(wrong / (size + _FLOOR))
    return ratio if ratio < 1e6 else 1e6


@np.errstate(all="ignore")
def _compare_strip(
    stored: tiles.Tiles, source: WeightSource, flavour: str, order: str, name: str, row: int, raw: memoryview
) -> tuple[float, float, float, int]:
    """The squared error, the squared norm, the worst group's relative error, and that group's tile."""
    strip = source.to_float32(name, raw).reshape(-1, source.shape(name)[1])
    size = stored.shape[1]
    first = math.prod(tiles.tile_grid((row, strip.shape[1]), size))
    part = stored[first : first + math.prod(tiles.tile_grid(strip.shape, size))]
    if size == tiles.BASELINE:
        in_bands = part if order == "bands" else tiles.reordered(part, "bands")
        off = codec.decode(codec.from_tiles(in_bands.data), flavour)
        wanted = codec.by_tile(strip)
    else:
        off = _by_group(tiles.decode(part, flavour, order))
        wanted = _by_group(_cut(strip, tiles.WIDTHS[size]))
    off -= wanted
    wrong = np.einsum("tpg,tpg->tg", off, off)
    norm = np.einsum("tpg,tpg->tg", wanted, wanted)
    total = float(norm.sum())
    if size == tiles.K_QUANT:
        # A group's scale is a whole multiple of its row's, so a faint group beside a strong one is coarse.
        norm = np.maximum(norm, norm.reshape(-1, 32, 8).max(axis=2).repeat(8, axis=1) / 64)
    worst = divmod(int(np.argmax(wrong / (norm + _FLOOR))), wrong.shape[1])
    return float(wrong.sum()), total, _ratio(float(wrong[worst]), float(norm[worst])), first + worst[0]


def _cut(strip: Floats, width: int) -> Floats:
    """Rows, as [tile, row, column]."""
    padded = np.pad(strip, ((0, 0), (0, -strip.shape[1] % width)))
    return padded.reshape(len(strip) // 32, 32, -1, width).swapaxes(1, 2).reshape(-1, 32, width)


def _by_group(weights: Floats) -> Floats:
    """From [tile, row, column] to [tile, place in the group, group]."""
    return weights.reshape(len(weights), -1, codec.GROUP).swapaxes(1, 2)
