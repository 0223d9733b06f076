"""An audit's figures, and its manifest."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from pydantic import AliasChoices, Field

from sinhala_assets.audit.listening import ListenerManifest
from sinhala_assets.audit.table import AuditTable, usable
from sinhala_assets.records import Contents
from sinhala_assets.transcripts.survey import absent_and_rare
from sinhala_assets.verdicts import Status


@dataclass(frozen=True)
class Summary:
    """`kept` counts the flagged rows too, which are trained on. `dropped` and `flagged` count by label."""

    rows: int
    kept: int
    hours: float
    speakers: dict[str, float]
    dropped: dict[str, int]
    flagged: dict[str, int]
    absent: list[str]
    rare: list[str]


@dataclass(frozen=True)
class AuditManifest(Contents):
    """`ignored` are the user's decisions that could not be applied."""

    summary: Summary
    ignored: Annotated[list[str], Field(validation_alias=AliasChoices("ignored", "unheeded"))]
    listener: ListenerManifest


def count_reasons(table: AuditTable, status: Status) -> dict[str, int]:
    """Counts the rows of a status under each label that they have, the commonest first."""
    counts: Counter[str] = Counter()
    for reasons in table["findings"][table["status"] == status]:
        counts.update(dict.fromkeys((reason.label for reason in reasons), 1))
    return dict(counts.most_common())


def summarise(table: AuditTable) -> Summary:
    """Counts an audit's rows, hours and letters."""
    kept = usable(table)
    hours = kept.groupby("speaker")["duration"].sum().sort_values(ascending=False) / 3600
    absent, rare = absent_and_rare(Counter("".join(kept["spoken"])))
    return Summary(
        rows=len(table),
        kept=len(kept),
        hours=float(hours.sum()),
        speakers={str(name): float(own) for name, own in hours.items()},
        dropped=count_reasons(table, Status.DROPPED),
        flagged=count_reasons(table, Status.FLAGGED),
        absent=absent,
        rare=rare,
    )


def enough_data_note(hours: float) -> str:
    """Says whether that much speech makes a voice."""
    # The voices of IN-F5 (arXiv 2505.20693) scored 34, 62 and 64 with 1, 10 and 100 hours.
    if hours < 1:
        return "Too little for a voice: enough to try the pipeline. Aim for 10 hours."
    if hours < 5:
        return "Little: expect a voice that is hard to follow. Aim for 10 hours."
    if hours < 10:
        return "Nearly enough: about 10 hours gave a good voice in published work."
    return "Enough: in published work, ten times as much added little."
