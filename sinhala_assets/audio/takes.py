"""Tells a new take of a sentence from an old one that was only cleaned, trimmed or encoded again.

Two takes differ in the pitch that the voice has at each moment. A filter or a codec leaves that alone.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sinhala_assets.audio.io import resample
from sinhala_assets.weights.source import Floats

# Frames of 64 ms, every 8 ms, from 94 to 1,094 Hz: the voice's first harmonics.
_RATE = 4000
_WINDOW = 256
_HOP = 32
_BINS = slice(6, 70)
_SMOOTHING_BINS = 13
_MOST_MOMENTS = 64
_LOUD_WITHIN_DB = 15
_DEPTH_DB = 35
# A moment agrees above this correlation, and this share of the moments must agree.
_AGREES = 0.7
_LEAST_SHARE = 0.85


class Fingerprint(NamedTuple):
    """The `harmonics` at a take's loud moments, as [moment, frequency], and the `frames` that those are."""

    frames: NDArray[np.intp]
    harmonics: Floats


def fingerprint_of(samples: Floats, rate: int) -> Fingerprint:
    """Takes the moments by which `is_same_take` knows a take again."""
    levels, harmonics = _spectrogram(samples, rate)
    spans = np.array_split(np.arange(len(levels)), min(_MOST_MOMENTS, len(levels)))
    peaks = np.array([span[levels[span].argmax()] for span in spans])
    frames = peaks[levels[peaks] >= max(levels.max() - _LOUD_WITHIN_DB, np.median(levels))]
    return Fingerprint(frames - frames[0], harmonics[frames])


def is_same_take(earlier: Fingerprint, samples: Floats, rate: int) -> bool:
    """Looks for the earlier take's moments at every offset in the samples."""
    likeness = earlier.harmonics @ _spectrogram(samples, rate)[1].T
    # A trimmed copy may lack a moment at either end.
    reach = int(earlier.frames[-1])
    agrees = np.pad(likeness > _AGREES, ((0, 0), (reach, reach)))
    offsets = likeness.shape[1] + reach
    counts = sum(own[frame : frame + offsets] for own, frame in zip(agrees, earlier.frames, strict=True))
    return bool(np.max(counts) >= _LEAST_SHARE * len(earlier.frames))


def _spectrogram(samples: Floats, rate: int) -> tuple[Floats, Floats]:
    """Returns each frame's level in dB, and its spectrum without the broad shape, as a unit vector."""
    padded = np.pad(resample(samples, rate, _RATE), _WINDOW // 2)
    frames = sliding_window_view(padded, _WINDOW)[::_HOP] * np.hanning(_WINDOW)
    power = np.abs(np.fft.rfft(frames)[:, _BINS]) ** 2 + 1e-20
    # The valleys between harmonics are where noise and codecs differ.
    decibels = 10 * np.log10(power + power.max(axis=1, keepdims=True) * 10 ** (-_DEPTH_DB / 10))
    around = np.pad(decibels, ((0, 0), (_SMOOTHING_BINS // 2,) * 2), "reflect")
    detail = decibels - sliding_window_view(around, _SMOOTHING_BINS, axis=1).mean(axis=2)
    detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-6
    return (10 * np.log10(power.sum(axis=1))).astype(np.float32), detail.astype(np.float32)
