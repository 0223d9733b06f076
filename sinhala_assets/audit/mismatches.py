"""Drops the clips that do not say their texts."""

from collections import defaultdict
from statistics import median

from sinhala_assets.listen.hearing import SAME_TEXT_BELOW
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.verdicts import Reason

# The limit rises with a speaker's usual mismatch, since the listener hears some voices less well.
_BASE_LIMIT = 15.0
_LIMIT_RATIO = 1.9
_FEWEST_CLIPS = 5


def drop_mismatches(rows: list[Utterance]) -> None:
    """Drops each heard row whose mismatch is over its speaker's limit, and marks the doubted words."""
    hearings = [(row, row.hearing) for row in rows if row.hearing]
    by_speaker = defaultdict(list)
    for row, hearing in hearings:
        if hearing.error_rate < SAME_TEXT_BELOW:
            by_speaker[row.speaker].append(hearing.mismatch)
    shared_limit = _limit([value for own in by_speaker.values() for value in own], _BASE_LIMIT)
    limits = {speaker: _limit(own, shared_limit) for speaker, own in by_speaker.items()}
    for row, hearing in hearings:
        if hearing.mismatch <= limits.get(row.speaker, shared_limit):
            continue
        if hearing.written and hearing.error_rate < SAME_TEXT_BELOW:
            row.doubted = hearing.place
            instead = f"'{hearing.instead}'" if hearing.instead else "nothing"
            row.drop(Reason.OTHER_WORDS, written=hearing.written, instead=instead)
        else:
            row.doubted = (0, len(row.spoken.split()))
            row.drop(Reason.OTHER_TEXT)


def _limit(mismatches: list[float], default: float) -> float:
    if len(mismatches) < _FEWEST_CLIPS:
        return default
    first = _BASE_LIMIT + _LIMIT_RATIO * median(mismatches)
    # A second round leaves out the clips with one wrong word, which would raise it.
    return _BASE_LIMIT + _LIMIT_RATIO * median(value for value in mismatches if value <= first)
