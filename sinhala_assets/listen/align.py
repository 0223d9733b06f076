"""Lays a text's sounds over a clip's frames, and measures where they do not fit."""

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.listen.sounds import ALIKE, ANY, SOUNDS
from sinhala_assets.weights.source import Floats

# What a frame costs inside a word of unknown sounds, so that such a word does not swallow its neighbours.
_COST_OF_ANY, _COST_OF_ALIKE = 0.2, 2.0
RATE, FRAMES_A_SECOND = 16000, 50


def best_sounds(scores: Floats) -> list[tuple[int, str]]:
    """The sounds that the head hears with no text to go by, each with its frame."""
    best = scores.argmax(axis=1)
    starts = np.flatnonzero((best != np.append(0, best[:-1])) & (best > 0))
    return [(int(frame), SOUNDS[best[frame] - 1]) for frame in starts]


def align(scores: Floats, sounds: str) -> tuple[NDArray[np.intp], Floats] | None:
    """Finds the best CTC path. Returns, for each frame, its state and what it costs beyond the best class.

    State 2n + 1 is sound n, and even states are blanks. None if there are too few frames for the sounds.
    """
    costs = np.column_stack([scores.max(axis=1, keepdims=True) - scores, np.full(len(scores), _COST_OF_ANY)])
    own = costs.copy()
    for pair in ALIKE:
        both = [SOUNDS.index(sound) + 1 for sound in pair]
        costs[:, both] = np.minimum(costs[:, both], own[:, both[::-1]] + _COST_OF_ALIKE)
    classes = np.zeros(2 * len(sounds) + 1, int)
    classes[1::2] = [(SOUNDS + ANY).index(sound) + 1 for sound in sounds]
    costs = costs[:, classes].astype(np.float32)
    # A path may jump over a blank, unless the same sound is on both sides of it.
    jump = np.where((classes > 0) & (classes != np.roll(classes, 2)), 0, np.inf).astype(np.float32)
    totals = np.full((len(scores) + 1, len(classes) + 2), np.inf, np.float32)
    totals[0, 2] = 0
    for before, now, cost in zip(totals, totals[1:], costs, strict=False):
        now[2:] = np.minimum(np.minimum(before[2:], before[1:-1]), before[:-2] + jump) + cost
    state = len(classes) - 1 - int(totals[-1, -2] < totals[-1, -1])
    if totals[-1, state + 2] == np.inf:
        return None
    path = np.zeros(len(scores), np.intp)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        jumped, stepped, stayed = totals[frame, state : state + 3].tolist()
        options = [stayed, stepped, jumped + jump[state]]
        state -= options.index(min(options))
    return path, costs[np.arange(len(scores)), path]
