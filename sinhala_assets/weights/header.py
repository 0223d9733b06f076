"""The safetensors (and q4nx) header, read at least as strictly as the safetensors library reads it.

`check` must start as fast as Python does, so this module imports next to nothing.
"""

import json
import os
import stat
from collections.abc import Callable

from sinhala_assets.errors import AGAIN, DamagedError, UserError, from_os_error, printable

# In the library's order; it writes tensors of the last type first.
DTYPE_BITS = {
    "BOOL": 8, "F4": 4, "F6_E2M3": 6, "F6_E3M2": 6, "U8": 8, "I8": 8, "F8_E5M2": 8, "F8_E4M3": 8,
    "F8_E8M0": 8, "F8_E4M3FNUZ": 8, "F8_E5M2FNUZ": 8, "I16": 16, "U16": 16, "F16": 16, "BF16": 16,
    "I32": 32, "U32": 32, "F32": 32, "C64": 64, "F64": 64, "I64": 64, "U64": 64,
}  # fmt: skip
MAX_HEADER_BYTES = 100_000_000
_PROBE_BYTES = 1 << 20
_U64 = 1 << 64
_RESAVE = "Get or save the model as safetensors"
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"PK\x05\x06"): ("a zip archive (a .pt file is one)", "Unzip it, or `pack` it to q4nx"),
    (b"GGUF",): ("a GGUF file", "Convert it first with `sinhala-assets pack`"),
    (b"lmgg", b"fmgg", b"tjgg"): ("a GGML file, the forerunner of GGUF", _RESAVE),
    (b"\x89HDF",): ("an HDF5 file, as Keras writes", _RESAVE),
    (b"\x93NUMPY",): ("a NumPy array", _RESAVE),
    (b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"): ("a compressed archive", "Unpack it first"),
    (b'{"', b"{\n", b"{\r"): ("JSON text", "Name the weight file itself"),
}

Shape = tuple[int, ...]
Layout = dict[str, tuple[str, Shape]]


class Header:
    """`layout` gives each tensor's dtype and shape, `ranges` its place after `data_start`."""

    def __init__(self, data_start: int) -> None:
        self.data_start = data_start
        self.layout: Layout = {}
        self.ranges: dict[str, tuple[int, int]] = {}


class _Malformed(Exception):
    pass


class _Unsupported(Exception):
    """Written so on purpose, by another tool or version. Its arguments are the cause and the remedy."""


class _Pairs(tuple[tuple[str, object], ...]):
    """A JSON object with its duplicate keys still in it."""


def nbytes(dtype: str, shape: Shape) -> int:
    """Returns the size of a tensor's data."""
    bits = 1
    for size in (*shape, DTYPE_BITS[dtype]):
        bits *= size
        if bits >= _U64:
            raise _Malformed("has a shape whose size overflows 64 bits")
    if bits % 8:
        raise _Malformed(f"holds {bits} bits, which is not a whole number of bytes")
    return bits // 8


def read_header(path: str | os.PathLike[str]) -> Header:
    """Reads and validates the header of a safetensors or q4nx file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UserError(path, "is a folder or a pipe, not a file", "Name the weight file itself")
        with open(path, "rb") as file:
            return parse_header(lambda at, count: os.pread(file.fileno(), count, at), status.st_size, path)
    except OSError as error:
        raise from_os_error(error, path) from None


def parse_header(read: Callable[[int, int], bytes], size: int, subject: object) -> Header:
    """Validates the header of a file of `size` bytes. `read(offset, count)` fetches a part of it."""
    length = int.from_bytes(read(0, 8), "little") if size >= 8 else 0
    if size < 8 or length > min(MAX_HEADER_BYTES, size - 8):
        raise _explain_start(subject, read(0, min(size, 256)) if size else b"", size, length)
    try:
        if length > _PROBE_BYTES:
            _probe(read(8, _PROBE_BYTES))
        header = _validate(_decode(read(8, length) if length else b""), 8 + length)
        spare = size - header.data_start - _covered_bytes(header)
    except _Unsupported as problem:
        raise UserError(subject, *problem.args) from None
    except _Malformed as problem:
        raise DamagedError(subject, f"malformed header: {problem}", AGAIN) from None
    if spare < 0:
        raise DamagedError(subject, f"is truncated: {-spare} bytes missing", AGAIN)
    if spare > 0:
        raise DamagedError(subject, f"has {spare} bytes after the last tensor", AGAIN)
    return header


def _explain_start(subject: object, start: bytes, size: int, length: int) -> UserError:
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        remedy = "Run `git lfs pull`, or download the file itself"
        return DamagedError(subject, "is a Git LFS pointer, not the weights", remedy)
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<!--")):
        remedy = "Download from the /resolve/ link, signed in if need be"
        return DamagedError(subject, "is an HTML page, not the weights", remedy)
    for marks, (what, remedy) in _OTHER_FORMATS.items():
        if start.startswith(marks):
            return UserError(subject, f"is {what}, not safetensors or q4nx", remedy)
    if size < 8:
        cause = f"is truncated or empty: {size} bytes, at least {8 - size} bytes missing"
        return DamagedError(subject, cause, AGAIN)
    if length > MAX_HEADER_BYTES:
        cause = f"is not safetensors or q4nx: header length {length} is over the limit of {MAX_HEADER_BYTES}"
        remedy = "Check that this is the weight file; ONNX and TensorFlow are not read"
        return UserError(subject, cause, remedy)
    cause = f"is truncated inside its header: at least {8 + length - size} bytes missing"
    return DamagedError(subject, cause, AGAIN)


def _probe(start: bytes) -> None:
    """Refuses a long header whose start is already wrong, before the rest is read."""
    try:
        if not start.lstrip().startswith(b"{") and start.strip():
            raise _Malformed("it is not a JSON object")
        json.loads(start.decode(errors="replace"))
    except RecursionError:
        raise _Malformed("its JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        if not error.msg.startswith("Unterminated") and error.pos < len(error.doc) - 16:
            raise _Malformed(f"invalid JSON ({error})") from None
    except ValueError:
        raise _Malformed("it holds a number with thousands of digits") from None


def _decode(raw: bytes) -> object:
    try:
        text = raw.decode()
        # The library reads -0 as a float.
        parse_int = (lambda digits: -1 if digits == "-0" else int(digits)) if "-0" in text else None
        return json.loads(text, object_pairs_hook=_Pairs, parse_int=parse_int)
    except UnicodeDecodeError as error:
        raise _Malformed(f"byte {8 + error.start} is not UTF-8") from None
    except RecursionError:
        raise _Malformed("its JSON is nested too deeply") from None
    except ValueError as error:
        raise _Malformed(f"invalid JSON ({printable(str(error), 100)})") from None


def _is_text(value: object) -> bool:
    # JSON escapes can spell a lone surrogate, which is no Unicode text.
    return type(value) is str and (value.isascii() or value.encode(errors="ignore").decode() == value)


def _validate(document: object, data_start: int) -> Header:
    if not isinstance(document, _Pairs):
        raise _Malformed("it is not a JSON object")
    header = Header(data_start)
    seen = set()
    for name, entry in document:
        try:
            if name in seen:
                raise _Malformed("appears twice (duplicate name)")
            if not _is_text(name):
                raise _Malformed("has a name that is not Unicode text")
            seen.add(name)
            if name != "__metadata__":
                header.layout[name], header.ranges[name] = _tensor(entry)
            elif entry is not None and not (
                isinstance(entry, _Pairs) and all(_is_text(key) and _is_text(text) for key, text in entry)
            ):
                raise _Malformed("must map strings to strings")
        except _Malformed as problem:
            raise _Malformed(f"{printable(name)} {problem}") from None
    return header


def _sizes(value: object, field: str) -> Shape:
    if type(value) is not list:
        raise _Malformed(f"has no list as its {field}")
    for size in value:
        if type(size) is not int or not 0 <= size < _U64:
            raise _Malformed(f"has an entry in its {field} that is not a non-negative 64-bit integer")
    return tuple(value)


def _tensor(entry: object) -> tuple[tuple[str, Shape], tuple[int, int]]:
    pairs = entry if isinstance(entry, _Pairs) else ()
    usual = {"dtype", "shape", "data_offsets"}
    fields = dict(pairs)
    if fields.keys() > usual:
        cause = f"has the tensor field {printable(min(fields.keys() - usual), 40)}, which is not the format's"
        raise _Unsupported(cause, "Load and save it with the safetensors library, which drops the field")
    if fields.keys() != usual or len(pairs) > 3:
        raise _Malformed("must have the fields dtype, shape and data_offsets, once each, and no others")
    dtype = fields["dtype"]
    if dtype == "Q4NX":
        cause = "is in an older q4nx layout, with the dtype Q4NX, which is not supported"
        remedy = "Use a file from today's FastFlowLM converter, whose tiles have the dtype I8"
        raise _Unsupported(cause, remedy)
    if type(dtype) is str and dtype not in DTYPE_BITS and dtype.isidentifier() and dtype.isupper():
        cause = f"has the unknown dtype {printable(dtype, 40)}, perhaps of a newer safetensors"
        raise _Unsupported(cause, "Use the model in F32, F16 or BF16")
    if type(dtype) is not str or dtype not in DTYPE_BITS:
        raise _Malformed(f"has the unknown dtype {printable(str(dtype), 40)}")
    shape = _sizes(fields["shape"], "shape")
    offsets = _sizes(fields["data_offsets"], "data_offsets")
    if len(offsets) != 2:
        raise _Malformed(f"has {len(offsets)} data_offsets, not 2")
    needed = nbytes(dtype, shape)
    if offsets[1] - offsets[0] != needed:
        raise _Malformed(f"spans {offsets[1] - offsets[0]} bytes, but {dtype} {[*shape[:8]]} needs {needed}")
    return (dtype, shape), (offsets[0], offsets[1])


def _covered_bytes(header: Header) -> int:
    reached = 0
    for (begin, end), name in sorted(zip(header.ranges.values(), header.ranges, strict=True)):
        if begin != reached:
            fault = "a gap" if begin > reached else "an overlap"
            raise _Malformed(f"{printable(name)} starts at {begin}, not {reached}: {fault}")
        reached = end
    return reached
