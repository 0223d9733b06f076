"""Opens a file by its content, or a folder by its usual file names."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from sinhala_assets.errors import DamagedError, UserError, first_few, from_os_error, printable
from sinhala_assets.weights.header import MAX_HEADER_BYTES, read_header
from sinhala_assets.weights.source import Stored, WeightSource, map_file

WEIGHT_SUFFIXES = (".safetensors", ".gguf", ".pt", ".q4nx")
_UNREAD_SUFFIXES = (".bin", ".pth", ".ckpt", ".onnx")
INDEX_SUFFIX = ".index.json"
_USUAL_NAMES = ("model.safetensors", "diffusion_pytorch_model.safetensors")
_WHOLE = "Download the whole model again"
_part = re.compile(r"(?P<stem>.+)-(?P<number>\d{1,9})-of-(?P<count>0*\d{1,5})(?P<suffix>\.\w+)").fullmatch
_part_number = re.compile(r"-\d+(?=-of-\d+\.)")


def open_weights(path: str | os.PathLike[str], prefix: str = "") -> WeightSource:
    """Opens safetensors, q4nx, GGUF or `.pt`: a file, an index, a folder, or any part of a split model.

    `prefix` is put before look-ups and taken off in listings, except in GGUF, whose names are canonical.
    """
    try:
        file, *others = files = local_files(Path(path))
        if file.name.endswith(INDEX_SUFFIX):
            return WeightSource(files, "safetensors", _read_shards(file, others, _read_index(file)), prefix)
        start = b""
        if file.is_file():
            with file.open("rb") as stream:
                start = stream.read(9)
        if start.startswith(b"GGUF"):
            from sinhala_assets.weights.gguf_file import read_gguf

            return WeightSource(files, "gguf", read_gguf(files))
        if start.startswith(b"\x80\x02\x8a\x0a"):
            cause = "is a .pt in the format of torch before 1.6, which cannot be read safely"
            raise UserError(file, cause, "If you trust it, load it in torch and save it again")
        if start.startswith(b"PK\x03\x04"):
            from sinhala_assets.weights.torch_file import read_pt

            if others:
                raise UserError(file, "is one shard of a .pt model", "Get or save the model as safetensors")
            return WeightSource(files, "pt", read_pt(file), prefix)
        format = "q4nx" if file.suffix == ".q4nx" else "safetensors"
        return WeightSource(files, format, _read_shards(file, files, {}), prefix)
    except OSError as error:
        raise from_os_error(error) from None


def local_files(path: Path) -> list[Path]:
    """Lists all files of the model that a path names, its main file first."""
    folder, named = (path, "") if path.is_dir() else (path.parent, path.name)
    if named and not (path.is_file() and (_part(named) or named.endswith(INDEX_SUFFIX))):
        return [path]
    listed = [entry.name for entry in folder.iterdir() if not entry.is_dir()]
    names = model_files(named, listed, lambda index: shard_names(folder / index), path)
    if absent := [name for name in names if not (folder / name).exists()]:
        cause = f"lists the shard {printable(absent[0])}, which is missing"
        raise DamagedError(folder / names[0], cause, _WHOLE)
    return [folder / name for name in names]


def model_files(
    named: str, listed: list[str], shards_of: Callable[[str], list[str]], subject: object
) -> list[str]:
    """Picks a model's files from the names in a folder or a repository: the `named` one's, or the usual."""
    main = named or _choose([name for name in listed if not name.startswith(".")], shards_of, subject)
    if part := _part(main):
        index = part["stem"] + part["suffix"] + INDEX_SUFFIX
        if index in listed and PurePosixPath(main).name in shards_of(index):
            main = index
        else:
            names = [
                f"{part['stem']}-{n:0{len(part['number'])}}-of-{part['count']}{part['suffix']}"
                for n in range(int(part["count"]) + 1)
            ]
            # Most count from 1, and some from 0.
            parts = names if names[0] in listed else names[1:]
            if absent := [name for name in parts if name not in listed]:
                cause = f"is a model in {len(parts)} parts, and {first_few(absent)} is missing"
                raise DamagedError(subject, cause, "Put all its parts in one folder")
            return parts
    if not main.endswith(INDEX_SUFFIX):
        return [main]
    return [main, *(str(PurePosixPath(main).parent / shard) for shard in shards_of(main))]


def _choose(names: list[str], shards_of: Callable[[str], list[str]], subject: object) -> str:
    for single in _USUAL_NAMES:
        index = single + INDEX_SUFFIX
        if single in names and index in names and shards_of(index) != [single]:
            cause = f"holds both {single} and the shards of {index}, so one would hide the other"
            raise UserError(subject, cause, "Remove the stray one, or name the file that you mean")
        if single in names or index in names:
            return single if single in names else index
    # All the parts of a model count as one.
    models = {_part_number.sub("", name): name for name in sorted(names) if name.endswith(WEIGHT_SUFFIXES)}
    if len(models) == 1:
        return models.popitem()[1]
    others = [*models.values(), *(name for name in names if name.endswith(_UNREAD_SUFFIXES))]
    only = f", only {first_few(others)}" if others else ""
    cause = f"has no model.safetensors and no index of shards{only}"
    raise UserError(subject, cause, "Name the weight file itself")


def shard_names(index: Path) -> list[str]:
    """Lists the files that an index of shards names."""
    return sorted(set(_read_index(index).values()))


def parse_index(raw: bytes, subject: object) -> dict[str, str]:
    """Maps each tensor to its shard."""
    try:
        shard_of = json.loads(raw)["weight_map"]
        shards = {shard: PurePosixPath(shard.replace("\\", "/")) for shard in set(shard_of.values())}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = "is not JSON with a weight_map of tensors to file names"
        raise DamagedError(subject, cause, _WHOLE) from None
    for shard, path in shards.items():
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in shard:
            cause = f"names the shard {printable(shard)}, which lies outside its folder"
            raise UserError(subject, cause, "Use a model whose shards lie beside its index")
    return dict(shard_of)


def _read_index(index: Path) -> dict[str, str]:
    if index.stat().st_size > MAX_HEADER_BYTES:
        cause = f"is over the limit of {MAX_HEADER_BYTES} bytes for an index"
        raise UserError(index, cause, "Check that this is the index")
    return parse_index(index.read_bytes(), index)


def _read_shards(main: Path, shards: list[Path], shard_of: dict[str, str]) -> dict[str, Stored]:
    tensors: dict[str, Stored] = {}
    found_in: dict[str, Path] = {}
    for shard in shards:
        header = read_header(shard)
        buffer = map_file(shard)
        for name, (begin, end) in header.ranges.items():
            if found_in.setdefault(name, shard) != shard:
                cause = f"tensor {printable(name)} is in two shards, {found_in[name].name} and {shard.name}"
                raise DamagedError(main, cause, _WHOLE)
            tensors[name] = Stored(*header.layout[name], buffer, header.data_start + begin, end - begin)
    paths = {shard_name: main.parent / shard_name for shard_name in set(shard_of.values())}
    for name, shard_name in shard_of.items():
        if found_in.get(name) != paths[shard_name]:
            cause = f"lists tensor {printable(name)} in {shard_name}, which lacks it"
            raise DamagedError(main, cause, _WHOLE)
    return tensors
