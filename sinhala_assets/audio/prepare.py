"""Writes the copy of a clip that training reads. The user's file is never changed."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from sinhala_assets.audio.io import LONGEST, SAMPLE_RATE, SHORTEST, Audio, read_audio, resample
from sinhala_assets.files import write_chunks

# The level to which f5-tts raises a reference, and the room left for a soft first or last sound.
_LEVEL_DB = -20
_MARGIN_SECONDS = 0.1
_PEAK = 0.98


@dataclass(frozen=True)
class Preparation:
    resample: bool
    trim_silence: bool
    even_level: bool


def span_of(row: Any) -> tuple[float | None, float | None]:
    """The start and end of an utterance, or of a row of the audit's table. A whole clip has neither."""
    start, end = (None if time is None or math.isnan(time) else time for time in (row.start, row.end))
    return start, end


def audio_of(row: Any) -> Audio:
    """Reads the clip of an utterance, or of a row of the audit's table."""
    return read_audio(Path(row.audio), LONGEST, *span_of(row))


def prepare_clip(row: Any, path: Path, how: Preparation) -> tuple[float, str]:
    """Writes a WAV file for a row of the audit's table. Returns its duration and sha256."""
    audio = audio_of(row)
    samples = audio.samples
    rate = audio.rate
    if how.trim_silence:
        start, end = (
            round(time * rate)
            for time in (row.speech_start - _MARGIN_SECONDS, row.speech_end + _MARGIN_SECONDS)
        )
        samples = samples[max(0, start) : end]
    if how.resample:
        samples = resample(Audio(samples, rate, 0).mono, rate)[:, None]
        rate = SAMPLE_RATE
    gain = 10 ** ((_LEVEL_DB - row.level) / 20) if how.even_level else 1
    peak = max(float(np.abs(samples).max()), 1e-9)
    samples = samples[: int(LONGEST * rate)] * min(gain, (_PEAK if how.even_level else 1) / peak)
    # f5-tts would skip a shorter clip.
    samples = np.pad(samples, ((0, max(0, math.ceil(SHORTEST * rate) + 1 - len(samples))), (0, 0)))
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format="WAV", subtype="PCM_16")
    return len(samples) / rate, write_chunks(path, [buffer.getbuffer()])
