"""Cuts a long recording into the sentences of its script, given what a head heard in it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from sinhala_assets.audio.io import LONGEST
from sinhala_assets.listen.align import FRAMES_A_SECOND, best_phonemes
from sinhala_assets.listen.locate import locate
from sinhala_assets.listen.pauses import SHORTEST_PAUSE, Span, pause_lengths
from sinhala_assets.listen.phonemes import ANY
from sinhala_assets.weights.source import Floats

# Frames of a pause that stay with the speech beside it, whose edges may be too soft to be found.
_MARGIN = 12
# A sentence of many more phonemes is sought in passages, so that a part of it can be left unread.
_PASSAGE_PHONEMES = 300
_FAR_WORSE = 0.35
_PHONEMES_IN_A_WORD = 8
_CLAUSE_FRAMES = 25
_SHORTEST_PART = 2 * FRAMES_A_SECOND
# Less is a breath or a noise.
_FEWEST_UNSCRIPTED_PHONEMES = 4
_FEWEST_UNSCRIPTED_FRAMES = 15


class Ending(IntEnum):
    WORD = 0
    CLAUSE = 1
    SENTENCE = 2


class Word(NamedTuple):
    """A piece of a script that is never cut. It has at least one phoneme."""

    phonemes: str
    ending: Ending


# Frames, and the phonemes that are said in them.
Piece = tuple[Span, str]


@dataclass(frozen=True)
class Recording:
    """`key` tells its sound from others, and `read` yields it at RATE. `guesses` are subtitles' own times."""

    name: str
    key: str
    read: Callable[[], Iterable[Floats]]
    seconds: float
    words: list[Word]
    guesses: list[Piece]


class Cut(NamedTuple):
    """The words from `first` up to `last`, and the frames in which they are said."""

    first: int
    last: int
    start: int
    end: int


@dataclass(frozen=True)
class Cutting:
    """`found` is the matched share of the script or of the speech, whichever is more."""

    cuts: list[Cut]
    unscripted: list[Span]
    found: float
    error_rate: float

    @property
    def quality(self) -> float:
        """From 0 to 1, to choose among attempts."""
        return self.found * max(0, 1 - self.error_rate)

    @property
    def is_usable(self) -> bool:
        """Otherwise the matches are chance."""
        return self.found > 0.2 and self.error_rate < 0.55

    @property
    def is_trusted(self) -> bool:
        """Otherwise one cut in ten or more is wrong."""
        return self.is_usable and self.error_rate < 0.35

    @property
    def is_settled(self) -> bool:
        """Says whether more learning would change little."""
        return self.found > 0.8 and self.error_rate < 0.25


def passages_of(words: list[Word]) -> list[range]:
    """Returns the range of words of each sentence, or of each part of a very long one."""
    sentences = pairwise([0, *(at for at, word in enumerate(words, 1) if word.ending == Ending.SENTENCE)])
    passages = []
    for first, last in sentences:
        left = sum(len(word.phonemes) for word in words[first:last])
        count = 0
        for at in range(first, last):
            count += len(words[at].phonemes)
            left -= len(words[at].phonemes)
            is_full = count > _PASSAGE_PHONEMES / (2 if words[at].ending else 1) and left > _PASSAGE_PHONEMES
            if is_full or at + 1 == last:
                passages.append(range(first, at + 1))
                first = at + 1
                count = 0
    return passages


def phonemes_in(words: list[Word], first: int, last: int) -> str:
    """Joins the phonemes of the words from `first` up to `last`."""
    return "".join(word.phonemes for word in words[first:last])


def cut_recording(scores: Floats, levels: Floats, words: list[Word]) -> Cutting:
    """Finds each sentence, given a head's log-probabilities and levels in dB. The last word must end one."""
    pauses = pause_lengths(levels)
    passages = passages_of(words)
    texts = [phonemes_in(words, own.start, own.stop) for own in passages]
    located = locate(scores, pauses, texts)
    heard = best_phonemes(scores)
    heard_at = np.array([frame for frame, _ in heard])
    said = "".join(phoneme for _, phoneme in heard)

    def heard_in(start: int, end: int) -> str:
        return said[slice(*np.searchsorted(heard_at, (start, end)))]

    rates = {at: _error_rate(texts[at], heard_in(found.before, found.after)) for at, found in located.items()}
    # An unread sentence may have been laid over unscripted speech of about its length.
    limit = _FAR_WORSE + float(np.median([*rates.values()] or [0]))
    located = {at: found for at, found in located.items() if rates[at] < limit}
    # The frames of each word's first and last phoneme.
    times = np.zeros((len(words), 2), np.intp)
    sentences: list[Cut] = []
    for at, found in located.items():
        own = passages[at]
        ends = np.cumsum([len(words[word].phonemes) for word in own])
        times[own] = np.column_stack([found.frames[[0, *ends[:-1]]], found.frames[ends - 1]])
        cut = Cut(own.start, own.stop, _start(pauses, found.before), _end(pauses, found.after))
        goes_on = at - 1 in located and words[own.start - 1].ending != Ending.SENTENCE
        if goes_on and len(heard_in(sentences[-1].end, cut.start)) < _FEWEST_UNSCRIPTED_PHONEMES:
            cut = sentences.pop()._replace(last=cut.last, end=cut.end)
        sentences.append(cut)
    cuts = [part for cut in sentences for part in _parts(cut, words, times, pauses)]
    unscripted = []
    gaps = zip([0, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), len(pauses)], strict=True)
    for end, start in gaps:
        speech = end + np.flatnonzero(pauses[end:start] < SHORTEST_PAUSE)
        is_long = len(speech) >= _FEWEST_UNSCRIPTED_FRAMES
        if is_long and len(heard_in(end, start)) >= _FEWEST_UNSCRIPTED_PHONEMES:
            unscripted.append(Span(max(end, int(speech[0]) - _MARGIN), min(start, int(speech[-1]) + _MARGIN)))
    pairs = [(phonemes_in(words, cut.first, cut.last), heard_in(cut.start, cut.end)) for cut in cuts]
    matched = sum(len(phonemes) for phonemes, _ in pairs)
    of_the_speech = sum(cut.end - cut.start for cut in cuts) / max(1, int((pauses < SHORTEST_PAUSE).sum()))
    return Cutting(
        cuts,
        unscripted,
        found=min(1, max(matched / sum(len(word.phonemes) for word in words), of_the_speech)),
        error_rate=sum(_error_rate(*pair) * len(pair[0]) for pair in pairs) / matched if matched else 1,
    )


def _error_rate(phonemes: str, heard: str) -> float:
    errors = Levenshtein.distance(phonemes, heard) - _PHONEMES_IN_A_WORD * phonemes.count(ANY)
    return max(0, errors) / len(phonemes)


def _pause_at(pauses: NDArray[np.intp], frame: int) -> Span:
    length = int(pauses[frame])
    start = frame - int(np.append(pauses[max(0, frame - length) : frame][::-1], 0).argmin())
    return Span(start, start + length)


def _start(pauses: NDArray[np.intp], frame: int) -> int:
    """Where the speech after a frame's pause starts. Row ids hold this, so it depends on the pause alone."""
    start, end = _pause_at(pauses, frame)
    return max(end - _MARGIN, start and (start + end) // 2)


def _end(pauses: NDArray[np.intp], frame: int) -> int:
    start, end = _pause_at(pauses, frame)
    return min(start + _MARGIN, end if end == len(pauses) else (start + end) // 2)


def _parts(cut: Cut, words: list[Word], times: NDArray[np.intp], pauses: NDArray[np.intp]) -> Iterator[Cut]:
    """Cuts a sentence that is too long to train on: at a clause with a pause, or else at a long pause."""
    longest = int(LONGEST * FRAMES_A_SECOND)
    while cut.end - cut.start > longest:
        options: list[tuple[bool, int, int, int]] = []
        for at in range(cut.first + 1, cut.last):
            after = times[at - 1, 1]
            before = times[at, 0]
            if before > cut.start + longest and options:
                break
            between = pauses[after:before]
            frame = int(after + between.argmax()) if between.any() else int(after + before) // 2
            is_central = cut.start + _SHORTEST_PART < frame < cut.end - _SHORTEST_PART
            is_clause = words[at - 1].ending == Ending.CLAUSE and pauses[frame] >= SHORTEST_PAUSE
            needs_one_cut = cut.end - frame <= longest
            merit = pauses[frame] + _CLAUSE_FRAMES * is_clause + SHORTEST_PAUSE * needs_one_cut
            options.append((is_central, merit, at, frame))
        if not options:
            break
        *_, at, frame = max(options)
        yield cut._replace(last=at, end=_end(pauses, frame))
        cut = cut._replace(first=at, start=_start(pauses, frame))
    yield cut
