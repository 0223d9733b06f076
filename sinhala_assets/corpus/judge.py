"""From measurements to verdicts. Only the plainly unusable is dropped; the doubtful is flagged."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from statistics import median

import numpy as np

from sinhala_assets.corpus.misfits import MISFIT, drop_misfits
from sinhala_assets.corpus.pairing import length_of
from sinhala_assets.corpus.utterance import Utterance, kind_of
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import letters, sentence_of

_CLIPPED, _HOPELESSLY_CLIPPED = 0.002, 0.2
_LOST = 0.1
_QUIET_DB, _NOISY_DB, _NARROW_HZ = -42, 15, 4500
_ABRUPT_START_DB, _ABRUPT_END_DB = -6, -13
_SHORTENED = 1.2
# One real reader's sentences ran at 0.7 to 1.3 of his median rate.
_RATE_RATIO, _WIDEST_RATE_RATIO = 1.45, 2.0
# In letters a second: the rates of honest reading, where a speaker has too few clips to have their own.
_USUAL_RATES, _FEWEST_CLIPS = (5, 22), 5
_UNLIKELY_RATE, _IMPOSSIBLE_RATE = 30, 60
_SHORT_TEXT = 12
_LOOP_ROWS = 10
# A speaker with more abrupt ends than this share has had their clips trimmed tightly.
_TRIMMED_SHARE = 0.2


def judge(rows: list[Utterance]) -> None:
    """For rows whose clips have been measured without a fault."""
    for row in rows:
        row.letters_a_second = letters(row.spoken) / row.measured.speaking
        _judge_sound(row)
    drop_misfits(rows)
    # The listener has settled what these only guess at.
    unheard = [row for row in rows if not row.hearing]
    _judge_loops(unheard)
    _judge_duplicates(rows)
    for own in _grouped(unheard, lambda row: row.speaker):
        _judge_against_speaker(own)
    for row in unheard:
        if re.search(r"\d", row.text) and row.spoken != normalize(row.text):
            row.flag("numbers expanded: the speaker may have read them otherwise")
        if row.guessed:
            row.flag(f"Latin words: {row.guessed} with a guessed reading")


def _grouped(rows: Iterable[Utterance], key: Callable[[Utterance], Hashable]) -> Iterable[list[Utterance]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups.values()


def _judge_sound(row: Utterance) -> None:
    found = row.measured
    if found.lost > 0.01:
        (row.drop if found.lost > _LOST else row.flag)(
            f"truncated: {found.lost:.0%} of it is not in the file"
        )
    if found.clipped > _CLIPPED:
        verdict = row.drop if found.clipped > _HOPELESSLY_CLIPPED else row.flag
        verdict(f"clipped: {min(1, found.clipped):.1%} of its samples")
    if found.snr < _NOISY_DB:
        row.flag(f"noisy: speech is {found.snr:.0f} dB above the noise")
    if found.level < _QUIET_DB:
        row.flag(f"quiet: speech is at {found.level:.0f} dBFS")
    if found.bandwidth < _NARROW_HZ:
        row.flag(f"narrow band: little above {found.bandwidth / 1000:.1f} kHz")
    if row.hearing and row.hearing.lacks_start and found.opening > _ABRUPT_START_DB:
        _flag_cut(row, "starts", found.opening)
    if row.hearing and row.hearing.lacks_end and found.closing > _ABRUPT_END_DB:
        _flag_cut(row, "ends", found.closing)


def _flag_cut(row: Utterance, edge: str, level: float) -> None:
    # Noise would pass for speech at the edges.
    if row.measured.snr >= _NOISY_DB:
        row.flag(f"cut off: it {edge} at {level:+.0f} dB from its speech level")


def _judge_loops(rows: list[Utterance]) -> None:
    """A recogniser that made the transcript may have stuck on one text."""
    for _, group in groupby(rows, lambda row: (row.file, row.speaker, sentence_of(row.spoken))):
        if len(run := list(group)) >= _LOOP_ROWS:
            for row in run:
                row.drop(f"repeated text: {len(run)} clips in a row have it, from line {run[0].line}")


def _judge_duplicates(rows: list[Utterance]) -> None:
    for first, *others in _grouped(
        (row for row in rows if kind_of(row.reason) != MISFIT), lambda row: row.measured.digest
    ):
        differ = [row for row in others if sentence_of(row.spoken) != sentence_of(first.spoken)]
        for row in others:
            if row in differ:
                row.flag(f"duplicate: the same audio as {row.place_of(first)}, with another text")
            else:
                row.drop(f"duplicate: the same audio and text as {row.place_of(first)}")
        if differ:
            first.flag(f"duplicate: the same audio as {first.place_of(differ[0])}, with another text")
    # A copy at another level or in another format keeps its length and its outline.
    for readings in _grouped(
        (row for row in rows if row.status != "dropped"), lambda row: sentence_of(row.spoken)
    ):
        readings.sort(key=lambda row: row.measured.speaking)
        for at, row in enumerate(readings):
            for other in readings[max(0, at - 3) : at]:
                if abs(row.measured.speaking - other.measured.speaking) < 0.05 and _sound_alike(row, other):
                    first, second = sorted((row, other), key=lambda row: (row.file, row.line))
                    second.flag(f"duplicate: it sounds the same as {second.place_of(first)}")
                    break


def _sound_alike(*rows: Utterance) -> bool:
    first, second = (np.frombuffer(bytes.fromhex(row.measured.outline), np.int8) for row in rows)
    return len(first) == len(second) and bool(np.abs(first - second).mean() < 0.6)


def _judge_against_speaker(rows: list[Utterance]) -> None:
    paces = [math.log(length_of(row.spoken) / row.measured.speaking) for row in rows]
    usual = median(paces)
    # Several people under one name spread more widely than one does.
    spread = 1.48 * median(abs(pace - usual) for pace in paces)
    limit = min(max(_RATE_RATIO, math.exp(3 * spread)), _WIDEST_RATE_RATIO)
    is_trimmed = len(rows) >= _FEWEST_CLIPS and median(row.measured.speech_start for row in rows) < 0.05
    abrupt = sum(row.measured.closing > _ABRUPT_END_DB for row in rows)
    ends_trimmed = abrupt >= 3 and abrupt > _TRIMMED_SHARE * len(rows)
    for row, pace in zip(rows, paces, strict=True):
        rate, ratio = row.letters_a_second or 0, math.exp(pace - usual)
        # A tightly trimmed clip may well start abruptly, so there some speech must be missing too.
        if row.measured.opening > _ABRUPT_START_DB and (ratio > _SHORTENED or not is_trimmed):
            _flag_cut(row, "starts", row.measured.opening)
        if row.measured.closing > _ABRUPT_END_DB and (ratio > _SHORTENED or not ends_trimmed):
            _flag_cut(row, "ends", row.measured.closing)
        said = f"{rate:.1f} letters a second"
        if len(rows) >= _FEWEST_CLIPS:
            own_limit = _WIDEST_RATE_RATIO if letters(row.spoken) < _SHORT_TEXT else limit
            fast, slow = ratio > own_limit, ratio < 1 / own_limit
            said += f", {ratio:.2f} of its speaker's pace"
        else:
            fast, slow = rate > _USUAL_RATES[1], math.exp(pace) < _USUAL_RATES[0]
        if rate > _IMPOSSIBLE_RATE or (rate > _UNLIKELY_RATE and ratio > 2.5):
            row.drop(f"too fast: {said}")
        elif fast or slow:
            row.flag(f"too {'fast' if fast else 'slow'}: {said}")
