"""A Kaldi folder: `text` with wav.scp, and perhaps utt2spk and segments."""

import re
from collections.abc import Iterator
from pathlib import Path

from sinhala_assets.audio.io import AUDIO_SUFFIXES
from sinhala_assets.errors import UserError, printable
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.transcripts.layouts.table import Cells, Table, fixed_table

COMPANIONS = ("wav.scp", "utt2spk", "segments")


def is_kaldi_text(path: Path) -> bool:
    """Says whether a file is the `text` of a Kaldi folder."""
    return path.name == "text" and path.with_name("wav.scp").is_file()


def is_kaldi_split(path: Path) -> bool:
    """Says whether a file is in splitN/1 to splitN/N, where Kaldi copies a folder's rows for its jobs."""
    split = path.parent.parent
    return bool(re.fullmatch(r"split\d+(utt)?", split.name)) and is_kaldi_text(split.parent / "text")


def _pairs(path: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in read_lines(path):
        key, *rest = line.split(maxsplit=1) or [""]
        yield number, key, "".join(rest).strip()


def _by_key(path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, key, value in _pairs(path) if path.is_file() else ():
        if not key.startswith("#") and values.setdefault(key, value) != value:
            raise UserError(path, f"line {number} lists {printable(key)} a second time", "Keep one")
    return values


def _file_of(entry: str) -> str:
    """An entry may be a command, as in `sox a.flac -t wav - |`. It is never run: its file is read."""
    if not entry.endswith("|"):
        return entry
    words = (word.strip("\"'") for word in re.findall(r"\"[^\"]*\"|'[^']*'|[^\s|]+", entry))
    return next((word for word in words if word.lower().endswith(AUDIO_SUFFIXES)), entry)


def read_kaldi(path: Path) -> Table:
    """Joins `text` with the files beside it."""
    recordings, speakers, segments = (_by_key(path.with_name(name)) for name in COMPANIONS)

    def rows() -> Iterator[Cells]:
        for number, key, text in _pairs(path):
            if key.startswith("#"):
                continue
            recording, start, end = [*segments.get(key, key).split(), "", "", ""][:3]
            clip = _file_of(recordings.get(recording, recording))
            # An end of -1 is the recording's own.
            yield number, [key, text, clip, speakers.get(key, ""), start, "" if end.startswith("-") else end]

    return fixed_table("Kaldi folder", rows)
