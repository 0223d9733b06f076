"""Finds the speech in a clip from the energy of short frames."""

from dataclasses import dataclass

import numpy as np

from sinhala_assets.weights.source import Floats

FRAME_SECONDS = 0.01
# A shorter burst is a click.
_SHORTEST_SOUND_FRAMES = 5
# A pause counts towards a speaker's pace for no longer than this.
_LONGEST_PAUSE_FRAMES = 30
_FLOOR_DB = -100


@dataclass(frozen=True)
class Activity:
    """Times are in seconds, and levels in dB of full scale. `speaking` is the span less its long pauses."""

    start: float
    end: float
    speaking: float
    level: float
    floor: float


def frame_levels(samples: Floats, rate: int) -> Floats:
    """Returns the level of each frame of FRAME_SECONDS, in dB of full scale."""
    size = max(1, round(rate * FRAME_SECONDS))
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    # The variance, so that an offset from zero is not taken for sound.
    levels: Floats = 10 * np.log10(frames.var(axis=1) + 10 ** (_FLOOR_DB / 10))
    return levels


def find_activity(samples: Floats, rate: int) -> Activity:
    """Finds the speech's span and level, in a clip of at least a tenth of a second."""
    levels = frame_levels(samples, rate)
    frame = len(samples) / rate / len(levels)
    windows = np.lib.stride_tricks.sliding_window_view(levels, _SHORTEST_SOUND_FRAMES)
    held = windows.min(axis=1)
    loud = float(held.max())
    # Digital silence is padding, and says nothing of the room.
    heard = levels[levels > _FLOOR_DB + 1]
    floor, above = map(float, np.percentile(heard, (3, 10))) if len(heard) else (_FLOOR_DB, _FLOOR_DB)
    starts = np.flatnonzero(held >= min(max(loud - 38, floor + 8), loud - 15))
    first = starts[0]
    last = starts[-1] + _SHORTEST_SOUND_FRAMES
    paused = np.maximum(np.diff(starts) - _SHORTEST_SOUND_FRAMES - _LONGEST_PAUSE_FRAMES, 0).sum()
    level = 10 * np.log10(np.mean(10 ** (windows[starts] / 10)))
    start, end, speaking = (float(frames * frame) for frames in (first, last, last - first - paused))
    # Noise is steady. With no pause, the quietest frames are soft speech, and the noise is lower still.
    return Activity(start, end, speaking, float(level), floor if above - floor < 4 else 2 * floor - above)


def trimmed(samples: Floats, rate: int, start: float, end: float, margin: float) -> Floats:
    """Returns the speech with a margin, since its first and last phonemes may be too soft to be found."""
    return samples[max(0, round((start - margin) * rate)) : round((end + margin) * rate)]
