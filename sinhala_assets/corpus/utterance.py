"""The one record of an utterance, from its transcript's row to its verdict, and its table in Parquet."""

import io
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from sinhala_assets.audio.measure import Measurement
from sinhala_assets.errors import short_names
from sinhala_assets.files import write_chunks
from sinhala_assets.listen.hearing import Hearing

if TYPE_CHECKING:
    import pandas as pd

# Utterances as a table. pandas is imported only when one is made.
AuditTable: TypeAlias = "pd.DataFrame"
UNKNOWN_SPEAKER = "unknown"
_DEFAULTS = {"heard": "", "misfit": float("nan"), "decision": "", "corrected_from": None, "doubted": (0, 0)}


class Choice(StrEnum):
    """What the user decided on the review page."""

    NONE = ""
    KEEP = "keep"
    DROP = "drop"


@dataclass(slots=True)
class Utterance:
    """Parsing fills the fields down to `end`, and the audit the others."""

    file: str
    line: int
    text: str
    # The row's other cells, one of which may name its clip.
    cells: list[str]
    id: str = ""
    speaker: str = ""
    # Its span in a longer recording, in seconds.
    start: float | None = None
    end: float | None = None
    # The user's file, and the one to read. They differ where the audio is inside a Parquet file.
    clip: str = ""
    audio: str = ""
    decision: Choice = Choice.NONE
    # The transcript's own text, where the user has corrected it.
    corrected_from: str | None = None
    spoken: str = ""
    # How many of its Latin words have a reading that is guessed.
    guessed: int = 0
    measured: Measurement = field(default=Measurement())
    hearing: Hearing | None = None
    # Which words of `spoken` it does not say, as the first and the one after the last.
    doubted: tuple[int, int] = (0, 0)
    letters_a_second: float | None = None
    status: Literal["kept", "flagged", "dropped"] = "kept"
    reason: str = ""

    def place_of(self, other: "Utterance") -> str:
        """Says where another row is, with its file and its id if those are not this row's."""
        file = "" if other.file == self.file else short_names([self.file, other.file])[other.file] + " "
        name = "" if other.id == self.id else f" ({other.id.replace(';', '')})"
        return f"{file}line {other.line}{name}"

    def drop(self, reason: str) -> None:
        if self.status != "dropped":
            self.status, self.reason = "dropped", reason

    def flag(self, reason: str) -> None:
        if self.status != "dropped":
            self.status, self.reason = "flagged", f"{self.reason}; {reason}" if self.reason else reason


def kind_of(reason: str) -> str:
    """A reason is its kind, then a colon and its numbers. Of several, the first is the gravest."""
    return reason.partition("; ")[0].partition(":")[0]


def as_table(utterances: Iterable[Utterance]) -> AuditTable:
    import pandas as pd

    rows = list(utterances)
    own = [name for name in Utterance.__slots__ if name not in ("cells", "measured", "hearing")]
    columns = {name: [getattr(row, name) for row in rows] for name in own}
    columns |= {name: [getattr(row.measured, name) for row in rows] for name in asdict(Measurement())}
    columns["decision"] = [row.decision.value for row in rows]
    columns["heard"] = [row.hearing.heard if row.hearing else "" for row in rows]
    columns["misfit"] = [row.hearing and row.hearing.misfit for row in rows]
    return pd.DataFrame(columns).astype(
        dict.fromkeys(("start", "end", "duration", "letters_a_second", "misfit"), float)
    )


def write_table(path: Path, table: AuditTable) -> str:
    table.to_parquet(buffer := io.BytesIO(), index=False)
    return write_chunks(path, [buffer.getbuffer()])


def read_table(path: Path) -> AuditTable:
    import pandas as pd

    with path.open("rb") as file:
        table = pd.read_parquet(file)
    # An audit may be older than a column.
    absent: dict[str, Any] = {
        name: [default] * len(table) for name, default in _DEFAULTS.items() if name not in table
    }
    return table.assign(**absent)
