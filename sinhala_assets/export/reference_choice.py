"""Chooses a reference among the clips that a model was trained on."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np

from sinhala_assets.audio import ClipError, find_activity, read_clip
from sinhala_assets.errors import UserError, printable, some
from sinhala_assets.export.still_accepted import still_accepted
from sinhala_assets.names import DATASET
from sinhala_assets.settings import Settings
from sinhala_assets.speech.f5.reference import LONGEST_REFERENCE
from sinhala_assets.store import Store
from sinhala_assets.store.trained_data import DatasetClip, list_clips
from sinhala_assets.text.parts import letters
from sinhala_assets.train.models import SavedModel, distinct, heard_speakers
from sinhala_assets.verdicts import Status

# Every step of every sentence runs over the reference too, so a short one is quicker.
_BEST_SECONDS = 3.5
_CANDIDATES = 40
_GIVE_ONE = "Give `ref_audio` and `ref_text`"


def choose_reference(
    store: Store, settings: Settings, model: SavedModel, speaker: str = ""
) -> tuple[Path, str, str]:
    """Returns a clip of the speaker, its text and its speaker. It is never excluded or dropped."""
    speakers = heard_speakers(model.clips)
    if not speakers:
        raise UserError(model.folder, "has no dataset to take a reference clip from", _GIVE_ONE)
    if speaker and speaker not in speakers:
        cause = f"was not trained on the speaker {printable(speaker)}"
        raise UserError(
            model.about.partition(" (")[0], cause, f"Set `speaker` to one of {some([*speakers], 20)}"
        )
    speaker = speaker or next(iter(speakers))
    paths = _intact_files(store, [c for c in model.clips if c.speaker == speaker and not c.held_out])
    clips = still_accepted(store, settings, distinct(paths))
    if not clips:
        cause = f"has no clip of the speaker {printable(speaker)} left: all are excluded, dropped or gone"
        raise UserError(model.folder, cause, f"{_GIVE_ONE}, or another `speaker`")
    if clip := _clearest(clips, paths):
        return paths[clip], clip.text, speaker
    cause = f"has no readable clip of at most {LONGEST_REFERENCE} s; its clips may have been moved"
    raise UserError(model.folder, cause, _GIVE_ONE)


def _intact_files(store: Store, clips: list[DatasetClip]) -> dict[DatasetClip, Path]:
    """After a restore from a backup, a clip's own dataset is gone, and a later one has the same clip."""
    copies: dict[object, dict[str, Path]] = defaultdict(dict)
    for dataset in store.builds(DATASET):
        damaged = dataset.rehash()
        # Its lists cannot be read if they are damaged too.
        for clip in list_clips(dataset) if all(name.endswith(".wav") for name in damaged) else ():
            if clip.prepared not in damaged:
                copies[_identity(clip)][dataset.key] = dataset.folder / clip.prepared
    found = {clip: copies[_identity(clip)] for clip in clips}
    return {clip: own.get(clip.dataset) or next(iter(own.values())) for clip, own in found.items() if own}


def _identity(clip: DatasetClip) -> tuple[object, ...]:
    return clip.id, clip.speaker, clip.text, round(clip.duration, 3)


def _clearest(clips: list[DatasetClip], paths: dict[DatasetClip, Path]) -> DatasetClip | None:
    """Of the clips near the best length and at the usual pace, the least noisy."""
    usual = median(letters(clip.text) / clip.duration for clip in clips) or 1

    def unusualness(clip: DatasetClip) -> float:
        # A question's tune, or a word that may have been read otherwise, would be copied into every sentence.
        doubtful = bool(re.search(r"[\dA-Za-z?!\"“]", clip.text))
        pace = letters(clip.text) / clip.duration
        return abs(clip.duration / _BEST_SECONDS - 1) + 2 * abs(pace / usual - 1) + doubtful

    scores = {}
    for clip in sorted(clips, key=unusualness)[:_CANDIDATES]:
        with suppress(ClipError):
            samples, rate = read_clip(paths[clip], LONGEST_REFERENCE)
            activity = find_activity(samples, rate)
            clarity = min(activity.level - activity.floor, 45) / 20
            is_clipped = np.mean(np.abs(samples) > 0.99) > 1e-4
            scores[clip] = unusualness(clip) - clarity + is_clipped + (clip.status != Status.KEPT)
    return min(scores, key=scores.__getitem__, default=None)
