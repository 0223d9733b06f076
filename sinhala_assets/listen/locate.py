"""Finds where each passage of a script is said in a long recording, in linear time and memory.

Between two passages lies a filler state, which takes any speech. On each side of it is a cut state, which is
cheap only in a pause. A path may skip from a filler to any later one, which leaves passages unread.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.listen.align import Viterbi, best_phonemes, ctc_states, phoneme_costs
from sinhala_assets.listen.pauses import SHORTEST_PAUSE, Span, runs_of
from sinhala_assets.listen.phonemes import PHONEMES
from sinhala_assets.weights.source import Floats

_ANY, _FILLER, _CUT = range(len(PHONEMES) + 1, len(PHONEMES) + 4)
# What a path pays for a phoneme that is heard in the filler, and for a phoneme that it leaves unread.
_COST_OF_UNSCRIPTED = 3.5
_COST_OF_UNREAD = 0.7
# And for each frame inside a passage, so that none is stretched over its neighbour's speech.
_COST_OF_WAITING = 0.05
_MOST_COST = 10.0
_COST_OF_NO_PAUSE = 8.0
_FULL_PAUSE = 20
_LONGEST_BLOCK = 250
_PADDING = 10
# An anchor is a run of phonemes that is both heard and in the script. The path is sought between near ones.
_ANCHOR_PHONEMES = 7
_MOST_REPEATS = 30
_NEAR_ANCHORS = 25
_MARGIN_STATES = 100
_MOST_STATES = 10_000
# A shorter chain, against the phonemes heard, may be common words that match by chance.
_FEWEST_ANCHORS = 0.08


@dataclass(frozen=True)
class Located:
    """The frames of the cuts before and after a passage, and the frame of each of its phonemes."""

    before: int
    after: int
    frames: NDArray[np.intp]


def locate(scores: Floats, pauses: NDArray[np.intp], passages: list[str]) -> dict[int, Located]:
    """Returns the passages that were read, by their place in the list. Each is a string of phonemes."""
    gap = np.array([_CUT, _FILLER, _CUT]), np.array([True, False, True])
    chain = [gap]
    for phonemes in passages:
        classes, may_jump = ctc_states(phonemes)
        may_jump[1] = True
        chain += [(classes, may_jump), gap]
    classes, may_jump = map(np.concatenate, zip(*chain, strict=True))
    phonemes_at = np.flatnonzero((classes > 0) & (classes < _FILLER))
    frames, places = _anchors(scores, "".join(passages))
    anchors = (
        np.array([0, *(frames + _PADDING), len(scores) + 2 * _PADDING]),
        np.array([0, *phonemes_at[places], len(classes)]),
    )
    path = _best_path(_costs(scores, pauses), classes, may_jump, _blocks(pauses), anchors)
    found = {}
    for at, (first, last) in enumerate(pairwise(np.flatnonzero(classes == _FILLER))):
        # Paths never go back, so the states are sorted.
        entered = np.searchsorted(path, np.arange(first + 2, last)) - _PADDING
        if entered[0] < entered[-1]:
            entered = np.clip(entered, 1, len(scores) - 1)
            found[at] = Located(int(entered[0]) - 1, int(entered[-1]), entered[1:-1:2])
    return found


def _costs(scores: Floats, pauses: NDArray[np.intp]) -> Floats:
    """A column for each class, with silence added at both ends."""
    costs = np.minimum(phoneme_costs(scores), _MOST_COST)
    filler = np.minimum(costs[:, 0], _COST_OF_UNSCRIPTED + costs[:, 1:_ANY].min(axis=1))
    # What the head hears in a long pause is noise.
    costs[pauses >= _FULL_PAUSE, 0] = filler[pauses >= _FULL_PAUSE] = 0
    cut = costs[:, 0] + _COST_OF_NO_PAUSE / 2 * np.maximum(1 - pauses / _FULL_PAUSE, 0)
    costs[:, _ANY] = filler + _COST_OF_WAITING / 3
    costs[:, :_ANY] += _COST_OF_WAITING
    costs = np.column_stack([costs, filler, cut]).astype(np.float32)
    silence = np.full((_PADDING, _CUT + 1), np.inf, np.float32)
    silence[:, [_FILLER, _CUT]] = 0
    return np.concatenate([silence, costs, silence])


def _blocks(pauses: NDArray[np.intp]) -> list[Span]:
    """Stretches from pause to pause. Passages are skipped between them."""
    middles = [(start + end) // 2 + _PADDING for start, end in runs_of(pauses >= SHORTEST_PAUSE)]
    ends = [0, *middles, len(pauses) + 2 * _PADDING]
    starts = [at for start, end in pairwise(ends) for at in range(start, end, _LONGEST_BLOCK)]
    return [Span(*block) for block in pairwise([*starts, ends[-1]])]


def _anchors(scores: Floats, script: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The longest chain of anchors that keeps its order, as frames and places in the script."""
    places = defaultdict(list)
    for at in range(len(script) - _ANCHOR_PHONEMES + 1):
        places[script[at : at + _ANCHOR_PHONEMES]].append(at)
    heard = best_phonemes(scores)
    said = "".join(phoneme for _, phoneme in heard)
    # A longest increasing subsequence: the chain of each length that ends soonest, as a linked list.
    ends: list[int] = []
    chains: list[int] = []
    links: list[tuple[int, int, int]] = []
    for at, (frame, _) in enumerate(heard):
        own = places.get(said[at : at + _ANCHOR_PHONEMES], [])
        for place in reversed(own) if len(own) <= _MOST_REPEATS else ():
            length = bisect_left(ends, place)
            if ends[length : length + 1] != [place]:
                links.append((frame, place, chains[length - 1] if length else -1))
                ends[length : length + 1] = [place]
                chains[length : length + 1] = [len(links) - 1]
    chain = []
    link = chains[-1] if chains else -1
    while link >= 0:
        frame, place, link = links[link]
        chain.append((frame, place))
    is_sure = len(chain) > _FEWEST_ANCHORS * min(len(heard), len(script))
    frames, phonemes = np.array(chain[::-1] if is_sure else [], np.intp).reshape(-1, 2).T
    return frames, phonemes


def _band(block: Span, frames: NDArray[np.intp], states: NDArray[np.intp]) -> slice:
    near = np.add(np.searchsorted(frames, block), (-_NEAR_ANCHORS, _NEAR_ANCHORS))
    first, last = np.clip(near, 0, len(frames) - 1)
    middle = int(np.interp(sum(block) / 2, frames, states))
    low = max(0, states[first] - _MARGIN_STATES, middle - _MOST_STATES // 2)
    return slice(low, min(states[-1], states[last] + _MARGIN_STATES, middle + _MOST_STATES // 2))


def _best_path(
    costs: Floats,
    classes: NDArray[np.intp],
    may_jump: NDArray[np.bool_],
    blocks: list[Span],
    anchors: tuple[NDArray[np.intp], NDArray[np.intp]],
) -> NDArray[np.intp]:
    """Keeps only each block's first totals, and computes the block again on the way back."""

    def paths(block: Span, band: slice, start: Floats) -> Viterbi:
        return Viterbi(start, costs[slice(*block), classes[band]], may_jump[band])

    fillers = np.flatnonzero(classes == _FILLER)
    totals = np.full(len(classes), np.inf, np.float32)
    totals[fillers[0]] = 0
    band = slice(0)
    kept = []
    # What it costs to skip from each filler to the end. A phoneme has two states.
    unread = _COST_OF_UNREAD * (fillers[-1] - fillers) / 2
    for block in blocks:
        if_ending = totals[fillers] + unread
        best = np.minimum.accumulate(if_ending)
        was_skipped_to = best < if_ending
        waiting = best - unread
        totals[fillers] = waiting
        old = band
        band = _band(block, *anchors)
        kept.append((block, band, totals[band].copy(), was_skipped_to))
        totals[old] = np.inf
        totals[fillers] = waiting + costs[slice(*block), _FILLER].sum()
        totals[band] = paths(block, band, kept[-1][2]).totals
    state = int(fillers[(totals[fillers] + unread).argmin()])
    path = np.zeros(len(costs), np.intp)
    for block, band, start, was_skipped_to in reversed(kept):
        path[slice(*block)] = state
        if band.start <= state < band.stop:
            low = max(band.start, state - 2 * (block.end - block.start))
            reach = start[low - band.start : state + 1 - band.start]
            states = low + paths(block, slice(low, state + 1), reach).path_to(state - low)
            state = int(states[0])
            path[slice(*block)] = states[1:]
        if classes[state] == _FILLER:
            state = int(fillers[np.flatnonzero(~was_skipped_to[: np.searchsorted(fillers, state) + 1])[-1]])
    return path
