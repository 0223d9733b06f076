"""Opens a file by its content, or a folder by its usual file names."""

import json
import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from sinhala_assets.errors import UserError, from_os_error, printable, some
from sinhala_assets.weights.header import MAX_HEADER_BYTES, read_header
from sinhala_assets.weights.source import Stored, WeightSource, map_file

WEIGHT_SUFFIXES = (".safetensors", ".gguf", ".pt", ".q4nx")
INDEX_SUFFIX = ".index.json"
_USUAL_NAMES = ("model.safetensors", "diffusion_pytorch_model.safetensors")
_WHOLE = "Download the whole model again"


def open_weights(path: str | os.PathLike[str], prefix: str = "") -> WeightSource:
    """Opens safetensors (one file, an index or a folder), q4nx, GGUF or `.pt`.

    `prefix` is put before look-ups and taken off in listings, except in GGUF, whose names are canonical.
    """
    try:
        file = main_file(Path(path))
        if file.name.endswith(INDEX_SUFFIX):
            return _open_shards(file, prefix)
        start = b""
        if file.is_file():
            with file.open("rb") as stream:
                start = stream.read(9)
        if start.startswith(b"GGUF"):
            from sinhala_assets.weights.gguf_file import read_gguf

            return WeightSource([file], "gguf", read_gguf(file))
        if start.startswith(b"\x80\x02\x8a\x0a"):
            cause = "is a .pt in the format of torch before 1.6, which cannot be read safely"
            raise UserError(file, cause, "If you trust it, load it in torch and save it again")
        if start.startswith(b"PK\x03\x04"):
            from sinhala_assets.weights.torch_file import read_pt

            return WeightSource([file], "pt", read_pt(file), prefix)
        format = "q4nx" if file.suffix == ".q4nx" else "safetensors"
        return WeightSource([file], format, _read_safetensors(file), prefix)
    except OSError as error:
        raise from_os_error(error) from None


def main_file(path: Path) -> Path:
    """The file itself, or the one that stands for a folder."""
    if not path.is_dir():
        return path
    names = [entry.name for entry in path.iterdir() if not entry.is_dir() and not entry.name.startswith(".")]
    return path / choose_weights(names, lambda name: shard_names(path / name), path)


def choose_weights(names: list[str], shards_of: Callable[[str], list[str]], subject: object) -> str:
    """Picks the weight file or index among the names of a folder or a repository."""
    for single in _USUAL_NAMES:
        index = single + INDEX_SUFFIX
        if single in names and index in names and shards_of(index) != [single]:
            cause = f"holds both {single} and the shards of {index}, so one would hide the other"
            raise UserError(subject, cause, "Remove the stray one, or name the file that you mean")
        if single in names or index in names:
            return single if single in names else index
    others = sorted(name for name in names if name.endswith(WEIGHT_SUFFIXES))
    # One shard of many must never pass for the model.
    if len(others) == 1 and "-of-" not in others[0]:
        return others[0]
    cause = "has no model.safetensors and no index of shards" + (f", only {some(others)}" if others else "")
    raise UserError(subject, cause, "Name the weight file itself, or restore the index")


def shard_names(index: Path) -> list[str]:
    return sorted(set(_read_index(index).values()))


def parse_index(raw: bytes, subject: object) -> dict[str, str]:
    """Maps each tensor to its shard."""
    try:
        shard_of = json.loads(raw)["weight_map"]
        shards = {shard: PurePosixPath(shard.replace("\\", "/")) for shard in set(shard_of.values())}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UserError(subject, "is not JSON with a weight_map of tensors to file names", _WHOLE) from None
    for shard, path in shards.items():
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in shard:
            cause = f"names the shard {printable(shard)}, which lies outside its folder"
            raise UserError(subject, cause, "Use a model whose shards lie beside its index")
    return dict(shard_of)


def _read_index(index: Path) -> dict[str, str]:
    if index.stat().st_size > MAX_HEADER_BYTES:
        raise UserError(index, f"is over the limit of {MAX_HEADER_BYTES} bytes for an index", _WHOLE)
    return parse_index(index.read_bytes(), index)


def _read_safetensors(path: Path) -> dict[str, Stored]:
    header, buffer = read_header(path), map_file(path)
    return {
        name: Stored(*header.layout[name], buffer, header.data_start + begin, end - begin)
        for name, (begin, end) in header.ranges.items()
    }


def _open_shards(index: Path, prefix: str) -> WeightSource:
    shard_of = _read_index(index)
    shards = sorted(set(shard_of.values()))
    tensors: dict[str, Stored] = {}
    found_in: dict[str, str] = {}
    for shard in shards:
        if not (index.parent / shard).exists():
            raise UserError(index, f"lists the shard {printable(shard)}, which is missing", _WHOLE)
        for name, stored in _read_safetensors(index.parent / shard).items():
            if found_in.setdefault(name, shard) != shard:
                cause = f"tensor {printable(name)} is in two shards, {found_in[name]} and {shard}"
                raise UserError(index, cause, _WHOLE)
            tensors[name] = stored
    for name, shard in shard_of.items():
        if found_in.get(name) != shard:
            raise UserError(index, f"lists tensor {printable(name)} in {shard}, which lacks it", _WHOLE)
    return WeightSource([index, *(index.parent / shard for shard in shards)], "safetensors", tensors, prefix)
