"""The audit: every row of the corpus with its clip, spoken text, measurements and verdict."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sinhala_assets.corpus.decisions import EXCLUDED, apply_decisions
from sinhala_assets.corpus.judge import judge, sentence_of
from sinhala_assets.corpus.measure import measure_all
from sinhala_assets.corpus.survey import absent_and_rare
from sinhala_assets.corpus.utterance import Utterance, kind_of
from sinhala_assets.errors import UserError, printable, some
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.verbalize import expand

if TYPE_CHECKING:
    import pandas as pd

ANOTHER_SPEAKER = "another speaker"
# Rows that the user chose to leave out, which are no fault of the recordings.
BY_CHOICE = (ANOTHER_SPEAKER, EXCLUDED)


@dataclass(frozen=True)
class Summary:
    """`kept` counts the flagged rows too, which are trained on. `dropped` and `flagged` count by kind."""

    rows: int
    kept: int
    hours: float
    speakers: dict[str, float]
    dropped: dict[str, int]
    flagged: dict[str, int]
    absent: list[str]
    rare: list[str]


def audit(
    rows: list[Utterance], speakers: list[str], lexicon: Lexicon, decisions: dict[str, bool], memory: Path
) -> list[str]:
    """Fills in rows that have been given their clips. Returns the decisions that could not be heeded."""
    known = list(dict.fromkeys(row.speaker for row in rows))
    for speaker in (speaker for speaker in speakers if speaker not in known):
        remedy = f"Set `speaker` to one of {some(known, 20)}"
        raise UserError("the corpus", f"has no speaker {printable(speaker)}", remedy)
    first_use: dict[object, Utterance] = {}
    for row in rows:
        row.spoken = " ".join(expand(normalize(row.text), lexicon).split())
        if speakers and row.speaker not in speakers:
            row.status, row.reason = "dropped", ANOTHER_SPEAKER
        if not sentence_of(row.spoken):
            row.drop("no text")
        if (
            row.status != "dropped"
            and (first := first_use.setdefault((row.audio, row.start), row)) is not row
        ):
            row.drop(f"clip already used by another row: line {first.line}")
    wanted = [row for row in rows if row.status != "dropped"]
    measure_all(rows, wanted, memory)
    for row in wanted:
        if row.measured.fault:
            row.drop(row.measured.fault)
    judge([row for row in wanted if row.status != "dropped"])
    return apply_decisions(rows, decisions)


def usable(table: "pd.DataFrame") -> "pd.DataFrame":
    return table[table["status"] != "dropped"]


def summarise(table: "pd.DataFrame") -> Summary:
    kept = usable(table)
    hours = kept.groupby("speaker")["duration"].sum().sort_values(ascending=False) / 3600
    dropped = Counter(map(kind_of, table["reason"][table["status"] == "dropped"]))
    reasons = table["reason"][table["status"] == "flagged"]
    flagged = Counter(kind for reason in reasons for kind in dict.fromkeys(map(kind_of, reason.split("; "))))
    counts: Counter[str] = Counter()
    for text in kept["spoken"]:
        counts.update(text)
    speakers = {str(name): float(own) for name, own in hours.items()}
    tallies = dict(dropped.most_common()), dict(flagged.most_common())
    return Summary(len(table), len(kept), float(hours.sum()), speakers, *tallies, *absent_and_rare(counts))


def is_enough(hours: float) -> str:
    """Going by IN-F5 (arXiv 2505.20693), whose voices scored 34, 62 and 64 with 1, 10 and 100 hours."""
    if hours < 1:
        return "Too little for a voice: enough to try the pipeline. Aim for 10 hours."
    if hours < 5:
        return "Little: expect a voice that is hard to follow. Aim for 10 hours."
    if hours < 10:
        return "Nearly enough: about 10 hours gave a good voice in published work."
    return "Enough: in published work, ten times as much added little."
