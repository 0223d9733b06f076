"""Measures one clip: its speech, level, noise, clipping and bandwidth."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sinhala_assets.audio.activity import FRAME_SECONDS, find_activity, frame_levels
from sinhala_assets.audio.io import WHOLE, ClipError, Times, as_mono, read_audio
from sinhala_assets.verdicts import Finding, Reason
from sinhala_assets.weights.source import Floats

# Raise it when the same clip would measure otherwise.
MEASURE_VERSION = 3
# The threads that read clips at once.
WORKERS = min(4, os.cpu_count() or 1)
_WINDOW_SECONDS = 0.032
# In noise, a frequency's power is under this share of its mean for a tenth of the time.
_TENTH_OF_NOISE = 0.105
_OUTLINE_POINTS = 24


@dataclass(frozen=True, slots=True)
class Measurement:
    """The figures of one clip, as docs/recordings.md lists them. With a `fault`, the rest may be unset."""

    fault: Finding | None = None
    duration: float | None = None
    sample_rate: int = 0
    speech_start: float = 0.0
    speech_end: float = 0.0
    speaking: float = 0.0
    level: float = 0.0
    clipped: float = 0.0
    snr: float = 0.0
    bandwidth: float = 0.0
    opening: float = 0.0
    closing: float = 0.0
    lost: float = 0.0
    digest: str = ""
    outline: str = ""


def measure(path: Path, times: Times = WHOLE) -> Measurement:
    """Measures a clip, or a span of a recording. An unusable one gets a `fault`."""
    try:
        clip = read_audio(path, times=times)
    except ClipError as error:
        return Measurement(error.finding, error.duration)
    samples = as_mono(clip.samples)
    rate = clip.rate
    activity = find_activity(samples, rate)
    levels = frame_levels(samples, rate)
    speech = samples[round(activity.start * rate) : round(activity.end * rate)]
    # Zeros at the ends are padding, which would hide the noise.
    heard = np.flatnonzero(samples)
    mean, tenth = _spectrum(samples[heard[0] : heard[-1] + 1] if len(heard) else samples, rate)
    # A held vowel can pass for noise, but noise is never much above the quietest moment.
    noise = min(float(np.minimum(tenth / _TENTH_OF_NOISE, mean).sum()), 2 * 10 ** (activity.floor / 10))
    above_noise = 10 ** (activity.level / 10) / (noise + 1e-12) - 1
    # Noise has one level throughout. So has a tone, but each of its frequencies is steady too.
    swing = float(np.ptp(np.percentile(np.convolve(levels, np.ones(5) / 5, "valid"), (5, 95))))
    is_noise = swing < 5 and 0.05 < tenth.sum() / mean.sum() < 0.25
    points = min(_OUTLINE_POINTS, int(len(speech) / rate / FRAME_SECONDS) - 1)
    spans = np.array_split(frame_levels(speech, rate), points)
    outline = [10 * np.log10(np.mean(10 ** (span / 10))) - activity.level for span in spans]
    return Measurement(
        fault=Finding(Reason.ONLY_NOISE, {"swing": swing}) if is_noise else None,
        duration=len(samples) / rate,
        sample_rate=rate,
        speech_start=activity.start,
        speech_end=activity.end,
        speaking=activity.speaking,
        level=activity.level,
        clipped=max(_clipped_samples(channel) for channel in clip.samples.T) / len(speech),
        snr=float(np.clip(10 * np.log10(max(above_noise, 1e-9)), 0, 60)),
        bandwidth=float((np.flatnonzero(mean >= mean.max() / 1e5)[-1] + 2) / (len(mean) + 1) * rate / 2),
        opening=float(levels[0] - activity.level),
        closing=float(levels[-2:].max() - activity.level),
        lost=clip.lost,
        digest=hashlib.sha256(samples.data).hexdigest()[:16],
        outline=np.clip(np.rint(outline), -20, 20).astype(np.int8).tobytes().hex(),
    )


def _spectrum(samples: Floats, rate: int) -> tuple[Floats, Floats]:
    """Each frequency's mean power and its tenth percentile, without the lowest two, which are rumble."""
    size = 1 << max(4, round(np.log2(rate * _WINDOW_SECONDS)))
    samples = np.pad(samples - samples.mean(), (0, max(0, size - len(samples))))
    window = np.hanning(size).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples, size)[:: size // 2] * window
    power = np.abs(np.fft.rfft(frames)[:, 2:]) ** 2 * (2 / size / (window**2).sum()) + 1e-20
    return power.mean(axis=0), np.partition(power, len(power) // 10, axis=0)[len(power) // 10]


def _clipped_samples(samples: Floats) -> int:
    """Those at full scale or in a flat top, which a clip that was made quieter afterwards still has."""
    size = np.abs(samples)
    if not size.any():
        return 0
    at_peak = size[1:-1] >= 0.98 * size.max()
    flat = at_peak & (samples[:-2] == samples[1:-1]) & (samples[2:] == samples[1:-1])
    full = (size[1:-1] >= 0.99) & (size[2:] >= 0.99) & (size.max() < 2)
    return int(np.count_nonzero(flat | full))
