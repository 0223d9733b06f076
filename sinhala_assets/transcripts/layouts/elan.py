"""ELAN's export as tab-delimited text: a tier, perhaps a participant, times, and the annotation."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.audio.io import AUDIO_SUFFIXES
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts.delimited import unquote
from sinhala_assets.transcripts.layouts.table import Cells, Table, fixed_table, names_text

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
    cells = [unquote(cell).strip() for cell in line.split("\t")]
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
    """Says whether lines are ELAN's. A table that names its clips, or has a header for its text, is not."""
    found = [one for one in map(_annotation, sample) if one and one.is_typical]
    tiers = {(one.tier, one.participant) for one in found}
    cells = [unquote(cell).strip() for line in sample[:5] for cell in line.split("\t")]
    has_header = any(names_text(cell) for cell in set(cells) - {tier for tier, _ in tiers})
    names_clips = any(cell.lower().endswith(AUDIO_SUFFIXES) for cell in cells)
    is_mostly_timed = 2 * len(found) >= len(sample) > 0
    return is_mostly_timed and len(tiers) <= max(2, len(found) / 2) and not (has_header or names_clips)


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
