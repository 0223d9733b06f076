"""Reads, measures and prepares audio samples."""

from sinhala_assets.audio.activity import find_activity, trimmed
from sinhala_assets.audio.io import (
    AUDIO_SUFFIXES,
    LONGEST,
    SAMPLE_RATE,
    SHORTEST,
    ClipError,
    can_seek_in,
    decode_to_flac,
    read_clip,
    resample,
    seconds_of,
    stream_mono,
    write_wav,
)

__all__ = [
    "AUDIO_SUFFIXES", "LONGEST", "SAMPLE_RATE", "SHORTEST", "ClipError", "can_seek_in", "decode_to_flac",
    "find_activity", "read_clip", "resample", "seconds_of", "stream_mono", "trimmed",
    "write_wav",
]  # fmt: skip
