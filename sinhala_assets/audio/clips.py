"""Reads the clip of an utterance, or of a row of the audit's table: to hear, to play or to train on."""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from sinhala_assets.audio.activity import trimmed
from sinhala_assets.audio.ffmpeg import decoding
from sinhala_assets.audio.io import (
    LONGEST,
    SAMPLE_RATE,
    SHORTEST,
    ClipError,
    Times,
    as_mono,
    can_seek_in,
    read_audio,
    read_clip,
    resample,
    stream_mono,
)
from sinhala_assets.files import write_chunks
from sinhala_assets.verdicts import Finding, Reason
from sinhala_assets.weights.source import Floats

# The level to which f5-tts raises a reference, and the room left for a soft first or last sound.
_LEVEL_DB = -20
_MARGIN_SECONDS = 0.1
_PEAK = 0.98
_LEAST_PEAK = 0.5
_MOST_GAIN = 1e4


@dataclass(frozen=True)
class Preparation:
    resample: bool
    trim_silence: bool
    even_level: bool


def span_of(row: Any) -> Times:
    """Returns a row's start and end. A whole clip has neither."""
    start, end = (None if time is None or math.isnan(time) else time for time in (row.start, row.end))
    return start, end


def clip_of(row: Any) -> tuple[Floats, int]:
    """Reads a row's clip as mono samples and their rate."""
    return read_clip(Path(row.audio), LONGEST, span_of(row))


def prepare_clip(row: Any, path: Path, how: Preparation) -> tuple[float, str]:
    """Writes the WAV copy of a row's clip that training reads. Returns its duration and sha256."""
    audio = read_audio(Path(row.audio), LONGEST, span_of(row))
    samples = audio.samples
    rate = audio.rate
    if how.trim_silence:
        samples = trimmed(samples, rate, row.speech_start, row.speech_end, _MARGIN_SECONDS)
    if how.resample:
        samples = resample(as_mono(samples), rate)[:, None]
        rate = SAMPLE_RATE
    gain = 10 ** ((_LEVEL_DB - row.level) / 20) if how.even_level else 1
    peak = max(float(np.abs(samples).max()), 1e-9)
    samples = samples[: int(LONGEST * rate)] * min(gain, (_PEAK if how.even_level else 1) / peak)
    # f5-tts would skip a shorter clip.
    samples = np.pad(samples, ((0, max(0, math.ceil(SHORTEST * rate) + 1 - len(samples))), (0, 0)))
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format="WAV", subtype="PCM_16")
    return len(samples) / rate, write_chunks(path, [buffer.getbuffer()])


def audible(row: Any, longest: float = np.inf) -> Iterator[Floats]:
    """Yields a row's clip for a person to hear, even a long one, at SAMPLE_RATE and made louder if quiet.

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
    start, end = span_of(row)
    count = 0
    for piece in stream_mono(path, SAMPLE_RATE, start or 0, end) if can_seek_in(path) else _decoded(path):
        yield piece
        count += len(piece)
        if count >= longest * SAMPLE_RATE:
            return


def _decoded(path: Path) -> Iterator[Floats]:
    with suppress(OSError, ValueError), decoding(path) as (rate, _, pieces):
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        yield from (resampler.resample_chunk(as_mono(np.nan_to_num(piece))) for piece in pieces)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
