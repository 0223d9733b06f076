"""Reads and writes clips through libsndfile, so that FFmpeg is not needed."""

import hashlib
import re
import struct
import threading
import wave
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
import soxr

from sinhala_assets.errors import UserError
from sinhala_assets.files import replacing, stamp
from sinhala_assets.weights.source import Floats

# That of f5-tts's mel and its vocoder.
SAMPLE_RATE = 24000
# f5-tts skips other clips without a word.
SHORTEST, LONGEST = 0.3, 30.0
# -60 dB of full scale.
_SILENT_PEAK = 1e-3
_NOT_READ = (".m4a", ".aac", ".mp4", ".webm", ".wma", ".amr", ".3gp")
# In order of preference, where one recording is there in several formats.
AUDIO_SUFFIXES = (
    ".wav", ".flac", ".aiff", ".aif", ".aifc", ".w64", ".rf64", ".caf", ".au", ".snd", ".sph", ".nist",
    ".voc", ".ogg", ".oga", ".opus", ".mp3", *_NOT_READ,
)  # fmt: skip
_MOST_SAMPLES_A_SECOND = 8 * 192_000
_short_of_data = re.compile(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)").search
# A file written to a pipe claims the largest size that it can, and is not truncated.
_UNKNOWN_SIZE = 0x7F000000
_MP3_HEAD_BYTES = 1 << 18
_CONVERT = "convert it, as with ffmpeg -i IN OUT.flac"


class ClipError(UserError):
    """`cause` starts with one of a few fixed kinds, so that dropped clips can be counted by it."""

    duration: float | None = None

    def lasting(self, seconds: float) -> Self:
        self.duration = seconds
        return self


@dataclass(frozen=True)
class Audio:
    """`samples` has a column for each channel. `lost` is the share that a truncated file lacks."""

    samples: Floats
    rate: int
    lost: float

    @property
    def mono(self) -> Floats:
        mixed: Floats = self.samples.mean(axis=1)
        return mixed


def read_audio(
    path: Path, longest: float = LONGEST, start: float | None = None, end: float | None = None
) -> Audio:
    """Reads a clip, or a span of a longer recording. Raises ClipError if it is unusable."""
    try:
        with path.open("rb", buffering=0) as stream, ExitStack() as stack:
            if start:
                file = _kept_open(path, str(stamp(path)), threading.get_ident())
            else:
                file = stack.enter_context(soundfile.SoundFile(stream.fileno(), closefd=False))
            rate, first = int(file.samplerate), round((start or 0) * file.samplerate)
            if not 1000 <= rate <= _MOST_SAMPLES_A_SECOND / file.channels:
                cause = f"unreadable: it claims {file.channels} channels at {rate} Hz"
                raise ClipError(path, cause, "Export the clip again")
            if first and first >= file.frames:
                cause = f"outside its recording: it starts at {start:.1f} s of {file.frames / rate:.1f} s"
                raise ClipError(path, cause, "Check the times")
            wanted = (file.frames if end is None else round(end * rate)) - first
            # An MP3's first frames after a seek lack bits from those before, so they are read and left out.
            lead = min(first, rate // 2)
            if start:
                file.seek(first - lead)
            count = max(0, min(wanted, int(longest * rate) + 1))
            samples = file.read(lead + count, "float32", always_2d=True)[lead:]
            sizes = _short_of_data(file.extra_info) if end is None else None
            if file.format == "MP3" and not start and end is None and len(samples) <= longest * rate:
                wanted = _mp3_length(path, stream.tell(), len(samples), wanted)
    except (soundfile.SoundFileError, OSError, TypeError, ValueError):
        _kept_open.cache_clear()
        raise _unreadable(path) from None
    if not np.isfinite(samples).all():
        raise ClipError(path, "unreadable: it has samples that are not numbers", "Export the clip again")
    if not SHORTEST <= len(samples) / rate <= longest:
        seconds = (wanted if len(samples) > longest * rate else len(samples)) / rate
        cause = f"outside {SHORTEST}-{longest:g} s: it has {seconds:.2f} s"
        raise ClipError(path, cause, "Give a clip of that length").lasting(seconds)
    lost = 1 - len(samples) / wanted if wanted < _UNKNOWN_SIZE else 0
    if sizes and 0 < int(sizes[1]) < _UNKNOWN_SIZE:
        lost = 1 - int(sizes[2]) / int(sizes[1])
    audio = Audio(samples, rate, max(0.0, lost))
    if (peak := float(np.ptp(audio.mono)) / 2) < _SILENT_PEAK:
        cause = f"silent: its peak is at {20 * np.log10(peak + 1e-6):.0f} dBFS"
        raise ClipError(path, cause, "Give a clip with speech in it").lasting(len(samples) / rate)
    return audio


@lru_cache(8)
def _kept_open(path: Path, _stamp: str, _thread: int) -> soundfile.SoundFile:
    """A newly opened MP3 is scanned from its start to reach a span, which over many spans is quadratic."""
    return soundfile.SoundFile(path)


def _mp3_length(path: Path, consumed: int, decoded: int, claimed: int) -> int:
    """With no header of its length, libsndfile guesses one from the first frame, and reads no further."""
    with path.open("rb") as file:
        if re.search(b"Xing|Info|VBRI", file.read(_MP3_HEAD_BYTES)):
            return claimed
    if decoded == claimed and consumed < 0.95 * path.stat().st_size:
        cause = (
            f"MP3 without its length: only {consumed / path.stat().st_size:.0%} of it is read, so {_CONVERT}"
        )
        raise ClipError(path, cause, "Give a WAV or FLAC file")
    return decoded


def _unreadable(path: Path) -> ClipError:
    remedy = "Give a WAV, FLAC, MP3 or Ogg file"
    if not path.is_file():
        return ClipError(path, "missing", remedy)
    with suppress(OSError), path.open("rb") as file:
        is_mp4 = file.read(8)[4:] == b"ftyp"
        if is_mp4 or path.suffix.lower() in _NOT_READ:
            kind = "M4A" if is_mp4 else path.suffix[1:].upper()
            return ClipError(path, f"{kind} is not read: {_CONVERT}", remedy)
    return ClipError(path, "unreadable", remedy)


def read_clip(path: Path, longest: float = LONGEST) -> tuple[Floats, int]:
    """Reads a clip as mono samples and their rate."""
    audio = read_audio(path, longest)
    return audio.mono, audio.rate


def resample(samples: Floats, rate: int) -> Floats:
    """Resamples to SAMPLE_RATE. torchaudio would ask for gigabytes at an odd rate, such as 44,101 Hz."""
    resampled: Floats = samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
    return resampled


def write_wav(path: Path, pieces: Iterable[Floats], sign: bool = False) -> float:
    """Writes each piece as it comes, and returns the seconds written. `sign` marks it for `is_signed`."""
    digest = hashlib.sha256()
    with replacing(path) as descriptor, open(descriptor, "wb", closefd=False) as file:
        with wave.open(file, "wb") as output:
            output.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            for piece in pieces:
                output.writeframesraw(
                    pcm := np.rint(np.clip(piece * 32768, -32768, 32767)).astype("<i2").tobytes()
                )
                digest.update(pcm)
            seconds = output.tell() / SAMPLE_RATE
        if sign:
            file.write(_signature(digest.hexdigest()))
            size = file.tell() - 8
            file.seek(4)
            file.write(struct.pack("<I", size))
    return seconds


def _signature(sha256: str) -> bytes:
    """A WAV's "software" tag. It holds the samples' hash, since an editor may keep the tag."""
    text = f"sinhala-assets {sha256}\0".encode()
    return struct.pack("<4sI4s4sI", b"LIST", len(text) + 12, b"INFO", b"ISFT", len(text)) + text


def is_signed(path: Path) -> bool:
    """Says whether a file is speech that `write_wav` signed, with its samples unchanged."""
    if not path.is_file():
        return False
    digest = hashlib.sha256()
    with (
        suppress(OSError, EOFError, RuntimeError, wave.Error),
        path.open("rb") as file,
        wave.open(file) as stored,
    ):
        while frames := stored.readframes(1 << 20):
            digest.update(frames)
        signature = _signature(digest.hexdigest())
        return file.read(len(signature) + 1) == signature
    return False
