"""From measurements to verdicts. Only the plainly unusable is dropped; the doubtful is flagged."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from statistics import median

import numpy as np

from sinhala_assets.listen.hearing import SAME_TEXT_BELOW
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import letter_count, sentence_key
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.verdicts import MISMATCHES, Reason

# Shares of a clip's samples.
_CLIPPED = 0.002
_HOPELESSLY_CLIPPED = 0.2
_TRUNCATED = 0.01
_HOPELESSLY_TRUNCATED = 0.1
_QUIET_DB = -42
_NOISY_DB = 15
_NARROW_HZ = 4500
# Against the level of the speech.
_ABRUPT_START_DB = -6
_ABRUPT_END_DB = -13
# One real reader's sentences ran at 0.7 to 1.3 of his median pace.
_PACE_RATIO = 1.5
_IMPOSSIBLE_LETTERS_A_SECOND = 60
_LOOP_ROWS = 10
# The limit rises with a speaker's usual mismatch, since the listener hears some voices less well.
_BASE_LIMIT = 15.0
_LIMIT_RATIO = 1.9
_FEWEST_CLIPS = 5


def judge(rows: list[Utterance]) -> None:
    """Drops or flags rows whose clips have been measured without a fault."""
    for row in rows:
        row.letters_a_second = letter_count(row.spoken) / row.measured.speaking
        judge_quality(row)
        if row.hearing:
            judge_edges(row, row.hearing.lacks_start, row.hearing.lacks_end)
    drop_mismatches(rows)
    # Where the listener has heard a clip, it has settled what the other rules only guess at.
    unheard = [row for row in rows if not row.hearing]
    _drop_loops(unheard)
    _judge_same_audio(rows)
    _flag_copies(rows)
    for own in _grouped(unheard, lambda row: row.speaker):
        _judge_against_speaker(own)
    for row in unheard:
        if re.search(r"\d", row.text) and row.spoken != normalize(row.text):
            row.flag(Reason.NUMBERS)
        if row.guessed:
            row.flag(Reason.LATIN_WORDS, count=row.guessed)


def judge_quality(row: Utterance) -> None:
    """Drops or flags a clip that is truncated, clipped, noisy, quiet or narrow in band."""
    found = row.measured
    if found.lost > _TRUNCATED:
        verdict = row.drop if found.lost > _HOPELESSLY_TRUNCATED else row.flag
        verdict(Reason.TRUNCATED, share=found.lost)
    if found.clipped > _CLIPPED:
        verdict = row.drop if found.clipped > _HOPELESSLY_CLIPPED else row.flag
        verdict(Reason.CLIPPED, share=min(1, found.clipped))
    if found.snr < _NOISY_DB:
        row.flag(Reason.NOISY, snr=found.snr)
    if found.level < _QUIET_DB:
        row.flag(Reason.QUIET, level=found.level)
    if found.bandwidth < _NARROW_HZ:
        row.flag(Reason.NARROW_BAND, kilohertz=found.bandwidth / 1000)


def judge_edges(row: Utterance, doubts_start: bool, doubts_end: bool) -> None:
    """Flags a clip as cut off where a doubted edge is as loud as speech."""
    # Noise would pass for speech at the edges.
    if row.measured.snr < _NOISY_DB:
        return
    if doubts_start and row.measured.opening > _ABRUPT_START_DB:
        row.flag(Reason.CUT_OFF, edge="starts", level=row.measured.opening)
    if doubts_end and row.measured.closing > _ABRUPT_END_DB:
        row.flag(Reason.CUT_OFF, edge="ends", level=row.measured.closing)


def _grouped(rows: Iterable[Utterance], key: Callable[[Utterance], Hashable]) -> Iterable[list[Utterance]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups.values()


def _drop_loops(rows: list[Utterance]) -> None:
    """A recogniser that made the transcript may have stuck on one text."""
    for _, group in groupby(rows, lambda row: (row.file, row.speaker, sentence_key(row.spoken))):
        run = list(group)
        if len(run) >= _LOOP_ROWS:
            for row in run:
                row.drop(Reason.REPEATED_TEXT, count=len(run), line=run[0].line)


def _judge_same_audio(rows: list[Utterance]) -> None:
    matching = [row for row in rows if row.cause not in MISMATCHES]
    for first, *others in _grouped(matching, lambda row: row.measured.digest):
        differing = [row for row in others if sentence_key(row.spoken) != sentence_key(first.spoken)]
        for row in others:
            if row in differing:
                row.flag(Reason.SAME_AUDIO, other=row.place_of(first))
            else:
                row.drop(Reason.DUPLICATE, other=row.place_of(first))
        if differing:
            first.flag(Reason.SAME_AUDIO, other=first.place_of(differing[0]))


def _flag_copies(rows: list[Utterance]) -> None:
    """A copy at another level or in another format keeps its length and its outline."""
    kept = [row for row in rows if not row.is_dropped]
    for readings in _grouped(kept, lambda row: sentence_key(row.spoken)):
        readings.sort(key=lambda row: row.measured.speaking)
        for at, row in enumerate(readings):
            for other in readings[max(0, at - 3) : at]:
                if abs(row.measured.speaking - other.measured.speaking) < 0.05 and _sound_alike(row, other):
                    first, second = sorted((row, other), key=lambda row: (row.file, row.line))
                    second.flag(Reason.SOUNDS_THE_SAME, other=second.place_of(first))
                    break


def _sound_alike(*rows: Utterance) -> bool:
    first, second = (np.frombuffer(bytes.fromhex(row.measured.outline), np.int8) for row in rows)
    return len(first) == len(second) and bool(np.abs(first - second).mean() < 0.6)


def _judge_against_speaker(rows: list[Utterance]) -> None:
    usual_rate = median(row.letters_a_second or 0 for row in rows) or 1
    # Where most clips have an abrupt edge, they were trimmed tightly.
    starts_softly = median(row.measured.opening for row in rows) <= _ABRUPT_START_DB
    ends_softly = median(row.measured.closing for row in rows) <= _ABRUPT_END_DB
    for row in rows:
        judge_edges(row, starts_softly, ends_softly)
        rate = row.letters_a_second or 0
        ratio = rate / usual_rate
        if rate > _IMPOSSIBLE_LETTERS_A_SECOND:
            row.drop(Reason.TOO_FAST, rate=rate, ratio=ratio)
        elif ratio > _PACE_RATIO:
            row.flag(Reason.TOO_FAST, rate=rate, ratio=ratio)
        elif ratio < 1 / _PACE_RATIO:
            row.flag(Reason.TOO_SLOW, rate=rate, ratio=ratio)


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
