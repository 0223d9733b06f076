"""Learns to cut long recordings from nothing but their scripts. Importing this imports torch.

Heads learn from a first guess at each sentence, cut the recording, and learn again until the cuts settle.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from sinhala_assets.listen.align import FRAMES_A_SECOND, RATE
from sinhala_assets.listen.cuts import Cutting, Piece, Recording, cut_recording, passages_of, phonemes_in
from sinhala_assets.listen.features import Features
from sinhala_assets.listen.first_guess import guess_spans, hiss_of
from sinhala_assets.listen.listener import Listener, in_parallel
from sinhala_assets.listen.pauses import Span, pause_lengths
from sinhala_assets.listen.phonemes import ANY
from sinhala_assets.weights.source import Floats

_FRAME = RATE // FRAMES_A_SECOND
# The encoder hears a window at a time, which ends at the quietest moment within 2 s of this length.
_WINDOW_SECONDS = 10
# The steps of each round.
_STEPS = (200, 500, 900)
_LEAST_GAIN = 0.03
_LONGEST_PIECE = 40 * FRAMES_A_SECOND


@dataclass(frozen=True)
class Sample:
    """The first `windows` of a recording, with each frame's features, level and hiss."""

    recording: Recording
    windows: int
    frames: Any
    levels: Floats
    hiss: Floats


class Attempt(NamedTuple):
    """What a pair of heads made of some samples."""

    listener: Listener
    scores: list[Floats]
    cuttings: list[Cutting]

    @property
    def quality(self) -> float:
        """The cuttings' mean quality, weighted by their lengths."""
        qualities = [cutting.quality for cutting in self.cuttings]
        return float(np.average(qualities, weights=[*map(len, self.scores)]))

    @property
    def is_settled(self) -> bool:
        """Whether every cutting is."""
        return all(cutting.is_settled for cutting in self.cuttings)


def _windows(samples: Iterable[Floats]) -> Iterator[Floats]:
    """Each has an even number of frames."""
    left = np.zeros(0, np.float32)
    first = (_WINDOW_SECONDS - 2) * RATE
    last = (_WINDOW_SECONDS + 2) * RATE
    for more in samples:
        left = np.concatenate([left, more])
        while len(left) > last + RATE:
            end = first + 2 * _FRAME * int(left[first:last].reshape(-1, 2 * _FRAME).var(axis=1).argmin())
            yield left[:end]
            left = left[end:]
    yield np.pad(left, (0, 2 * _FRAME - len(left) % (2 * _FRAME)))


def _levels(window: Floats) -> Floats:
    levels: Floats = 10 * np.log10(window.reshape(-1, _FRAME).var(axis=1) + 1e-10)
    return levels


def read_sample(recording: Recording, features: Features, seconds: float) -> Sample:
    """Encodes about the first `seconds` of a recording."""
    windows = in_parallel(
        f"Reading {recording.name}",
        lambda window: (features(window), _levels(window), hiss_of(window)),
        islice(_windows(recording.read()), round(seconds / _WINDOW_SECONDS)),
        round(min(seconds, recording.seconds) / _WINDOW_SECONDS),
    )
    frames, levels, hiss = zip(*windows, strict=True)
    return Sample(recording, len(frames), torch.cat(frames), np.concatenate(levels), np.concatenate(hiss))


def _score(listener: Listener, frames: Any, taught: list[tuple[Span, int]]) -> Floats:
    """The first head's scores, except in the spans that it was `taught`, and may have memorised."""
    scores, others = (listener.scores(frames, head) for head in (0, 1))
    for span in (span for span, head in taught if head == 0):
        scores[slice(*span)] = others[slice(*span)]
    return scores


def attempt(listener: Listener, samples: list[Sample], taught: list[list[tuple[Span, int]]]) -> Attempt:
    """Cuts samples with a listener. `taught` has each sample's spans that were learnt, with their heads."""
    scores = [_score(listener, sample.frames, spans) for sample, spans in zip(samples, taught, strict=True)]
    cuttings = [
        cut_recording(own, sample.levels, sample.recording.words)
        for sample, own in zip(samples, scores, strict=True)
    ]
    return Attempt(listener, scores, cuttings)


def score_the_rest(
    sample: Sample, scores: Floats, features: Features, listener: Listener
) -> tuple[Floats, Floats]:
    """Returns the scores and levels of the whole recording, given the `scores` of its sample."""
    recording = sample.recording
    rest = in_parallel(
        f"Listening to {recording.name}",
        lambda window: (listener.scores(features(window), 0), _levels(window)),
        islice(_windows(recording.read()), sample.windows, None),
        round(recording.seconds / _WINDOW_SECONDS) - sample.windows,
    )
    whole, levels = map(np.concatenate, zip((scores, sample.levels), *rest, strict=True))
    return whole, levels


def _first_guess(sample: Sample) -> list[Piece]:
    recording = sample.recording
    if recording.guesses:
        return [piece for piece in recording.guesses if piece[0].end <= len(sample.levels)]
    phonemes = [phonemes_in(recording.words, own.start, own.stop) for own in passages_of(recording.words)]
    share = min(1, len(sample.levels) / FRAMES_A_SECOND / recording.seconds)
    spans = guess_spans(pause_lengths(sample.levels), sample.hiss, phonemes, share)
    return [(span, phonemes[at]) for at, span in spans.items()]


def _pieces(sample: Sample, cutting: Cutting) -> list[Piece]:
    words = sample.recording.words
    return [(Span(cut.start, cut.end), phonemes_in(words, cut.first, cut.last)) for cut in cutting.cuts]


def _can_teach(frames: int, phonemes: str) -> bool:
    return bool(phonemes) and ANY not in phonemes and 1.2 * len(phonemes) + 4 < frames < _LONGEST_PIECE


def learn_to_cut(samples: list[Sample], clips: list[tuple[Any, str]], device: Any) -> Iterator[Attempt]:
    """Yields each round's attempt. `clips` are frames whose phonemes are known, and are learnt too."""
    pieces = [*map(_first_guess, samples)]
    quality = 0.0
    clips = [clip for clip in clips if _can_teach(len(clip[0]), clip[1])]
    for steps in _STEPS:
        halves = [clips[0::2], clips[1::2]]
        taught: list[list[tuple[Span, int]]] = [[] for _ in samples]
        for sample, own, spans in zip(samples, pieces, taught, strict=True):
            for span, phonemes in own:
                if _can_teach(span.end - span.start, phonemes):
                    head = int(len(halves[1]) < len(halves[0]))
                    spans.append((span, head))
                    halves[head].append((sample.frames[slice(*span)], phonemes))
        if not all(halves):
            return
        found = attempt(Listener.learn(halves, device, steps), samples, taught)
        yield found
        if found.is_settled or found.quality < quality + _LEAST_GAIN:
            return
        pieces = [
            _pieces(sample, cutting) if cutting.is_trusted else before
            for sample, cutting, before in zip(samples, found.cuttings, pieces, strict=True)
        ]
        quality = found.quality
