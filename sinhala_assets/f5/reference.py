"""The clip whose voice and pace are copied, and the choice of one from a dataset."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, mode

import numpy as np

from sinhala_assets.corpus.activity import find_activity, trimmed
from sinhala_assets.corpus.audio import SAMPLE_RATE, SHORTEST, ClipError, read_clip, resample
from sinhala_assets.errors import UserError
from sinhala_assets.f5.dataset import read_clip_list, read_split
from sinhala_assets.files import log
from sinhala_assets.text.parts import letters
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.weights.source import Floats

_LONGEST, _LONGEST_WITH_SILENCE = 15, 120
_MARGIN = 0.05
# Letters a second. Read Sinhala runs at about 7 to 14 with its pauses; the demo's tones at 25.
_USUAL_PACE, _SLOWEST, _FASTEST = 12.0, 3, 35
_BEST_SECONDS = 6
_CANDIDATES = 40


@dataclass(frozen=True)
class Reference:
    """`samples` are at SAMPLE_RATE, and trimmed to the speech. `pace` is in letters a second."""

    samples: Floats
    text: str
    pace: float

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def read_reference(clip: Path, text: str) -> Reference:
    """`text` is as it is spoken."""
    samples = resample(*read_clip(clip, _LONGEST_WITH_SILENCE))
    activity = find_activity(samples, SAMPLE_RATE)
    if not SHORTEST - 2 * _MARGIN <= activity.end - activity.start <= _LONGEST:
        cause = f"outside {SHORTEST}-{_LONGEST} s, with {activity.end - activity.start:.1f} s of speech"
        raise UserError(clip, cause, "Give a clip of one whole sentence")
    if not letters(text):
        raise UserError("the reference's text", "is empty", f"Give the words that {clip} says")
    pace, going_on = letters(text) / activity.speaking, f"Speaking at {_USUAL_PACE:g} letters a second"
    if 2 * sum(bool(has_sinhala(c)) for c in text) < letters(text):
        log.warning("The reference's text is not in Sinhala script, so it tells no pace. %s.", going_on)
        pace = _USUAL_PACE
    elif not _SLOWEST <= pace <= _FASTEST:
        log.warning(
            "%s would say its text at %.1f letters a second. Is it the right text? %s.", clip, pace, going_on
        )
        pace = _USUAL_PACE
    return Reference(trimmed(samples, SAMPLE_RATE, activity, _MARGIN), text, pace)


def choose_reference(dataset: Path) -> tuple[Path, str]:
    """Of the main speaker's training clips near 6 s and at the usual pace, the least noisy."""
    listed = read_clip_list(dataset)
    # The speaker who is heard most, and if there are any, the clips that the audit did not flag.
    speaker = mode(entry["speaker"] for entry in listed) if listed else None
    own = {dataset / entry["prepared"]: entry["status"] for entry in listed if entry["speaker"] == speaker}
    rows = read_split(dataset)
    rows = [row for row in rows if row.clip in own] or rows
    rows = [row for row in rows if own.get(row.clip) == "kept"] or rows
    usual = median(letters(text) / seconds for _, text, seconds in rows) or 1

    def oddness(row: tuple[Path, str, float]) -> float:
        _, text, seconds = row
        # A question's tune, or a word that may have been read otherwise, would be copied into every sentence.
        doubtful = bool(re.search(r"[\dA-Za-z?!\"“]", text))
        return abs(seconds / _BEST_SECONDS - 1) + 2 * abs(letters(text) / seconds / usual - 1) + doubtful

    scored = []
    for row in sorted(rows, key=oddness)[:_CANDIDATES]:
        with suppress(ClipError):
            samples, rate = read_clip(row[0], _LONGEST)
            activity = find_activity(samples, rate)
            clarity = min(activity.level - activity.floor, 45) / 20
            is_clipped = np.mean(np.abs(samples) > 0.99) > 1e-4
            scored.append((oddness(row) - clarity + is_clipped, row))
    if not scored:
        cause = f"has no readable clip of at most {_LONGEST} s; its clips may have been moved"
        raise UserError(dataset, cause, "Give `ref_audio` and `ref_text`")
    return min(scored)[1][:2]
