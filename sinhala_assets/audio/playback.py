"""Reads any clip for a person to hear, even one that is too long or too quiet to train on."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from sinhala_assets.audio.ffmpeg import decoding
from sinhala_assets.audio.io import SAMPLE_RATE, Audio, ClipError, can_seek_in, stream_mono
from sinhala_assets.audio.prepare import span_of
from sinhala_assets.verdicts import Finding, Reason
from sinhala_assets.weights.source import Floats

_LEAST_PEAK = 0.5
_MOST_GAIN = 1e4


def audible(row: Any, longest: float = np.inf) -> Iterator[Floats]:
    """Yields the clip of a row of the audit's table at SAMPLE_RATE, made louder if it is quiet.

    Raises ClipError at once if nothing of it can be decoded.
    """
    peak = max((float(np.abs(piece).max()) for piece in _pieces(row, longest) if len(piece)), default=None)
    if peak is None:
        reason = Reason.UNREADABLE if Path(row.audio).is_file() else Reason.MISSING
        raise ClipError(row.clip, Finding(reason), "Put the clip back, or export it again")
    gain = min(max(1, _LEAST_PEAK / (peak or 1)), _MOST_GAIN)
    return (piece * gain for piece in _pieces(row, longest))


def _pieces(row: Any, longest: float) -> Iterator[Floats]:
    path = Path(row.audio)
    (start, end) = span_of(row)
    count = 0
    for piece in stream_mono(path, SAMPLE_RATE, start or 0, end) if can_seek_in(path) else _decoded(path):
        yield piece
        count = count + len(piece)
        if count >= longest * SAMPLE_RATE:
            return


def _decoded(path: Path) -> Iterator[Floats]:
    with suppress(OSError, ValueError), decoding(path) as (rate, _, pieces):
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        yield from (resampler.resample_chunk(Audio(np.nan_to_num(piece), rate, 0).mono) for piece in pieces)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
