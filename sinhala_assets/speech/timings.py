"""Writes when each sentence is said, as subtitles or JSON, for reading along."""

import html
import json
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.files import write_text

SUFFIXES = (".srt", ".vtt", ".json")
# SRT has no escapes, so what a player would take for a tag or a time is written with signs that look alike.
_PLAIN_IN_SRT = str.maketrans("<>{}", "‹›❴❵")


class Timing(NamedTuple):
    text: str
    start: float
    end: float


def _clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def write_timings(path: Path, timings: list[Timing]) -> None:
    """Writes the times in the format that the suffix names, which is one of SUFFIXES."""
    if path.suffix.lower() == ".json":
        rows = [Timing(text, round(start, 3), round(end, 3))._asdict() for text, start, end in timings]
        write_text(path, json.dumps(rows, indent=1, ensure_ascii=False) + "\n")
        return
    is_vtt = path.suffix.lower() == ".vtt"
    point = "." if is_vtt else ","
    cues = ["WEBVTT\n"] * is_vtt
    for number, (text, start, end) in enumerate(timings, 1):
        shown = html.escape(text, quote=False) if is_vtt else text.translate(_PLAIN_IN_SRT)
        cues.append(f"{number}\n{_clock(start, point)} --> {_clock(end, point)}\n{shown}\n")
    write_text(path, "\n".join(cues))
