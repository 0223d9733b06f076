"""Clips, read through libsndfile so that FFmpeg is not needed."""

import wave
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sinhala_assets.errors import UserError
from sinhala_assets.files import replacing
from sinhala_assets.weights.source import Floats

# That of f5-tts's mel and its vocoder.
SAMPLE_RATE = 24000
# f5-tts skips other clips without a word.
SHORTEST, LONGEST = 0.3, 30.0
# -60 dB of full scale.
_SILENT_PEAK = 1e-3


class ClipError(UserError):
    """`cause` is one of a few fixed reasons, so that dropped clips can be counted by it."""


def read_clip(path: Path, longest: float = LONGEST) -> tuple[Floats, int]:
    """Mono samples and their rate, from a clip that is fit to use."""
    try:
        with soundfile.SoundFile(path) as file:
            rate = int(file.samplerate)
            samples = file.read(int(longest * rate) + 1, dtype="float32", always_2d=True).mean(axis=1)
    except (soundfile.SoundFileError, OSError, TypeError):
        reason = "unreadable" if path.exists() else "missing"
        raise ClipError(path, reason, "Give a WAV or FLAC file") from None
    if not np.isfinite(samples).all():
        raise ClipError(path, "unreadable", "Export the clip again")
    if not SHORTEST <= len(samples) / rate <= longest:
        raise ClipError(path, f"outside {SHORTEST}-{longest:g} s", "Give a clip of that length")
    if np.abs(samples).max() < _SILENT_PEAK:
        raise ClipError(path, "silent", "Give a clip with speech in it")
    return samples, rate


def resample(samples: Floats, rate: int) -> Floats:
    """torchaudio's resampler would ask for gigabytes at an odd rate, such as 44,101 Hz."""
    resampled: Floats = samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
    return resampled


def write_wav(path: Path, pieces: Iterable[Floats]) -> float:
    """Writes each piece as it comes, and returns the seconds written."""
    with (
        replacing(path) as descriptor,
        open(descriptor, "wb", closefd=False) as file,
        wave.open(file, "wb") as output,
    ):
        output.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for piece in pieces:
            output.writeframesraw(np.rint(np.clip(piece * 32768, -32768, 32767)).astype("<i2").tobytes())
        return output.tell() / SAMPLE_RATE
