"""Clips, read through libsndfile so that FFmpeg is not needed."""

import io
from pathlib import Path

import numpy as np
import soundfile

from sinhala_assets.errors import UserError
from sinhala_assets.f5.architecture import MEL_SPEC
from sinhala_assets.files import write_chunks
from sinhala_assets.weights.source import Floats

SAMPLE_RATE: int = MEL_SPEC["target_sample_rate"]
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


def write_wav(path: Path, samples: Floats, rate: int = SAMPLE_RATE) -> None:
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), rate, format="WAV", subtype="PCM_16")
    write_chunks(path, [buffer.getvalue()])
