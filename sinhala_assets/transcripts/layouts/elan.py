"""ELAN's export as tab-delimited text: a tier, perhaps a participant, times, and the annotation."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.audio.io import AUDIO_SUFFIXES
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts.delimited import split_row
from sinhala_assets.transcripts.layouts.table import Cells, Table, fixed_table

# The user chooses one or more of hh:mm:ss.ms, seconds and milliseconds.
_time = re.compile(r"(\d\d):(\d\d):(\d\d\.\d{3})|(\d{1,6}\.\d{1,3})|(\d{1,9})").fullmatch


class _Annotation(NamedTuple):
    tier: str
    participant: str
    start: float
    end: float
    text: str
    # Whether its times are as only ELAN writes them: by the clock, or with their difference.
    is_typical: bool


def _seconds(time: re.Match[str]) -> float:
    if time[1]:
        return 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])
    return float(time[4]) if time[4] else int(time[5]) / 1000


def _annotation(line: str) -> _Annotation | None:
    """ELAN writes tabs. A spreadsheet may have saved the file again with another separator."""
    tables = (split_row(line, separator) for separator in "\t,;")
    return next(filter(None, (_annotation_in([cell.strip() for cell in cells]) for cells in tables)), None)


def _annotation_in(cells: list[str]) -> _Annotation | None:
    first = next((at for at, cell in enumerate(cells) if _time(cell)), len(cells))
    times: list[re.Match[str]] = []
    while first + len(times) < len(cells) - 1 and (time := _time(cells[first + len(times)])):
        times.append(time)
    # Each of the start, the end and the duration is given in every chosen form.
    seconds = [*map(_seconds, times[:: len({time.lastindex for time in times}) or 1])]
    if first > 3 or len(seconds) not in (2, 3) or seconds[0] >= seconds[1]:
        return None
    has_duration = len(seconds) == 3 and abs(seconds[1] - seconds[0] - seconds[2]) < 0.002
    rest = cells[first + len(times) :]
    tier, participant, *_ = [*cells[:first], "", ""]
    text = next(filter(has_sinhala, rest), rest[0])
    return _Annotation(tier, participant, seconds[0], seconds[1], text, has_duration or bool(times[0][1]))


def is_elan(sample: list[str]) -> bool:
    """Says whether lines are ELAN's. A table with a clip's name in place of the tier is not."""
    found = [one for one in map(_annotation, sample) if one and one.is_typical]
    tiers = {one.tier for one in found}
    return (
        2 * len(found) >= len(sample) > 0
        and len(tiers) <= max(2, len(found) / 2)
        and not any(tier.lower().endswith(AUDIO_SUFFIXES) for tier in tiers)
    )


def read_elan(path: Path) -> Table:
    """Reads the annotations, but for tiers that are mostly not in Sinhala: translations and glosses."""
    annotations = [(number, found) for number, line in read_lines(path) if (found := _annotation(line))]
    balance: Counter[str] = Counter()
    for _, one in annotations:
        balance[one.tier] += 1 if has_sinhala(one.text) else -bool(one.text)

    def rows() -> Iterator[Cells]:
        for number, one in annotations:
            if balance[one.tier] >= 0:
                yield number, ["", one.text, "", one.participant, str(one.start), str(one.end)]

    return fixed_table("ELAN", rows)
