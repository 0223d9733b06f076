"""Finds the pauses in a long recording."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.listen.align import FRAMES_A_SECOND
from sinhala_assets.weights.source import Floats

# Levels are compared within this many frames, since a long recording's noise and loudness drift.
_STRETCH = 30 * FRAMES_A_SECOND
# A shorter burst is a click, and a shorter gap is a stop consonant.
_SHORTEST_SOUND = 3
SHORTEST_PAUSE = 7


class Span(NamedTuple):
    """Frames from `start` up to `end`."""

    start: int
    end: int


def runs_of(flags: NDArray[np.bool_]) -> list[Span]:
    """Returns each stretch in which the flags are true."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [Span(*run) for run in edges.reshape(-1, 2).tolist()]


def pause_lengths(levels: Floats) -> NDArray[np.intp]:
    """Gives each frame the length of the pause that it is in, or 0. `levels` are in dB."""
    limits = []
    for stretch in np.array_split(levels, max(1, len(levels) // _STRETCH)):
        floor, loud = np.percentile(stretch, (3, 90))
        limits.append(np.full(len(stretch), max(floor + max(3, 0.2 * (loud - floor)), loud - 35)))
    is_quiet = levels < np.concatenate(limits)
    lengths = np.zeros(len(levels), np.intp)
    for start, end in runs_of(~is_quiet):
        is_quiet[start:end] = end - start < _SHORTEST_SOUND
    for start, end in runs_of(is_quiet):
        lengths[start:end] = end - start
    return lengths
