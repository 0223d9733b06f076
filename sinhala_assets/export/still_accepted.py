"""Tells which of the clips that were trained on have not been dropped or corrected since."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sinhala_assets.audit.clip_list import excluded_rows, key_of
from sinhala_assets.audit.decision_file import read_reviews
from sinhala_assets.audit.review import RowFinder
from sinhala_assets.audit.rows import has_passed
from sinhala_assets.audit.table import read_table
from sinhala_assets.names import AUDIT
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.store.trained_data import DatasetClip
from sinhala_assets.text.parts import sentence_of
from sinhala_assets.text.verbalize import expand
from sinhala_assets.transcripts.utterance import Choice, Utterance
from sinhala_assets.verdicts import Reason, Status

# A row of an audit's table or an utterance, and the clip that it is about.
_Match = tuple[Any, DatasetClip]
_NOT_ABOUT_THE_CLIP = (Reason.ANOTHER_SPEAKER, Reason.CLIP_REUSED)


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
    return sentence_of(spoken) != sentence_of(clip.text)


def _latest_rows(store: Store, clips: list[DatasetClip]) -> list[_Match]:
    """Finds each clip in the latest audit that has it: by its file, or by its sentence if it was moved."""
    by_id = defaultdict(list)
    for audit in store.builds(AUDIT):
        if has_passed(audit) and not audit.rehash():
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
            is_corrected = review.correction and _differs(expand(review.correction), clip)
            if review.decision == Choice.DROP or is_corrected:
                yield clip
