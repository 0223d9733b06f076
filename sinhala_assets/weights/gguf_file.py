"""GGUF, through the gguf package, with the bounds checks that its reader leaves out."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import Bytes
from sinhala_assets.weights.source import Floats, Stored, map_file

_AGAIN = "Download or convert the file again"
MAX_ARRAY_ITEMS = 2_000_000


class _BoundedReader(gguf.GGUFReader):
    """The stock reader gets empty slices past the end of a file, and can loop on them for ever."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        missing = int(offset) + np.dtype(dtype).itemsize * int(count) - len(self.data)
        if missing > 0:
            raise EOFError(missing)
        return super()._get(offset, dtype, count, override_order)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        is_array = int(raw_type) == gguf.GGUFValueType.ARRAY
        if is_array and self._get(orig_offs + 4, np.uint64)[0] > MAX_ARRAY_ITEMS:
            raise ValueError(f"a metadata array is over the limit of {MAX_ARRAY_ITEMS} items")
        return super()._get_field_parts(orig_offs, raw_type)


def read_gguf(path: Path) -> dict[str, Stored]:
    try:
        with np.errstate(over="raise"):
            reader = _BoundedReader(path)
    except EOFError as error:
        raise UserError(path, f"is a truncated GGUF file: at least {error} bytes missing", _AGAIN) from None
    except (ValueError, LookupError, ArithmeticError, RecursionError) as error:
        raise UserError(path, f"is a malformed GGUF file ({printable(str(error), 100)})", _AGAIN) from None
    if reader.byte_order != "I":
        raise UserError(path, "is a big-endian GGUF file", "Convert it with gguf-convert-endian")
    buffer = map_file(path)
    return {
        t.name: Stored(t.tensor_type.name, tuple(map(int, t.shape[::-1])), buffer, t.data_offset, t.n_bytes)
        for t in reader.tensors
    }


def dequantise(dtype: str, raw: Bytes) -> Floats | None:
    """None where the gguf package has no decoder for the type."""
    kind = gguf.GGMLQuantizationType[dtype]
    blocks = np.frombuffer(raw, np.uint8).reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])
    try:
        return gguf.dequantize(blocks, kind).reshape(-1) if blocks.size else np.empty(0, np.float32)
    except NotImplementedError:
        return None
