"""Writes any weight source as q4nx."""

import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import Bytes
from sinhala_assets.weights import bfloat16
from sinhala_assets.weights.header import Layout, Shape, nbytes
from sinhala_assets.weights.q4nx import codec
from sinhala_assets.weights.q4nx.tiles import reordered
from sinhala_assets.weights.source import WeightSource, is_float
from sinhala_assets.weights.writers import write_safetensors

# Only the module that owns the weight counts: `time_embed.time_mlp.0` is no embedding.
_EMBEDDING = re.compile(r"(^|\.)([^.]*(embed|embd)[^.]*|(\w*_)?emb|wte|wpe|shared)(\.weight)?$")
# Few enough weights to stay in a core's cache, and enough to make each numpy call worth its cost.
_STRIP_WEIGHTS = 1 << 19
_STRIPS_UNDER_WAY = 16
T = TypeVar("T")


def workers() -> ThreadPoolExecutor:
    """Returns the threads that pack or decode strips."""
    # Once glibc has freed a block this large, it keeps a strip's temporaries for the next strip.
    # Otherwise it hands them back each time, and page faults take half of the time.
    np.empty(16 << 20, np.uint8)
    return ThreadPoolExecutor(min(8, os.cpu_count() or 1))


def is_tiled(name: str, dtype: str, shape: Shape) -> bool:
    """Says whether a tensor is stored as tiles."""
    return codec.fits_tiles(shape) and is_float(dtype) and not _EMBEDDING.search(name)


def natural_flavour(source: WeightSource) -> str:
    """Returns q4_0 for a GGUF that is mostly Q4_0, as the official converter does, and else q4_1."""
    dtypes = Counter(dtype for dtype, _ in source.layout().values())
    return "q4_0" if dtypes["Q4_0"] > dtypes["Q4_1"] else "q4_1"


def map_strips(
    pool: ThreadPoolExecutor,
    source: WeightSource,
    names: list[str],
    work: Callable[[str, int, memoryview], T],
) -> Iterator[T]:
    """Yields `work(name, first row, raw bytes)` for each strip of tiles, in order, a few at once."""

    def finish() -> T:
        future, name, offset, size = pending.popleft()
        result = future.result()
        source.release(name, offset, size)
        return result

    pending: deque[tuple[Future[T], str, int, int]] = deque()
    for name in names:
        rows, columns = source.shape(name)
        raw = source.raw(name)
        step = max(1, _STRIP_WEIGHTS // (columns * codec.TILE_ROWS)) * codec.TILE_ROWS
        row_bytes = len(raw) // rows
        for row in range(0, rows, step):
            strip = raw[row * row_bytes : (row + step) * row_bytes]
            pending.append((pool.submit(work, name, row, strip), name, row * row_bytes, len(strip)))
            if len(pending) > _STRIPS_UNDER_WAY:
                yield finish()
    while pending:
        yield finish()


def pack(source: WeightSource, output: Path, flavour: str, order: str = "bands") -> str:
    """Writes weights as a q4nx file, and returns its sha256."""
    layout: Layout = {}
    tiled = set()
    for name, (dtype, shape) in source.layout().items():
        if is_tiled(name, dtype, shape):
            tiled.add(name)
            layout[name] = "I8", codec.tiled_shape(shape)
        else:
            layout[name] = "BF16" if is_float(dtype) else dtype, shape
    if not layout:
        raise UserError(source.path, "holds no tensors", "Check that this is the weight file")

    def produce(name: str) -> Iterator[Bytes]:
        if name in tiled:
            left = nbytes(*layout[name])
            while left:
                tiles = next(all_tiles)
                yield tiles
                left -= tiles.nbytes
        elif is_float(source.dtype(name)):
            for values in source.float32_chunks(name):
                if not np.isfinite(values).all():
                    raise _unfit(source, name)
                yield bfloat16.to_bits(values).data
        else:
            yield from source.chunks(name)

    with workers() as pool:
        # The writer asks for tensors of one dtype in order of name, so the work can run ahead of it.
        all_tiles = map_strips(pool, source, sorted(tiled), partial(_tile, source, flavour, order))
        return write_safetensors(output, layout, produce)


def _tile(
    source: WeightSource, flavour: str, order: str, name: str, _row: int, raw: memoryview
) -> memoryview:
    columns = source.shape(name)[1]
    if source.dtype(name) == flavour.upper():
        groups = codec.from_gguf_blocks(raw, columns, flavour)
    else:
        groups = codec.quantise(source.to_float32(name, raw).reshape(-1, columns), flavour)
    if not (np.isfinite(groups.scales).all() and np.isfinite(groups.offsets).all()):
        raise _unfit(source, name)
    in_bands = codec.to_tiles(groups)
    return (in_bands if order == "bands" else reordered(in_bands, order)).data


def _unfit(source: WeightSource, name: str) -> UserError:
    cause = f"tensor {printable(name)} has values that are not finite, or too large for a float16 scale"
    return UserError(source.path, cause, "Pack a checkpoint from before the weights diverged")
