"""Reads a `.pt` with torch's own `weights_only` loader, which runs no code from the file."""

import pickle
import warnings
import zipfile
import zlib
from pathlib import Path

import torch

from sinhala_assets.errors import DamagedError, UserError, first_few, printable
from sinhala_assets.weights.source import TYPE_NAMES, Stored, map_file

_NESTED_UNDER = ("ema_model_state_dict", "model_state_dict", "state_dict")
DTYPE_NAMES = {getattr(torch, kind): name for name, kind in TYPE_NAMES.items()}


def read_pt(path: Path) -> dict[str, Stored]:
    """Returns a .pt's tensors, mapped in place where that is possible."""
    return locate(path) or {
        name: Stored(DTYPE_NAMES[t.dtype], tuple(t.shape), _to_bytes(t), 0, t.nbytes)
        for name, t in _load(path, "cpu").items()
    }


def _is_plain(path: Path) -> bool:
    """Whether the tensors lie uncompressed and little-endian. Refuses a zip that is no checkpoint."""
    try:
        with zipfile.ZipFile(path) as archive:
            records = {record.filename.partition("/")[2]: record for record in archive.infolist()}
            if any(record.flag_bits & 0x41 for record in archive.infolist()):
                remedy = "Unpack it with its password; if it has none, it is damaged, so get another copy"
                raise UserError(path, "is marked as an encrypted zip", remedy)
            if "constants.pkl" in records:
                raise UserError(path, "is a TorchScript program, not a checkpoint", "Save its state_dict()")
            if "data.pkl" not in records:
                cause = f"is a zip of something else than a .pt ({first_few(archive.namelist(), 3)})"
                raise UserError(path, cause, "Unzip it, and name the weight file inside")
            little = "byteorder" not in records or archive.read(records["byteorder"]) == b"little"
            return little and not any(record.compress_type for record in archive.infolist())
    except (zipfile.BadZipFile, zlib.error, ValueError, NotImplementedError, EOFError, OSError):
        return False


def _to_bytes(tensor: torch.Tensor) -> bytes:
    return bytes(tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy())


def locate(path: Path) -> dict[str, Stored] | None:
    """Finds the tensors in the file without reading them, where they lie there as plain rows."""
    if not _is_plain(path):
        return None
    buffer = map_file(path)
    tensors = {}
    for name, tensor in _load(path, "meta").items():
        # torch notes where each storage lies when it loads to the meta device.
        offset = getattr(tensor.untyped_storage(), "_checkpoint_offset", None)
        if offset is None or not tensor.is_contiguous():
            return None
        start = offset + tensor.storage_offset() * tensor.element_size()
        if start + tensor.nbytes > len(buffer):
            return None
        tensors[name] = Stored(DTYPE_NAMES[tensor.dtype], tuple(tensor.shape), buffer, start, tensor.nbytes)
    return tensors


def _load(path: Path, device: str) -> dict[str, torch.Tensor]:
    remedy = "Save a plain state dict with torch.save, or use safetensors"
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            state = torch.load(file, map_location=device, weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(path, "holds objects other than tensors, which could run code", remedy) from None
    except Exception as error:  # torch raises a dozen kinds for a damaged file
        cause = f"is a truncated or damaged .pt ({printable(str(error), 80)})"
        raise DamagedError(path, cause, "Download or save the checkpoint again") from None
    if not isinstance(state, dict):
        raise UserError(path, f"holds a {type(state).__name__}, not a state dict", remedy)
    state = next((state[key] for key in _NESTED_UNDER if isinstance(state.get(key), dict)), state)
    for name, value in state.items():
        dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not (isinstance(name, str) and dense and value.dtype in DTYPE_NAMES):
            raise UserError(path, f"entry {printable(str(name))} is not a plain tensor", remedy)
    return dict(state)
