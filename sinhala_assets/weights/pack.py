"""Writes any weight source as q4nx."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import CHUNK, Bytes
from sinhala_assets.weights import bfloat16, q4nx
from sinhala_assets.weights.header import Layout, Shape
from sinhala_assets.weights.source import WeightSource, is_float
from sinhala_assets.weights.writers import write_safetensors

# Only the module that owns the weight counts: `time_embed.time_mlp.0` is no embedding.
_EMBEDDING = re.compile(r"(^|\.)([^.]*(embed|embd)[^.]*|(\w*_)?emb|wte|wpe|shared)(\.weight)?$")
# Few enough weights to stay in a core's cache, and enough to make each numpy call worth its cost.
_STRIP_WEIGHTS = 1 << 18


def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(8, os.cpu_count() or 1))


def is_tiled(name: str, dtype: str, shape: Shape) -> bool:
    fits = len(shape) == 2 and all(size > 0 and size % 32 == 0 for size in shape)
    return fits and is_float(dtype) and not _EMBEDDING.search(name)


def natural_flavour(source: WeightSource) -> str:
    """q4_0 for a GGUF that is mostly Q4_0, as the official converter has it; else q4_1."""
    dtypes = Counter(dtype for dtype, _ in source.layout().values())
    return "q4_0" if dtypes["Q4_0"] > dtypes["Q4_1"] else "q4_1"


def strips(source: WeightSource, name: str) -> Iterator[list[tuple[int, memoryview]]]:
    """Batches of (first row, raw bytes), each a whole number of tile rows."""
    rows, columns = source.shape(name)
    row_bytes = source.nbytes(name) // rows
    step = max(1, _STRIP_WEIGHTS // (columns * q4nx.TILE_ROWS)) * q4nx.TILE_ROWS * row_bytes
    batch = step * max(2, 2 * CHUNK // step)
    for number, chunk in enumerate(source.chunks(name, batch)):
        yield [
            ((number * batch + at) // row_bytes, chunk[at : at + step]) for at in range(0, len(chunk), step)
        ]


def pack(source: WeightSource, output: Path, flavour: str) -> str:
    """Returns the sha256 of the file."""
    layout: Layout = {}
    tiled = set()
    for name, (dtype, shape) in source.layout().items():
        if is_tiled(name, dtype, shape):
            tiled.add(name)
            layout[name] = "I8", q4nx.tiled_shape(shape)
        else:
            layout[name] = "BF16" if is_float(dtype) else dtype, shape
    if not layout:
        raise UserError(source.path, "holds no tensors", "Check that this is the weight file")

    def produce(name: str) -> Iterator[Bytes]:
        if name in tiled:
            for batch in strips(source, name):
                yield from pool.map(partial(_tile, source, name, flavour), [raw for _, raw in batch])
        elif is_float(source.dtype(name)):
            for values in source.float32_chunks(name):
                if not np.isfinite(values).all():
                    raise _unfit(source, name)
                yield bfloat16.to_bits(values).data
        else:
            yield from source.chunks(name)

    with workers() as pool:
        return write_safetensors(output, layout, produce)


def _tile(source: WeightSource, name: str, flavour: str, raw: memoryview) -> memoryview:
    columns = source.shape(name)[1]
    if source.dtype(name) == flavour.upper():
        groups = q4nx.from_gguf_blocks(raw, columns, flavour)
    else:
        groups = q4nx.quantise(source.to_float32(name, raw).reshape(-1, columns), flavour)
    if not (np.isfinite(groups.scales).all() and np.isfinite(groups.offsets).all()):
        raise _unfit(source, name)
    return q4nx.to_tiles(groups).data


def _unfit(source: WeightSource, name: str) -> UserError:
    cause = f"tensor {printable(name)} has values that are not finite, or too large for a float16 scale"
    return UserError(source.path, cause, "Pack a checkpoint from before the weights diverged")
