"""Lays a text's phonemes over a clip's frames, and measures where they do not fit."""

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.listen.phonemes import ALIKE, ANY, PHONEMES
from sinhala_assets.weights.source import Floats

# What a frame costs inside a word of unknown phonemes, so that such a word does not swallow its neighbours.
_COST_OF_ANY = 0.2
_COST_OF_ALIKE = 2.0
RATE = 16000
FRAMES_A_SECOND = 50


def best_phonemes(scores: Floats) -> list[tuple[int, str]]:
    """Decodes the scores greedily, with no text to go by. Returns each phoneme with its frame."""
    best = scores.argmax(axis=1)
    starts = np.flatnonzero((best != np.append(0, best[:-1])) & (best > 0))
    return [(int(frame), PHONEMES[best[frame] - 1]) for frame in starts]


def phoneme_costs(scores: Floats) -> Floats:
    """Returns each class's cost in each frame, against the best class. The last column is for ANY."""
    own = scores.max(axis=1, keepdims=True) - scores
    costs = np.column_stack([own, np.full(len(own), _COST_OF_ANY, np.float32)])
    for pair in ALIKE:
        both = [PHONEMES.index(phoneme) + 1 for phoneme in pair]
        costs[:, both] = np.minimum(costs[:, both], own[:, both[::-1]] + _COST_OF_ALIKE)
    return costs


def ctc_states(phonemes: str) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Returns each state's class, and whether a path may jump to it. State 2n + 1 is phoneme n."""
    classes = np.zeros(2 * len(phonemes) + 1, np.intp)
    classes[1::2] = [(PHONEMES + ANY).index(phoneme) + 1 for phoneme in phonemes]
    return classes, (classes > 0) & (classes != np.roll(classes, 2))


class Viterbi:
    """The best paths along a chain of states. `costs` is [frame, state], and `start` the totals before."""

    def __init__(self, start: Floats, costs: Floats, may_jump: NDArray[np.bool_]) -> None:
        self._jump = np.where(may_jump, 0, np.inf).astype(np.float32)
        self._totals = np.full((len(costs) + 1, len(start) + 2), np.inf, np.float32)
        self._totals[0, 2:] = start
        for before, now, cost in zip(self._totals, self._totals[1:], costs, strict=False):
            now[2:] = np.minimum(np.minimum(before[2:], before[1:-1]), before[:-2] + self._jump) + cost
        self.totals = self._totals[-1, 2:]

    def path_to(self, state: int) -> NDArray[np.intp]:
        """Traces the best path to a state: the state before the first frame, and then each frame's."""
        path = [state]
        for totals in self._totals[-2::-1]:
            jumped, stepped, stayed = totals[state : state + 3].tolist()
            options = [stayed, stepped, jumped + self._jump[state]]
            state -= options.index(min(options))
            path.append(state)
        return np.array(path[::-1])


def align(scores: Floats, phonemes: str) -> tuple[NDArray[np.intp], Floats] | None:
    """Finds the best CTC path, as each frame's state and cost. None if the phonemes need more frames."""
    classes, may_jump = ctc_states(phonemes)
    costs = phoneme_costs(scores)[:, classes]
    start = np.full(len(classes), np.inf, np.float32)
    start[0] = 0
    paths = Viterbi(start, costs, may_jump)
    state = len(classes) - 1 - int(paths.totals[::-1][:2].argmin())
    if paths.totals[state] == np.inf:
        return None
    path = paths.path_to(state)[1:]
    return path, costs[np.arange(len(scores)), path]
