"""The audit's page. It is one file, with its plots and its clips inside."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from sinhala_assets.corpus.audio import ClipError, resample
from sinhala_assets.corpus.audit import BY_CHOICE, Summary, is_enough, usable
from sinhala_assets.corpus.pairing import Pairing
from sinhala_assets.corpus.prepare import audio_of
from sinhala_assets.corpus.survey import RARE_BELOW
from sinhala_assets.corpus.utterance import kind_of
from sinhala_assets.reports.pages import playable, render
from sinhala_assets.reports.plots import bars
from sinhala_assets.text.tokens import on_a_circle

if TYPE_CHECKING:
    import pandas as pd

_MOST_WORST, _SAMPLES = 40, 5


def worst(table: "pd.DataFrame") -> "pd.DataFrame":
    """The dropped, then the flagged: of each kind in turn, those furthest from the other clips."""
    faulty = table[(table["status"] != "kept") & ~table["reason"].isin(BY_CHOICE)]
    rate = (table["letters_a_second"] / usable(table)["letters_a_second"].median()).astype(float)
    oddness = np.abs(np.log(rate.fillna(1))) + 10 * table["clipped"] - table["snr"] / 30
    ranked = faulty.assign(kind=faulty["reason"].map(kind_of), oddness=oddness[faulty.index])
    ranked = ranked.sort_values("oddness", ascending=False, kind="stable")
    ranked = ranked.assign(turn=ranked.groupby("kind").cumcount()).sort_values("turn", kind="stable")
    return ranked.head(_MOST_WORST).sort_values(["status", "kind", "turn"])


def _histogram(title: str, values: "pd.Series[float]", step: int) -> str:
    counts = Counter(min(int(value // step), 23) for value in values.dropna())
    labels = {at: f"{at * step}+" if at == 23 else str(at * step) for at in range(max(counts, default=0) + 1)}
    return bars(title, {label: counts[at] for at, label in labels.items()})


def durations(table: "pd.DataFrame") -> str:
    return _histogram("Kept clips by length, in seconds", usable(table)["duration"], 1)


def _sound(row: Any) -> str | None:
    try:
        audio = audio_of(row)
    except ClipError:
        return None
    return playable(resample(audio.mono, audio.rate))


def page(table: "pd.DataFrame", summary: Summary, pairing: Pairing) -> str:
    kept, dropped = usable(table), table[table["status"] == "dropped"]
    spread = np.unique(np.linspace(0, len(kept) - 1, min(_SAMPLES, len(kept))).astype(int))
    speakers = kept.groupby("speaker").agg(clips=("id", "size"), rate=("letters_a_second", "median"))
    return render(
        "audit.html",
        summary=summary,
        pairing=pairing,
        enough=is_enough(summary.hours),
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
        samples=[(row, _sound(row)) for row in kept.iloc[spread].itertuples()],
    )
