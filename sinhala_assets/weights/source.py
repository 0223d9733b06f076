"""One read-only, memory-mapped view of tensors, whatever file format holds them."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import CHUNK, Bytes
from sinhala_assets.weights import bfloat16
from sinhala_assets.weights.header import DTYPE_BITS, Layout, Shape

Floats = NDArray[np.float32]

# As numpy (with ml_dtypes) and torch both spell them.
TYPE_NAMES = {
    "BOOL": "bool", "U8": "uint8", "I8": "int8", "U16": "uint16", "I16": "int16", "U32": "uint32",
    "I32": "int32", "U64": "uint64", "I64": "int64", "F16": "float16", "F32": "float32", "F64": "float64",
    "C64": "complex64", "BF16": "bfloat16", "F8_E5M2": "float8_e5m2", "F8_E4M3": "float8_e4m3fn",
    "F8_E8M0": "float8_e8m0fnu", "F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz",
}  # fmt: skip
_HUGE_PAGE = 2 << 20


def is_quantised(dtype: str) -> bool:
    """Says whether a dtype is one of GGUF's block types."""
    return dtype not in DTYPE_BITS


def is_float(dtype: str) -> bool:
    """Says whether a dtype holds real numbers, quantised or not."""
    return is_quantised(dtype) or dtype.startswith(("F", "BF"))


def map_file(path: Path) -> mmap.mmap:
    """Maps a file into memory, to read only."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@dataclass(frozen=True, slots=True)
class Stored:
    """Where a tensor's bytes lie. `shape` is in PyTorch order."""

    dtype: str
    shape: Shape
    buffer: mmap.mmap | bytes
    start: int
    nbytes: int


class WeightSource:
    """Get one from `open_weights`. Arrays are numpy's, and those that are not copies are read-only."""

    def __init__(self, files: list[Path], format: str, tensors: dict[str, Stored], prefix: str = "") -> None:
        self.path = files[0]
        self.files = files
        self.format = format
        self._tensors = tensors
        self._prefix = prefix

    def names(self) -> list[str]:
        """Lists the tensors, sorted."""
        return sorted(n.removeprefix(self._prefix) for n in self._tensors if n.startswith(self._prefix))

    def layout(self) -> Layout:
        """Returns each tensor's dtype and shape."""
        return {name: (self.dtype(name), self.shape(name)) for name in self.names()}

    def exists(self, name: str) -> bool:
        """Says whether there is such a tensor."""
        return self._prefix + name in self._tensors

    def dtype(self, name: str) -> str:
        """Returns a tensor's dtype as it is stored."""
        return self._find(name).dtype

    def nbytes(self, name: str) -> int:
        """Returns a tensor's stored size."""
        return self._find(name).nbytes

    def shape(self, name: str) -> Shape:
        """Returns a tensor's shape, in row-major order."""
        return self._find(name).shape

    def ggml_shape(self, name: str) -> Shape:
        """Returns a tensor's shape as ggml has it: the innermost size first, padded with 1s to four."""
        shape = self.shape(name)
        if len(shape) > 4:
            raise self._error(name, f"has rank {len(shape)}, and ggml shapes have four sizes", "Use shape()")
        return shape[::-1] + (1,) * (4 - len(shape))

    def raw(self, name: str) -> memoryview:
        """Returns a tensor's stored bytes, without a copy."""
        stored = self._find(name)
        return memoryview(stored.buffer)[stored.start : stored.start + stored.nbytes]

    def read(self, name: str, offset: int, count: int) -> memoryview:
        """Returns a part of a tensor's stored bytes."""
        return self.raw(name)[offset : offset + count]

    def load(self, name: str) -> NDArray[Any]:
        """Returns a tensor as stored, with no copy. Quantised and sub-byte types come as rows of bytes."""
        stored = self._find(name)
        if kind := TYPE_NAMES.get(stored.dtype):
            home = np if hasattr(np, kind) else import_module("ml_dtypes")
            return np.frombuffer(self.raw(name), getattr(home, kind)).reshape(stored.shape)
        return np.frombuffer(self.raw(name), np.uint8).reshape(*stored.shape[:-1], -1 if stored.nbytes else 0)

    def load_optional(self, name: str) -> NDArray[Any] | None:
        """Loads a tensor as `load` does, or returns None if there is no such tensor."""
        return self.load(name) if self.exists(name) else None

    def load_float32(self, name: str) -> Floats:
        """Returns a tensor widened or dequantised to float32."""
        return self.to_float32(name, self.raw(name)).reshape(self.shape(name))

    def fuse_qkv(self, q: str, k: str, v: str) -> NDArray[Any] | None:
        """Joins the rows of three tensors in argument order, or returns None where the dtypes differ."""
        return self._fuse(q, k, v)

    def fuse_pair(self, first: str, second: str) -> NDArray[Any] | None:
        """Joins the rows of two tensors in argument order, or returns None where the dtypes differ."""
        return self._fuse(first, second)

    def chunks(self, name: str, step: int = CHUNK) -> Iterator[memoryview]:
        """Yields the raw bytes, `step` at a time. Pages are freed behind it, so memory stays flat."""
        raw = self.raw(name)
        for offset in range(0, len(raw), step):
            yield raw[offset : offset + step]
            self.release(name, offset, step)

    def has_same_bytes(self, name: str, other: "WeightSource") -> bool:
        """Says whether a tensor of the same size has the same bytes in another source."""
        pairs = zip(self.chunks(name), other.chunks(name), strict=True)
        # Every chunk is compared, since only reading to the end gives the pages back.
        return not sum(bytes(ours) != bytes(theirs) for ours, theirs in pairs)

    def release(self, name: str, offset: int, size: int) -> None:
        """Gives back the pages of a part that has been read. It can still be read again."""
        stored = self._find(name)
        if isinstance(stored.buffer, mmap.mmap):
            # The kernel maps the neighbours of a touched page too, so reach well to both sides.
            begin = (stored.start + offset) // _HUGE_PAGE * _HUGE_PAGE
            stored.buffer.madvise(mmap.MADV_DONTNEED, begin, size + 2 * _HUGE_PAGE)

    def float32_chunks(self, name: str, size: int = CHUNK) -> Iterator[Floats]:
        """Yields the values in flat chunks, whose lengths depend on the shape and never on the dtype."""
        stored = self._find(name)
        count = int(np.prod(stored.shape))
        for chunk in self.chunks(name, max(1, size // 4 * stored.nbytes // max(count, 1))):
            yield self.to_float32(name, chunk)

    def to_float32(self, name: str, raw: Bytes) -> Floats:
        """Decodes some of a tensor's bytes (whole values or blocks) to a flat array."""
        dtype = self.dtype(name)
        if dtype in ("F32", "F16"):
            return np.frombuffer(raw, TYPE_NAMES[dtype]).astype(np.float32, copy=False)
        if dtype == "BF16":
            return bfloat16.from_bits(np.frombuffer(raw, np.uint16))
        if is_quantised(dtype):
            from sinhala_assets.weights.gguf_file import dequantise

            values = dequantise(dtype, raw)
            if values is not None:
                return values
        remedy = "Save it as F32, F16, BF16 or a GGUF type that the gguf package decodes"
        raise self._error(name, f"is {dtype}, which does not load as float32", remedy)

    def _fuse(self, *names: str) -> NDArray[Any] | None:
        shapes = [self.shape(name) for name in names]
        for name, shape in zip(names, shapes, strict=True):
            if len(shape) != 2:
                raise self._error(name, f"has rank {len(shape)}, and only matrices fuse", "Load it alone")
            if shape[1] != shapes[0][1]:
                cause = f"has inner size {shape[1]}, but {names[0]} has {shapes[0][1]}"
                raise self._error(name, cause, "Load them apart")
        if len({self.dtype(name) for name in names}) > 1:
            return None
        return np.concatenate([self.load(name) for name in names])

    def _find(self, name: str) -> Stored:
        stored = self._tensors.get(self._prefix + name)
        if stored is None:
            cause = f"is missing (looked up as {printable(self._prefix + name)})"
            raise self._error(name, cause, "List the names with `sinhala-assets inspect`")
        return stored

    def _error(self, name: str, cause: str, remedy: str) -> UserError:
        return UserError(self.path, f"tensor {printable(name)} {cause}", remedy)
