"""What the audits and the user now say of clips that were trained on earlier."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any

from sinhala_assets.corpus.audit import ANOTHER_SPEAKER, has_passed
from sinhala_assets.corpus.clip_list import BY_THE_USER, NameIndex, RowKey, read_decisions
from sinhala_assets.corpus.decision_file import Review, read_reviews
from sinhala_assets.corpus.review import RowFinder
from sinhala_assets.corpus.utterance import AuditTable, Choice, Utterance, read_table
from sinhala_assets.files import log
from sinhala_assets.names import AUDIT
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.store.trained_data import DatasetClip
from sinhala_assets.text.parts import sentence_of
from sinhala_assets.text.verbalize import expand


class Standing(IntEnum):
    """From the most trusted to the least. A clip is UNCONFIRMED if its row was edited or removed."""

    KEPT = 0
    FLAGGED = 1
    UNCONFIRMED = 2
    DROPPED = 3


def current_standing(
    store: Store, settings: Settings, clips: list[DatasetClip]
) -> dict[DatasetClip, Standing]:
    """The latest audit that has a clip decides. The user's own decisions may be newer still."""
    standing: dict[DatasetClip, Standing] = {}
    settled: set[DatasetClip] = set()
    audits = [build for build in store.builds(AUDIT) if has_passed(build) and not build.rehash()]
    # Each clip as every audit has it, and as its dataset has it, since those audits may be pruned.
    views: list[list[tuple[Any, DatasetClip]]] = [[(_as_row(clip), clip) for clip in clips]]
    for audit in audits:
        views.append([])
        for clip, matches in _rows_of(read_table(audit.path), clips).items():
            views[-1] += [(row, clip) for row in matches]
            now = max if any(row.reason in BY_THE_USER for row in matches) else min
            found = now(_standing(clip, row) for row in matches)
            if clip not in settled and (clip not in standing or found == Standing.DROPPED):
                standing[clip] = found if audit is audits[0] else max(found, Standing.UNCONFIRMED)
            # A row of another file may be another reader's, and cannot clear this clip.
            if matches[0].clip == clip.clip:
                settled.add(clip)
    named: dict[RowKey, list[DatasetClip]] = defaultdict(list)
    reviews = read_reviews(store)
    for view in views:
        for row, clip in view:
            named[RowKey(row.id, row.clip, row.file)].append(clip)
        for clip, level in _by_reviews(store, reviews, view):
            standing[clip] = max(standing.get(clip, level), level)
    for key in _excluded(settings, NameIndex(named)):
        standing |= dict.fromkeys(named[key], Standing.DROPPED)
    return {clip: standing.get(clip, Standing.UNCONFIRMED) for clip in clips}


def _as_row(clip: DatasetClip) -> Utterance:
    return Utterance("", 0, clip.text, [], clip.id, clip=clip.clip, audio=clip.clip)


def _by_reviews(
    store: Store, reviews: list[Review], view: list[tuple[Any, DatasetClip]]
) -> Iterator[tuple[DatasetClip, Standing]]:
    finder = RowFinder([row for row, _ in view], store)
    for review in reviews:
        placed = finder.find(review)
        # The dataset still has the take that was decided on, even where it was recorded again.
        for at in placed.rows + placed.recorded_again:
            clip = view[at][1]
            if review.decision == Choice.DROP:
                yield clip, Standing.DROPPED
            elif review.correction and sentence_of(expand(review.correction)) != sentence_of(clip.text):
                yield clip, Standing.UNCONFIRMED


def _rows_of(table: AuditTable, clips: list[DatasetClip]) -> dict[DatasetClip, list[Any]]:
    """Finds each clip's rows: by its file, or by its sentence if the recordings have been moved."""
    by_id = defaultdict(list)
    for row in table[table["reason"] != ANOTHER_SPEAKER].itertuples():
        by_id[row.id].append(row)
    found = {
        clip: [row for row in by_id[clip.id] if row.clip == clip.clip]
        or [row for row in by_id[clip.id] if sentence_of(str(row.spoken)) == sentence_of(clip.text)]
        for clip in clips
    }
    return {clip: rows for clip, rows in found.items() if rows}


def _standing(clip: DatasetClip, row: Any) -> Standing:
    if row.status != "dropped" and sentence_of(row.spoken) != sentence_of(clip.text):
        return Standing.UNCONFIRMED
    return Standing[row.status.upper()]


def _excluded(settings: Settings, index: NameIndex) -> list[RowKey]:
    if not settings.clip_list:
        return []
    if not Path(settings.clip_list).exists():
        log.warning("%s is gone, so only the last audit tells which clips are excluded.", settings.clip_list)
        return []
    decisions = read_decisions(Path(settings.clip_list), index)
    return [row for decision in decisions if not decision.keep for row in index.find(decision.name)]
