"""GGUF, through the gguf package, with the checks that its reader leaves out."""

from bisect import bisect_right
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from sinhala_assets.errors import AGAIN, DamagedError, UserError, printable
from sinhala_assets.files import Bytes
from sinhala_assets.weights.header import Shape
from sinhala_assets.weights.source import Floats, Stored, map_file

MAX_ARRAY_ITEMS = 2_000_000
_OTHER_FORM = "Use the model as safetensors, or as a GGUF of F16 or Q8_0"
_KNOWN_TYPES = {kind.value for kind in gguf.GGMLQuantizationType}


class _CheckedReader(gguf.GGUFReader):
    def __init__(self, path: Path) -> None:
        self._path = path
        super().__init__(path)

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        # The stock reader gets empty slices past the end of a file, and can loop on them for ever.
        missing = int(offset) + np.dtype(dtype).itemsize * int(count) - len(self.data)
        if missing > 0:
            cause = f"is a truncated GGUF file: at least {missing} bytes missing"
            raise DamagedError(self._path, cause, AGAIN)
        return super()._get(offset, dtype, count, override_order)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        is_array = int(raw_type) == gguf.GGUFValueType.ARRAY
        if is_array and self._get(orig_offs + 4, np.uint64)[0] > MAX_ARRAY_ITEMS:
            cause = f"has a metadata array over the limit of {MAX_ARRAY_ITEMS} items"
            raise UserError(self._path, cause, "Use the model as safetensors")
        return super()._get_field_parts(orig_offs, raw_type)

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        """A tensor of a type that the gguf package does not know yet is taken to reach to the next one."""
        # Types are numbered from 0, so a huge number is damage, which the stock reader reports.
        unknown = [one for one in fields if _type_of(one) not in _KNOWN_TYPES and _type_of(one) < 1024]
        starts = sorted({int(start_offs) + int(field.parts[5][0]) for field in fields} | {len(self.data)})
        self.newer: dict[str, tuple[str, Shape, int, int]] = {}
        for field in unknown:
            if _type_of(field) < max(_KNOWN_TYPES):
                name = printable(field.name)
                cause = f"tensor {name} has type {_type_of(field)}, one that GGUF has retired"
                raise UserError(self._path, cause, _OTHER_FORM)
            start = int(start_offs) + int(field.parts[5][0])
            self._get(start, np.uint8)
            shape = tuple(map(int, field.parts[3][::-1]))
            size = starts[bisect_right(starts, start)] - start
            self.newer[field.name] = f"TYPE_{_type_of(field)}", shape, start, size
        super()._build_tensors(start_offs, [field for field in fields if field.name not in self.newer])


def _type_of(tensor: gguf.ReaderField) -> int:
    return int(tensor.parts[4][0])


def read_gguf(parts: list[Path]) -> dict[str, Stored]:
    """Reads a model's tensors from all of its parts, which must be in order."""
    tensors: dict[str, Stored] = {}
    counts = []
    for number, path in enumerate(parts):
        reader = _read(path)
        buffer = map_file(path)
        split = {key: field.contents() for key, field in reader.fields.items() if key.startswith("split.")}
        place = split.get("split.no", 0)
        of = split.get("split.count") or 1
        if (place, of) != (number, len(parts)):
            cause = f"holds part {place + 1 if isinstance(place, int) else place} of {of}, whatever its name"
            remedy = "Give the parts their own names, such as model-00001-of-00002.gguf, in one folder"
            raise UserError(path, cause, remedy)
        counts.append(len(reader.tensors) + len(reader.newer))
        for name, (dtype, shape, start, size) in reader.newer.items():
            tensors[name] = Stored(dtype, shape, buffer, start, size)
        for t in reader.tensors:
            shape = tuple(map(int, t.shape[::-1]))
            tensors[t.name] = Stored(t.tensor_type.name, shape, buffer, t.data_offset, t.n_bytes)
    if len(parts) > 1 and not len(tensors) == sum(counts) == split.get("split.tensors.count", len(tensors)):
        cause = f"has parts of different models: their {sum(counts)} tensors overlap or are not all"
        raise DamagedError(parts[0], cause, "Get all the parts from one source")
    return tensors


def _read(path: Path) -> _CheckedReader:
    with path.open("rb") as file:
        version = int.from_bytes(file.read(8)[4:], "little")
    if version and version % 65536 == 0:
        raise UserError(path, "is a big-endian GGUF file", "Convert it with gguf-convert-endian")
    if version == 1 or 3 < version < 256:
        age = "older" if version == 1 else "newer"
        raise UserError(path, f"is GGUF version {version}, {age} than the 2 and 3 that are read", _OTHER_FORM)
    try:
        with np.errstate(over="raise"):
            return _CheckedReader(path)
    except (ValueError, LookupError, ArithmeticError, RecursionError) as error:
        raise DamagedError(path, f"is a malformed GGUF file ({printable(str(error), 100)})", AGAIN) from None


def dequantise(dtype: str, raw: Bytes) -> Floats | None:
    """Decodes blocks to float32, or returns None where the gguf package has no decoder for the type."""
    if dtype not in gguf.GGMLQuantizationType.__members__:
        return None
    kind = gguf.GGMLQuantizationType[dtype]
    blocks = np.frombuffer(raw, np.uint8).reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])
    try:
        return gguf.dequantize(blocks, kind).reshape(-1) if blocks.size else np.empty(0, np.float32)
    except NotImplementedError:
        return None
