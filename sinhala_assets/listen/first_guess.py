"""Guesses where each sentence of a script is said, before anything has been learnt.

A sentence lies between two pauses, takes the time that its phonemes need, and hisses where it has a sibilant.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sinhala_assets.listen.align import FRAMES_A_SECOND, RATE
from sinhala_assets.listen.pauses import SHORTEST_PAUSE, Span, runs_of
from sinhala_assets.listen.phonemes import ANY, VOWELS
from sinhala_assets.weights.source import Floats

# How long each phoneme lasts, against a consonant.
_LENGTHS = {**dict.fromkeys(VOWELS[::2], 2), **dict.fromkeys(VOWELS[1::2], 4), ANY: 10}
_SIBILANTS = "සශචජ"
_PACES = np.exp(np.linspace(-0.3, 0.3, 13))
# In log-likelihood. Lengths miss by about 7%, and a sibilant's place by about 10 frames.
_COST_OF_A_GAP = 3.0
_GAIN_OF_A_SENTENCE = 0.5
_LENGTH_SPREAD = 0.07
_PLACE_SPREAD = 10
_SHORTEST_GAP = 5
_MOST_PAUSES_IN_A_SENTENCE = 32


def hiss_of(samples: Floats) -> Floats:
    """Returns each frame's power above 3.75 kHz against 0.3 to 2.5 kHz, in dB. Noise gets a low value."""
    size = RATE // FRAMES_A_SECOND
    power = np.abs(np.fft.rfft(samples.reshape(-1, size) * np.hanning(size))) ** 2
    low, high = (10 * np.log10(band.sum(axis=1) + 1e-9) for band in (power[:, 6:50], power[:, 75:]))
    return np.where(high > np.percentile(high, 10) + 4, high - low, -60).astype(np.float32)


def guess_spans(
    pauses: NDArray[np.intp], hiss: Floats, sentences: list[str], share: float
) -> dict[int, Span]:
    """Gives sentences their frames, in the first `share` of a recording. Some of both may be left out."""
    is_speech = pauses < SHORTEST_PAUSE
    if is_speech.sum() < FRAMES_A_SECOND:
        return {}
    starts, ends = np.array([(0, 0), *runs_of(pauses >= _SHORTEST_GAP), (len(pauses), len(pauses))]).T
    # Time is counted in frames of speech. A sentence that ends in a pause starts in one of the `earlier`.
    spoken = np.append(0, np.cumsum(is_speech))[starts]
    earlier = np.maximum(np.arange(len(spoken))[:, None] - np.arange(1, _MOST_PAUSES_IN_A_SENTENCE + 1), 0)
    times = spoken[:, None] - spoken[earlier]
    lengths = np.maximum(ends - starts, _SHORTEST_GAP)
    gains = np.clip(0.7 * np.log(lengths / np.median(lengths)), -3, 1)
    gains[[0, -1]] = 1
    places = [np.cumsum([_LENGTHS.get(phoneme, 1) for phoneme in phonemes]) for phonemes in sentences]
    needed = np.array([own[-1] + 3.0 for own in places])
    sibilants = [
        own[[phoneme in _SIBILANTS for phoneme in phonemes]] / whole
        for own, phonemes, whole in zip(places, sentences, needed, strict=True)
    ]
    odds = _odds_of_a_sibilant(hiss[is_speech], round(share * sum(map(len, sibilants))))
    needed *= spoken[-1] / share / needed.sum()
    within_reach = int(np.searchsorted(np.cumsum(needed), 1.5 * spoken[-1])) + 1
    fits = [
        odds[(spoken[earlier, None] + times[..., None] * own).astype(int)].sum(axis=2, dtype=np.float32)
        for own in sibilants[:within_reach]
    ]
    tries = (_choose(fits, needed * pace, np.log(np.maximum(times, 1)), earlier, gains) for pace in _PACES)
    middles = ((starts + ends) // 2).tolist()
    chosen = max(tries, key=lambda found: found[0])[1]
    return {at: Span(middles[first], middles[last]) for at, (first, last) in sorted(chosen.items())}


def _odds_of_a_sibilant(hiss: Floats, count: int) -> Floats:
    """For each frame, the log-odds that a sibilant is near. They are the `count` strongest peaks."""
    around = sliding_window_view(np.pad(hiss, 6, "edge"), 3).mean(axis=1)
    peaks = np.flatnonzero(around[5:-5] >= sliding_window_view(around, 11).max(axis=1))
    near = np.zeros(len(hiss) + 1)
    near[peaks[np.argsort(-around[peaks + 5], kind="stable")[:count]]] = 1
    reach = 3 * _PLACE_SPREAD
    near = np.convolve(near, np.exp(-((np.arange(-reach, reach + 1) / _PLACE_SPREAD) ** 2) / 2))[reach:-reach]
    odds: Floats = np.log(0.25 + 0.75 * near / (near.mean() + 1e-9))
    return odds


def _choose(
    fits: list[Floats], needed: Floats, log_times: Floats, earlier: NDArray[np.intp], gains: Floats
) -> tuple[float, dict[int, tuple[int, int]]]:
    """Dynamic programming. Returns the best gain, and the pauses before and after each chosen sentence."""
    # ended[n, p] is the best gain where sentence n - 1 ends in pause p, and before[n, p] the best up to both.
    ended, before = np.zeros((2, len(fits) + 1, len(gains)))
    firsts = np.zeros(ended.shape, np.intp)
    for at, (fit, frames) in enumerate(zip(fits, needed, strict=False)):
        ready = np.maximum(ended[at], before[at] - _COST_OF_A_GAP + gains)
        misses = (log_times - np.log(frames)) / (_LENGTH_SPREAD + 2 / (frames + 20))
        options = ready[earlier] + fit - misses**2 / 2
        firsts[at + 1] = earlier[np.arange(len(gains)), options.argmax(axis=1)]
        ended[at + 1] = options.max(axis=1) + gains + _GAIN_OF_A_SENTENCE
        ended[at + 1, 0] = -np.inf
        before[at + 1] = np.maximum.accumulate(np.maximum(before[at], ended[at + 1]))
    chosen: dict[int, tuple[int, int]] = {}
    at = len(fits)
    pause = len(gains) - 1
    is_gap = True
    while True:
        if is_gap:
            within = ended[: at + 1, : pause + 1]
            at, pause = map(int, np.unravel_index(within.argmax(), within.shape))
        if not at:
            return float(before[-1, -1]), chosen
        chosen[at - 1] = int(firsts[at, pause]), pause
        at, pause = at - 1, int(firsts[at, pause])
        is_gap = ended[at, pause] < before[at, pause] - _COST_OF_A_GAP + gains[pause]
