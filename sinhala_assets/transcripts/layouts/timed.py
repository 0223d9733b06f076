"""Texts with their times in a long recording: SRT, WebVTT and Audacity's labels."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from sinhala_assets.errors import UserError, printable
from sinhala_assets.text.decoding import decode_lines, read_lines
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts.table import Cells, Table, fixed_table

SRT = "SRT"
WEBVTT = "WebVTT"
_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,](\d{1,6}))?"
cue_times = re.compile(rf"\s*+{_TIME} *+--> *+{_TIME}(?!\S)").match
# Audacity writes tabs and six decimals. A spreadsheet may have saved it again, with neither.
_LABEL = r"""
    "?(?P<start>{time})"? (?P<gap>[\t;,]) "?(?P<end>{time})"?
    (?: (?P=gap) (?: "(?P<quoted>(?:[^"\t]|"")*+)" | (?P<plain>(?:(?!(?P=gap)).)*+) ) (?P=gap)* )?
"""
is_surely_a_label = re.compile(_LABEL.format(time=r"\d{1,9}[.,]\d{1,9}"), re.VERBOSE).fullmatch
_label_cells = re.compile(_LABEL.format(time=r"\d{1,9}(?:[.,]\d{1,9})??"), re.VERBOSE).fullmatch
_voice = re.compile(r"<v(?:\.[\w.]{1,50})? ([^<>]{1,100})>").search
_markup = re.compile(r"</?[A-Za-z\d][^<>]{0,200}>|\{\\[^{}]{0,200}\}").sub
_INSTANT_SECONDS = 0.1
_is_no_cue = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b").match


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> str:
    return f"{int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)}.{fraction or 0}"


def _cues(path: Path) -> Iterator[tuple[int, re.Match[str], list[str]]]:
    """Each cue's line, its times, and the lines from there to the next cue's times."""
    cue: tuple[int, re.Match[str], list[str]] | None = None
    with path.open("rb") as stream:
        for number, line in decode_lines(stream, path):
            if times := cue_times(line):
                if cue:
                    _remove_next_name(cue[2])
                    yield cue
                cue = number, times, []
            elif "-->" in line and line.lstrip()[0].isdigit():
                cause = f"line {number} has times that cannot be read: {printable(line.strip(), 60)}"
                raise UserError(path, cause, "Write them as 00:01:02,500 --> 00:01:04,000")
            elif cue:
                cue[2].append(line.strip().lstrip("\ufeff"))
    if cue:
        yield cue


def _remove_next_name(lines: list[str]) -> None:
    """The line above a cue's times is its number or name. Some files have a blank line after every line."""
    at = max((at for at, line in enumerate(lines) if line), default=None)
    if at is not None:
        stands_apart = at > 0 and not lines[at - 1]
        is_just_above = at == len(lines) - 1 and (stands_apart or lines[at].isdecimal())
        if is_just_above or (stands_apart and not has_sinhala(lines[at])):
            del lines[at]


def read_subtitles(layout: str, path: Path) -> Table:
    """Reads each cue as a row, without its markup."""

    def rows() -> Iterator[Cells]:
        shown = ""
        until = -1.0
        for number, times, lines in _cues(path):
            blocks = [block for block in "\n".join(lines).split("\n\n") if not _is_no_cue(block.lstrip())]
            voice = _voice(" ".join(blocks))
            speaker = voice[1].strip() if voice else ""
            shown_lines = "\n".join(blocks).replace("```", "").split("\n")
            plain = (html.unescape(_markup("", line)) for line in shown_lines)
            said = [words for line in plain if (words := " ".join(line.split()))]
            start = _seconds(*times.groups()[:4])
            end = _seconds(*times.groups()[4:])
            # Automatic captions roll: a cue repeats the line before, above its own or alone for an instant.
            is_instant = float(end) - float(start) < _INSTANT_SECONDS
            repeats = said[:1] == [shown] and float(start) - until < _INSTANT_SECONDS
            rolls = repeats and (len(said) > 1 or is_instant)
            shown = said[-1] if said else ""
            until = float(end)
            if not (rolls and len(said) == 1):
                yield number, ["", " ".join(said[rolls:]), "", speaker, start, end]

    return fixed_table(layout, rows)


def read_labels(path: Path) -> Table:
    """Reads each of Audacity's labels as a row."""

    def rows() -> Iterator[Cells]:
        for number, line in read_lines(path):
            if found := _label_cells(line.strip(" ")):
                start, end = (time.replace(",", ".") for time in found.group("start", "end"))
                text = found["plain"] or (found["quoted"] or "").replace('""', '"')
                yield number, ["", text, "", "", start, end]
            # A line that starts with a backslash has the label's frequencies.
            elif not line.startswith("\\"):
                yield number, [line.strip(), "", "", "", "", ""]

    return fixed_table("Audacity labels", rows)
