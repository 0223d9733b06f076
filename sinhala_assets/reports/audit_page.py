"""Writes the audit's files. Its page is one file, with the plots and clips inside."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sinhala_assets.audio import SAMPLE_RATE, ClipError
from sinhala_assets.audio.playback import audible
from sinhala_assets.corpus.audit import (
    BY_CHOICE,
    AuditManifest,
    Summary,
    check_pairing,
    enough_data_note,
    summarise,
    usable,
)
from sinhala_assets.corpus.listening import ListenerManifest
from sinhala_assets.corpus.long_recordings import UNREAD, UNSCRIPTED
from sinhala_assets.corpus.pairing import PairingResult
from sinhala_assets.corpus.survey import RARE_BELOW
from sinhala_assets.corpus.utterance import AuditTable, Utterance, as_table, kind_of, write_table
from sinhala_assets.errors import short_names
from sinhala_assets.files import write_text
from sinhala_assets.reports.pages import playable, render
from sinhala_assets.reports.plots import bars
from sinhala_assets.sheets import write_csv
from sinhala_assets.text.tokens import on_a_circle

if TYPE_CHECKING:
    import pandas as pd

PAGE, ROWS = "audit.html", "rows.csv"
_MOST_WORST, _SAMPLES, _MOST_SECONDS = 40, 5, 60


def unusualness(table: AuditTable) -> "pd.Series[float]":
    """How far each clip is from the others, in pace, in sound and in what it says."""
    rate = (table["letters_a_second"] / usable(table)["letters_a_second"].median()).astype(float)
    sound = 10 * table["clipped"] - table["snr"] / 30
    total: pd.Series[float] = rate.fillna(1).map(np.log).abs() + sound + table["misfit"].fillna(0) / 10
    return total


def _faulty(table: AuditTable) -> AuditTable:
    faulty = table[(table["status"] != "kept") & ~table["reason"].isin(BY_CHOICE)]
    return faulty.drop(index=left_out(faulty).index)


def worst(table: AuditTable) -> AuditTable:
    """The dropped, then the flagged: of each kind in turn, those furthest from the other clips."""
    faulty = _faulty(table)
    ranked = faulty.assign(kind=faulty["reason"].map(kind_of), unusualness=unusualness(table)[faulty.index])
    ranked = ranked.sort_values("unusualness", ascending=False, kind="stable")
    ranked = ranked.assign(turn=ranked.groupby("kind").cumcount()).sort_values("turn", kind="stable")
    return ranked.head(_MOST_WORST).sort_values(["status", "kind", "turn"])


def left_out(table: AuditTable) -> AuditTable:
    """The speech of long recordings that is not in their scripts, and the script that was not read."""
    return table[table["reason"].map(kind_of).isin((UNSCRIPTED, UNREAD))]


def _histogram(title: str, values: Any, step: int) -> str:
    counts = Counter(min(int(value // step), 23) for value in values.dropna())
    labels = {at: f"{at * step}+" if at == 23 else str(at * step) for at in range(max(counts, default=0) + 1)}
    return bars(title, {label: counts[at] for at, label in labels.items()})


def durations(table: AuditTable) -> str:
    return _histogram("Kept clips by length, in seconds", usable(table)["duration"], 1)


def _sound(row: Any) -> str | None:
    try:
        return playable(np.concatenate([*audible(row, _MOST_SECONDS)])[: _MOST_SECONDS * SAMPLE_RATE])
    except ClipError:
        return None


def _page(table: AuditTable, summary: Summary, pairing: PairingResult) -> str:
    kept, dropped = usable(table), table[table["status"] == "dropped"]
    spread = np.unique(np.linspace(0, len(kept) - 1, min(_SAMPLES, len(kept))).astype(int))
    speakers = kept.groupby("speaker").agg(clips=("id", "size"), rate=("letters_a_second", "median"))
    return render(
        "audit.html",
        summary=summary,
        pairing=pairing,
        files=short_names(table["file"].unique()),
        enough=enough_data_note(summary.hours),
        speakers=speakers.to_dict("index"),
        seconds_lost=dropped.groupby(dropped["reason"].map(kind_of))["duration"].sum().to_dict(),
        plots=[
            durations(table),
            _histogram("Kept clips by rate, in letters a second", kept["letters_a_second"], 1),
        ],
        absent=" ".join(map(on_a_circle, summary.absent)),
        rare=" ".join(map(on_a_circle, summary.rare)),
        rare_below=RARE_BELOW,
        worst=[(row, _sound(row)) for row in worst(table).itertuples()],
        faulty=len(_faulty(table)),
        longest=_MOST_SECONDS,
        left_out=list(left_out(table).itertuples()),
        samples=[(row, _sound(row)) for row in kept.iloc[spread].itertuples()],
    )


def write_audit(
    folder: Path, rows: list[Utterance], ignored: list[str], listener: ListenerManifest
) -> AuditManifest:
    """Writes the audited rows as a table, a CSV file and a page."""
    table = as_table(rows)
    summary, columns = (
        summarise(table),
        ["file", "line", "id", "clip", "start", "end", "speaker", "status", "reason", "text", "heard"],
    )
    files = {
        "utterances.parquet": write_table(folder / "utterances.parquet", table),
        ROWS: write_csv(
            folder / ROWS, columns, table[columns].astype(object).fillna("").itertuples(index=False)
        ),
        PAGE: write_text(folder / PAGE, _page(table, summary, check_pairing(table, listener))),
    }
    return AuditManifest("utterances.parquet", files, summary, ignored, listener)
