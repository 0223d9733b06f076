"""Chooses a reference among the clips that a model was trained on, and that are still accepted."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from sinhala_assets.audio.activity import find_activity
from sinhala_assets.audio.io import ClipError, read_clip
from sinhala_assets.audit.clip_list import excluded_rows, key_of
from sinhala_assets.audit.decision_file import read_reviews
from sinhala_assets.audit.review import RowFinder
from sinhala_assets.audit.table import read_table
from sinhala_assets.errors import UserError, first_few, printable
from sinhala_assets.names import AUDIT, DATASET
from sinhala_assets.settings import Settings
from sinhala_assets.speech.f5.reference import LONGEST_REFERENCE
from sinhala_assets.store import Store
from sinhala_assets.store.trained_data import DatasetClip, list_clips
from sinhala_assets.text.parts import letter_count, sentence_key
from sinhala_assets.text.verbalize import spoken_form
from sinhala_assets.train.models import SavedModel, distinct, heard_speakers
from sinhala_assets.transcripts.utterance import Choice, Utterance
from sinhala_assets.verdicts import Reason, Status

# Every step of every sentence runs over the reference too, so a short one is quicker.
_BEST_SECONDS = 3.5
_CANDIDATES = 40
_GIVE_ONE = "Give `ref_audio` and `ref_text`"
# A row of an audit's table or an utterance, and the clip that it is about.
_Match = tuple[Any, DatasetClip]
_NOT_ABOUT_THE_CLIP = (Reason.ANOTHER_SPEAKER, Reason.CLIP_REUSED)


def choose_reference(
    store: Store, settings: Settings, model: SavedModel, speaker: str = ""
) -> tuple[Path, str, str]:
    """Returns a clip of the speaker, its text and its speaker. It is never excluded or dropped."""
    speakers = heard_speakers(model.clips)
    if not speakers:
        raise UserError(model.folder, "has no dataset to take a reference clip from", _GIVE_ONE)
    if speaker and speaker not in speakers:
        cause = f"was not trained on the speaker {printable(speaker)}"
        remedy = f"Set `speaker` to one of {first_few([*speakers], 20)}"
        raise UserError(model.about.partition(" (")[0], cause, remedy)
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
    usual = median(letter_count(clip.text) / clip.duration for clip in clips) or 1

    def unusualness(clip: DatasetClip) -> float:
        # A question's tune, or a word that may have been read otherwise, would be copied into every sentence.
        doubtful = bool(re.search(r"[\dA-Za-z?!\"“]", clip.text))
        pace = letter_count(clip.text) / clip.duration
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


def still_accepted(store: Store, settings: Settings, clips: list[DatasetClip]) -> list[DatasetClip]:
    """Leaves out what the latest audit of a clip rejects, and what the user has rejected even later."""
    audited = _latest_rows(store, clips)
    # The audits that had a clip may all be pruned.
    trained = [(Utterance("", 0, c.text, [], c.id, clip=c.clip, audio=c.clip), c) for c in clips]
    rejected = {clip for row, clip in audited if row.status == Status.DROPPED or _differs(row.spoken, clip)}
    rejected.update(_rejected_in_review(store, audited), _rejected_in_review(store, trained))
    if settings.clip_list:
        excluded = excluded_rows(Path(settings.clip_list), [key_of(row) for row, _ in audited + trained])
        rejected.update(clip for row, clip in audited + trained if key_of(row) in excluded)
    return [clip for clip in clips if clip not in rejected]


def _differs(spoken: str, clip: DatasetClip) -> bool:
    return sentence_key(spoken) != sentence_key(clip.text)


def _latest_rows(store: Store, clips: list[DatasetClip]) -> list[_Match]:
    """Finds each clip in the latest audit that has it: by its file, or by its sentence if it was moved."""
    by_id = defaultdict(list)
    for audit in (build for build in store.intact_builds(AUDIT) if build.is_usable):
        table = read_table(audit.path)
        for row in table[~table["cause"].isin(_NOT_ABOUT_THE_CLIP)].itertuples():
            by_id[row.id].append(row)
    matches = []
    for clip in clips:
        same_file = [row for row in by_id[clip.id] if row.clip == clip.clip]
        same_text = [row for row in by_id[clip.id] if not _differs(str(row.spoken), clip)]
        # Another file may be a moved one or another reader's, so it can reject the clip but not clear it.
        moved = [row for row in same_text[:1] if row.clip != clip.clip]
        matches += [(row, clip) for row in same_file[:1] + moved]
    return matches


def _rejected_in_review(store: Store, matches: list[_Match]) -> Iterator[DatasetClip]:
    finder = RowFinder([row for row, _ in matches], store)
    for review in read_reviews(store):
        placed = finder.find(review)
        # The dataset still has the take that was decided on, even where it was recorded again.
        for at in placed.rows + placed.recorded_again:
            clip = matches[at][1]
            is_corrected = review.correction and _differs(spoken_form(review.correction), clip)
            if review.decision == Choice.DROP or is_corrected:
                yield clip
