"""Streams tensors into safetensors or `.pt`. The same tensors always give the same bytes."""

import json
import math
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sinhala_assets.files import Bytes, Progress, atomic_output
from sinhala_assets.weights.header import DTYPE_BITS, Layout, Shape, nbytes
from sinhala_assets.weights.layout import data_bytes

# Given a tensor's name, yields its bytes in order.
Produce = Callable[[str], Iterable[Bytes]]

# The metadata of a safetensors file that torch is to load.
FOR_TORCH = {"format": "pt"}
_STORAGES = {"F32": "FloatStorage", "I64": "LongStorage", "BOOL": "BoolStorage"}
_ALIGNMENT = 64


def _counted(name: str, layout: Layout, produce: Produce, progress: Progress) -> Iterator[Bytes]:
    left = nbytes(*layout[name])
    for chunk in produce(name):
        size = memoryview(chunk).nbytes
        left -= size
        progress.advance(size)
        yield chunk
    if left:
        raise RuntimeError(f"the bytes produced for {name} are {left} short of its shape")


def write_safetensors(
    path: Path, layout: Layout, produce: Produce, metadata: dict[str, str] | None = None
) -> str:
    """Writes what the safetensors library would, byte for byte, and returns the sha256."""
    rank = {dtype: -place for place, dtype in enumerate(DTYPE_BITS)}
    names = sorted(layout, key=lambda name: (rank[layout[name][0]], name))
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    offset = 0
    for name in names:
        end = offset + nbytes(*layout[name])
        header[name] = {"dtype": layout[name][0], "shape": layout[name][1], "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    progress = Progress(f"Writing {path.name}", offset)
    with atomic_output(path) as output:
        output.write(struct.pack("<Q", len(text)) + text)
        for name in names:
            for chunk in _counted(name, layout, produce, progress):
                output.write(chunk)
    return output.sha256


def write_pt(path: Path, layout: Layout, produce: Produce, under: str) -> str:
    """Writes `{under: state_dict}` for `torch.load(weights_only=True)`, and returns the sha256.

    `torch.save` needs torch imported and every tensor in memory, and puts a random id in the file.
    """
    progress = Progress(f"Writing {path.name}", data_bytes(layout))
    with atomic_output(path) as output, zipfile.ZipFile(output, "w") as archive:

        def add(name: str, chunks: Iterable[Bytes]) -> None:
            record = zipfile.ZipInfo(f"archive/{name}")
            # Aligned data can be mapped. Before it lie the local header, the name, this padding
            # field's own four bytes and a zip64 field.
            padding = -(output.size + 30 + len(record.filename) + 4 + 20) % _ALIGNMENT
            record.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with archive.open(record, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)

        add("data.pkl", [_state_pickle(layout, under)])
        add("byteorder", [b"little"])
        for key, name in enumerate(layout):
            add(f"data/{key}", _counted(name, layout, produce, progress))
        add("version", [b"3\n"])
    return output.sha256


def _state_pickle(layout: Layout, under: str) -> bytes:
    """Spelled in opcodes, because pickle refuses to name torch's classes without importing torch."""

    def plain(value: str | int | Shape) -> bytes:
        # Less the protocol mark and STOP. Memo slots may repeat, as nothing reads them.
        return pickle.dumps(value, 2)[2:-1]

    def named(module: str, name: str) -> bytes:
        return pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def group(*parts: bytes) -> bytes:
        return pickle.MARK + b"".join(parts) + pickle.TUPLE

    no_hooks = named("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE
    parts = [pickle.PROTO, b"\x02", pickle.EMPTY_DICT, plain(under), pickle.EMPTY_DICT]
    for key, (name, (dtype, shape)) in enumerate(layout.items()):
        kind = named("torch", _STORAGES[dtype])
        count = plain(math.prod(shape))
        storage = group(plain("storage"), kind, plain(str(key)), plain("cpu"), count) + pickle.BINPERSID
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        arguments = group(storage, plain(0), plain(shape), plain(strides), plain(False), no_hooks)
        parts += [plain(name), named("torch._utils", "_rebuild_tensor_v2"), arguments]
        parts += [pickle.REDUCE, pickle.SETITEM]
    return b"".join([*parts, pickle.SETITEM, pickle.STOP])
