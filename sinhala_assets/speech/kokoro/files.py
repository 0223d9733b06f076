"""Finds and verifies the ready voice's two files, on the Hub or in a folder: the model and a style."""

import re
from os import PathLike
from pathlib import Path

import numpy as np

from sinhala_assets.errors import CircumstanceError, UserError, printable
from sinhala_assets.files import sha256_file
from sinhala_assets.names import READY_VOICE
from sinhala_assets.records import MANIFEST
from sinhala_assets.weights.source import Floats

REPO = READY_VOICE.removeprefix("hf://")
REVISION = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
MODEL = "onnx/model.onnx"
MODEL_SHA256 = "8fbea51ea711f2af382e88c833d9e288c6dc82ce5e98421ea61c058ce21a34cb"
# A style has a row for each number of symbols that the model takes.
_STYLE_SHAPE = 510, 256


def is_kokoro(place: str | PathLike[str]) -> bool:
    """Says whether a folder or a Hub address is meant as the ready voice."""
    if str(place).startswith("hf://"):
        return str(place).partition("@")[0].rstrip("/").lower() == READY_VOICE.lower()
    folder = Path(place)
    return any((folder / name).is_dir() for name in ("onnx", "voices")) and not (folder / MANIFEST).exists()


def find_style(place: str, speaker: str) -> Path:
    """Returns a speaker's style file, downloaded if need be, once it is found to be one."""
    if not re.fullmatch(r"[\w-]{1,60}", speaker):
        raise UserError("`speaker`", f"is {printable(speaker, 60)}", "Give the name of a file in voices/")
    path = _find(place, f"voices/{speaker}.bin")
    read_style(path)
    return path


def find_model(place: str) -> Path:
    """Returns the verified model, downloaded if need be."""
    return _find(place, MODEL, MODEL_SHA256)


def read_style(path: Path) -> Floats:
    """Reads a style as [number of symbols, value]."""
    rows, width = _STYLE_SHAPE
    values = np.fromfile(path, "<f4", rows * width)
    if len(values) < rows * width or not np.isfinite(values).all() or not values.any():
        cause = f"is not a style of {rows} rows of {width} numbers"
        raise UserError(path, cause, f"Download it again from https://huggingface.co/{REPO}")
    return values.reshape(_STYLE_SHAPE)


def _find(place: str, name: str, sha256: str = "") -> Path:
    source = f"https://huggingface.co/{REPO}"
    if not place.startswith("hf://"):
        path = Path(place, name)
        if not path.is_file():
            raise UserError(path, "is not there", f"Check `speaker`, or download {name} from {source}")
        if sha256 and sha256_file(path) != sha256:
            raise UserError(path, "is damaged, or is another model", f"Download {name} again from {source}")
        return path
    from sinhala_assets.hub.voice import fetch_file

    try:
        return fetch_file(REPO, place.partition("@")[2].rstrip("/") or REVISION, name, sha256)
    except CircumstanceError as error:
        wanted = f"{MODEL} and a style file in voices/" if name == MODEL else f"{name} and {MODEL}"
        remedy = f"Try again online, or put {wanted} from {source} in a folder, and give that as `voice`"
        # A full disk keeps its own remedy.
        if not error.subject.startswith("hf://"):
            raise
        raise CircumstanceError(error.subject, error.cause, remedy) from None
