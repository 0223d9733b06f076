"""The audited utterances as a table, and its Parquet file."""

import io
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sinhala_assets.audio.measure import Measurement
from sinhala_assets.files import write_chunks
from sinhala_assets.store.migration import upgraded_table
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.verdicts import Reason, Status

if TYPE_CHECKING:
    import pandas as pd

# pandas is imported only when one is made.
AuditTable: TypeAlias = "pd.DataFrame"
_NUMBERS = ("start", "end", "duration", "letters_a_second", "misfit")


def as_table(utterances: Iterable[Utterance]) -> AuditTable:
    """Makes the table. Its `findings` are lists of `Reason`, `cause` is the first, and `reason` has words."""
    import pandas as pd

    rows = list(utterances)
    own = [name for name in Utterance.__slots__ if name not in ("cells", "measured", "hearing")]
    columns = {name: [getattr(row, name) for row in rows] for name in (*own, "reason", "cause")}
    for measure in fields(Measurement):
        columns[measure.name] = [getattr(row.measured, measure.name) for row in rows]
    columns["fault"] = [str(row.measured.fault or "") for row in rows]
    columns["findings"] = [[finding.reason for finding in row.findings] for row in rows]
    columns["status"] = [row.status.value for row in rows]
    columns["decision"] = [row.decision.value for row in rows]
    columns["heard"] = [row.hearing.heard if row.hearing else "" for row in rows]
    columns["misfit"] = [row.hearing and row.hearing.mismatch for row in rows]
    return pd.DataFrame(columns).astype(dict.fromkeys(_NUMBERS, float))


def usable(table: AuditTable) -> AuditTable:
    """Returns the rows that are trained on."""
    return table[table["status"] != Status.DROPPED]


def write_table(path: Path, table: AuditTable) -> str:
    """Writes the table, and returns the file's sha256."""
    names: Any = [[reason.name for reason in reasons] for reasons in table["findings"]]
    buffer = io.BytesIO()
    table.drop(columns="cause").assign(findings=names).to_parquet(buffer, index=False)
    return write_chunks(path, [buffer.getbuffer()])


def read_table(path: Path) -> AuditTable:
    """Reads the table of any release's audit."""
    import pandas as pd

    with path.open("rb") as file:
        table: AuditTable = upgraded_table(pd.read_parquet(file))
    findings: Any = [[Reason[name] for name in names] for names in table["findings"]]
    causes: Any = [next(iter(reasons), None) for reasons in findings]
    return table.assign(findings=findings, cause=causes)
