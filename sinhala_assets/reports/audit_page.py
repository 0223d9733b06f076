"""Writes the audit's files. Its page is one file, with the plots and clips inside."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sinhala_assets.audio.clips import audible
from sinhala_assets.audio.io import SAMPLE_RATE, ClipError
from sinhala_assets.audit.listening import ListenerManifest
from sinhala_assets.audit.pairing import PairingResult, check_pairing
from sinhala_assets.audit.summary import AuditManifest, Summary, enough_data_note, summarise
from sinhala_assets.audit.table import AuditTable, as_table, usable, write_table
from sinhala_assets.errors import short_names
from sinhala_assets.files import write_text
from sinhala_assets.reports.pages import playable, render
from sinhala_assets.reports.plots import bars
from sinhala_assets.sheets import write_csv
from sinhala_assets.text.tokens import on_a_circle
from sinhala_assets.transcripts.survey import RARE_BELOW
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.verdicts import LEFT_OUT_BY_CHOICE, SCRIPT_GAPS, Status

if TYPE_CHECKING:
    import pandas as pd

PAGE = "audit.html"
ROWS = "rows.csv"
_MOST_WORST = 40
_SAMPLES = 5
_MOST_SECONDS = 60


def unusualness(table: AuditTable) -> "pd.Series[float]":
    """Scores how far each clip is from the others, in pace, in sound and in what it says."""
    rate = (table["letters_a_second"] / usable(table)["letters_a_second"].median()).astype(float)
    sound = 10 * table["clipped"] - table["snr"] / 30
    total: pd.Series[float] = rate.fillna(1).map(np.log).abs() + sound + table["misfit"].fillna(0) / 10
    return total


def _faulty(table: AuditTable) -> AuditTable:
    faulty = table[(table["status"] != Status.KEPT) & ~table["cause"].isin(LEFT_OUT_BY_CHOICE + SCRIPT_GAPS)]
    return faulty.assign(kind=[cause.label for cause in faulty["cause"]])


def worst(table: AuditTable) -> AuditTable:
    """Picks the clips to play: of each kind of fault in turn, those furthest from the other clips."""
    faulty = _faulty(table)
    ranked = faulty.assign(unusualness=unusualness(table)[faulty.index])
    ranked = ranked.sort_values("unusualness", ascending=False, kind="stable")
    ranked = ranked.assign(turn=ranked.groupby("kind").cumcount()).sort_values("turn", kind="stable")
    return ranked.head(_MOST_WORST).sort_values(["status", "kind", "turn"])


def _histogram(title: str, values: Any) -> str:
    counts = Counter(min(int(value), 23) for value in values.dropna())
    highest = max(counts, default=0)
    return bars(title, {"23+" if at == 23 else str(at): counts[at] for at in range(highest + 1)})


def durations(table: AuditTable) -> str:
    """Plots the kept clips by length."""
    return _histogram("Kept clips by length, in seconds", usable(table)["duration"])


def _sound(row: Any) -> str | None:
    try:
        return playable(np.concatenate([*audible(row, _MOST_SECONDS)])[: _MOST_SECONDS * SAMPLE_RATE])
    except ClipError:
        return None


def _page(table: AuditTable, summary: Summary, pairing: PairingResult) -> str:
    kept = usable(table)
    dropped = table[table["status"] == Status.DROPPED]
    spread = np.unique(np.linspace(0, len(kept) - 1, min(_SAMPLES, len(kept))).astype(int))
    speakers = kept.groupby("speaker").agg(clips=("id", "size"), rate=("letters_a_second", "median"))
    labels = dropped["cause"].map(lambda cause: cause.label)
    rates = _histogram("Kept clips by rate, in letters a second", kept["letters_a_second"])
    return render(
        "audit.html",
        summary=summary,
        pairing=pairing,
        files=short_names(table["file"].unique()),
        enough=enough_data_note(summary.hours),
        speakers=speakers.to_dict("index"),
        seconds_lost=dropped.groupby(labels)["duration"].sum().to_dict(),
        plots=[durations(table), rates],
        absent=" ".join(map(on_a_circle, summary.absent)),
        rare=" ".join(map(on_a_circle, summary.rare)),
        rare_below=RARE_BELOW,
        worst=[(row, _sound(row)) for row in worst(table).itertuples()],
        faulty=len(_faulty(table)),
        longest=_MOST_SECONDS,
        left_out=list(table[table["cause"].isin(SCRIPT_GAPS)].itertuples()),
        samples=[(row, _sound(row)) for row in kept.iloc[spread].itertuples()],
    )


def write_audit(
    folder: Path, rows: list[Utterance], ignored: list[str], listener: ListenerManifest
) -> AuditManifest:
    """Writes the audited rows as a table, a CSV file and a page."""
    table = as_table(rows)
    summary = summarise(table)
    columns = ["file", "line", "id", "clip", "start", "end", "speaker", "status", "reason", "text", "heard"]
    cells = table[columns].astype(object).fillna("").itertuples(index=False)
    files = {
        "utterances.parquet": write_table(folder / "utterances.parquet", table),
        ROWS: write_csv(folder / ROWS, columns, cells),
        PAGE: write_text(folder / PAGE, _page(table, summary, check_pairing(table, listener))),
    }
    return AuditManifest("utterances.parquet", files, summary, ignored, listener)
