"""Chooses the model, vocoder, reference clip and lexicon with which a data folder speaks."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, mode

import numpy as np

from sinhala_assets.audio import ClipError, find_activity, read_clip
from sinhala_assets.corpus.arrow import read_split
from sinhala_assets.corpus.dataset import read_clip_list
from sinhala_assets.errors import UserError
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.options import VoiceChoice
from sinhala_assets.speech.reference import LONGEST_REFERENCE
from sinhala_assets.speech.voice import Voice, as_reference_text
from sinhala_assets.store import Store
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.parts import letters
from sinhala_assets.train.models import SavedModel

_BEST_SECONDS = 6
_CANDIDATES = 40


@dataclass(frozen=True)
class ChosenVoice:
    """`text` is what the reference `clip` says, as it is spoken."""

    model: SavedModel
    vocoder: Vocoder
    clip: Path
    text: str
    lexicon: Lexicon

    def load(self) -> Voice:
        return Voice(
            self.model.folder, self.model.save.path, self.vocoder, self.clip, self.text, self.lexicon
        )


def choose_voice(store: Store, model: SavedModel, choice: VoiceChoice, lexicon: Lexicon) -> ChosenVoice:
    if bool(choice.ref_audio) != bool(choice.ref_text):
        raise UserError("the reference", "needs both a clip and its text", "Give `ref_audio` and `ref_text`")
    if choice.ref_audio:
        clip, text = Path(choice.ref_audio), as_reference_text(choice.ref_text, lexicon)
    elif model.dataset:
        clip, text = choose_reference(store.verified(model.dataset).folder)
    else:
        cause = "has no dataset to take a reference clip from"
        raise UserError(model.folder, cause, "Give `ref_audio` and `ref_text`")
    return ChosenVoice(model, model.vocoder(store, choice.vocoder), clip, as_reference_text(text), lexicon)


def choose_reference(dataset: Path) -> tuple[Path, str]:
    """Of the main speaker's training clips near 6 s and at the usual pace, the least noisy."""
    listed = read_clip_list(dataset)
    # The speaker who is heard most, and if there are any, the clips that the audit did not flag.
    speaker = mode(entry["speaker"] for entry in listed)
    own = {dataset / entry["prepared"]: entry["status"] for entry in listed if entry["speaker"] == speaker}
    rows = read_split(dataset)
    rows = [row for row in rows if row.clip in own] or rows
    rows = [row for row in rows if own.get(row.clip) == "kept"] or rows
    usual = median(letters(text) / seconds for _, text, seconds in rows) or 1

    def unusualness(row: tuple[Path, str, float]) -> float:
        _, text, seconds = row
        # A question's tune, or a word that may have been read otherwise, would be copied into every sentence.
        doubtful = bool(re.search(r"[\dA-Za-z?!\"“]", text))
        return abs(seconds / _BEST_SECONDS - 1) + 2 * abs(letters(text) / seconds / usual - 1) + doubtful

    scored = []
    for row in sorted(rows, key=unusualness)[:_CANDIDATES]:
        with suppress(ClipError):
            samples, rate = read_clip(row[0], LONGEST_REFERENCE)
            activity = find_activity(samples, rate)
            clarity = min(activity.level - activity.floor, 45) / 20
            is_clipped = np.mean(np.abs(samples) > 0.99) > 1e-4
            scored.append((unusualness(row) - clarity + is_clipped, row))
    if not scored:
        cause = f"has no readable clip of at most {LONGEST_REFERENCE} s; its clips may have been moved"
        raise UserError(dataset, cause, "Give `ref_audio` and `ref_text`")
    return min(scored)[1][:2]
