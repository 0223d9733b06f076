"""Reads and writes clips. libsndfile reads what it can, and PyAV the rest."""

import mmap
import re
import wave
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from sinhala_assets.audio.ffmpeg import decoding
from sinhala_assets.errors import UserError
from sinhala_assets.files import replacing
from sinhala_assets.verdicts import Finding, Reason
from sinhala_assets.weights.source import Floats

# That of f5-tts's mel and its vocoder.
SAMPLE_RATE = 24000
# f5-tts skips other clips without a word.
SHORTEST = 0.3
LONGEST = 30.0
# -60 dB of full scale.
_SILENT_PEAK = 1e-3
# In order of preference, where one recording is there in several formats.
AUDIO_SUFFIXES = (
    ".wav", ".flac", ".aiff", ".aif", ".aifc", ".w64", ".rf64", ".caf", ".au", ".snd", ".sph", ".nist",
    ".voc", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma", ".amr", ".3gp", ".webm", ".mp4",
    ".m4v", ".mov", ".mkv", ".m4b", ".m4r", ".qta", ".3g2", ".3ga", ".awb", ".mka", ".wv", ".ape", ".tta",
    ".spx", ".mp2", ".ac3", ".weba", ".ogv", ".avi", ".wmv", ".flv", ".mpg", ".mts",
)  # fmt: skip
_MOST_SAMPLES_A_SECOND = 8 * 192_000
_short_of_data = re.compile(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)").search
# A file written to a pipe claims the largest size that it can, and is not truncated.
_UNKNOWN_SIZE = 0x7F000000
_MP3_HEAD_BYTES = 1 << 18
_TAG_BYTES = 256
_PADDING_SECONDS = 0.25
# Its groups are the count of the MP3's bytes.
_length_header = re.compile(b"(?:Xing|Info).{8}(.{4})|VBRI.{6}(.{4})", re.S).search
# A start and an end in a longer recording, in seconds.
Times = tuple[float | None, float | None]
WHOLE = (None, None)
# The samples, their rate, how many were asked for, and the share of them that the file lacks.
_Read = tuple[Floats, int, int, float]


class ClipError(UserError):
    """A clip cannot be used. `duration` is its length, if that is known."""

    def __init__(self, path: object, finding: Finding, remedy: str, duration: float | None = None) -> None:
        super().__init__(path, str(finding), remedy)
        self.finding = finding
        self.duration = duration


@dataclass(frozen=True)
class Audio:
    """`samples` has a column for each channel. `lost` is the share that a truncated file lacks."""

    samples: Floats
    rate: int
    lost: float


def as_mono(samples: Floats) -> Floats:
    """Returns the mean of the channels, or the loudest one if they cancel each other."""
    mixed: Floats = samples.mean(axis=1)
    if samples.shape[1] == 1:
        return mixed
    powers = samples.var(axis=0)
    is_cancelled = mixed.var() <= powers.mean() / (2 * len(powers))
    return samples[:, powers.argmax()].copy() if is_cancelled else mixed


def read_audio(path: Path, longest: float = LONGEST, times: Times = WHOLE) -> Audio:
    """Reads a clip, or a span of a longer recording. Raises ClipError if it is unusable."""
    try:
        read = _read_with_libsndfile(path, longest, *times)
        samples, rate, wanted, lost = read or _read_with_ffmpeg(path, longest)
    except (OSError, TypeError, ValueError, soundfile.SoundFileError):
        finding = Finding(Reason.UNREADABLE if path.is_file() else Reason.MISSING)
        raise ClipError(path, finding, "Give an audio file, or a video with sound") from None
    if not np.isfinite(samples).all():
        raise ClipError(path, Finding(Reason.NOT_FINITE), "Export the clip again")
    if not SHORTEST <= len(samples) / rate <= longest:
        seconds = (wanted if len(samples) > longest * rate else len(samples)) / rate
        finding = Finding(Reason.WRONG_LENGTH, {"seconds": seconds})
        raise ClipError(path, finding, "Give a clip of one whole sentence", seconds)
    peak = float(np.ptp(as_mono(samples))) / 2
    if peak < _SILENT_PEAK:
        finding = Finding(Reason.SILENT, {"level": float(20 * np.log10(peak + 1e-6))})
        raise ClipError(path, finding, "Give a clip with speech in it", len(samples) / rate)
    return Audio(samples, rate, max(0.0, lost))


def _read_with_libsndfile(path: Path, longest: float, start: float | None, end: float | None) -> _Read | None:
    """Returns None for a file that it cannot read to its end."""
    with path.open("rb", buffering=0) as stream:
        try:
            file = soundfile.SoundFile(stream.fileno(), closefd=False)
        except soundfile.SoundFileError:
            return None
        with file:
            if _stops_early(file.format, stream):
                return None
            rate = int(file.samplerate)
            first = round((start or 0) * file.samplerate)
            if not 1000 <= rate <= _MOST_SAMPLES_A_SECOND / file.channels:
                finding = Finding(Reason.IMPOSSIBLE_FORMAT, {"channels": file.channels, "rate": rate})
                raise ClipError(path, finding, "Export the clip again")
            if first and first >= file.frames:
                finding = Finding(Reason.OUTSIDE_RECORDING, {"start": start, "seconds": file.frames / rate})
                raise ClipError(path, finding, "Check the times")
            wanted = (file.frames if end is None else round(end * rate)) - first
            if first:
                file.seek(first)
            samples = file.read(max(0, min(wanted, int(longest * rate) + 1)), "float32", always_2d=True)
            sizes = _short_of_data(file.extra_info) if end is None else None
    lost = 1 - len(samples) / wanted if 0 < wanted < _UNKNOWN_SIZE else 0
    if sizes and 0 < int(sizes[1]) < _UNKNOWN_SIZE:
        lost = 1 - int(sizes[2]) / int(sizes[1])
    return samples, rate, wanted, lost


def _stops_early(kind: str, stream: BinaryIO) -> bool:
    """Says whether libsndfile would read only the first part of an MP3 or an Ogg file."""
    if kind not in ("MP3", "OGG"):
        return False
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if kind == "OGG":
            # Each of the files that were joined starts with such a page.
            return data.find(b"OggS\x00\x02", 1) > 0
        # With no header of its length, it guesses one. A header counts only the first of joined files.
        header = _length_header(data, 0, _MP3_HEAD_BYTES)
        return not header or len(data) - header.start() > int.from_bytes(header[1] or header[2]) + _TAG_BYTES


def _read_with_ffmpeg(path: Path, longest: float) -> _Read:
    pieces = []
    count = 0
    with decoding(path) as (rate, claimed, stream):
        for piece in stream:
            pieces.append(piece)
            count += len(piece)
            if count > longest * rate:
                return np.concatenate(pieces), rate, max(count, round(claimed * rate)), 0
    # A container's own length is a little off, by the codec's padding.
    lost = 1 - count / rate / claimed if claimed > count / rate + _PADDING_SECONDS else 0
    return np.concatenate(pieces), rate, count, lost


def can_seek_in(path: Path) -> bool:
    """Says whether spans of a file can be read exactly and quickly. If not, see `decode_to_flac`."""
    with suppress(soundfile.SoundFileError, OSError, TypeError), path.open("rb") as file:
        kind = soundfile.info(file).format
        return bool(kind != "MP3" and not _stops_early(kind, file))
    return False


def has_sound(path: Path) -> bool:
    """Says whether FFmpeg finds sound in a file, whatever its name."""
    with suppress(OSError, ValueError), decoding(path) as (_, _, pieces):
        return next(pieces, None) is not None
    return False


def seconds_of(path: Path) -> float:
    """Returns a recording's length. For one that must be decoded, a length over LONGEST is a lower bound."""
    try:
        if can_seek_in(path):
            with path.open("rb") as file:
                return float(soundfile.info(file).duration)
        audio = read_audio(path)
    except ClipError as error:
        return error.duration or 0
    return len(audio.samples) / audio.rate


def stream_mono(path: Path, to: int, start: float = 0, end: float | None = None) -> Iterator[Floats]:
    """Yields a recording that `can_seek_in`, a piece at a time, at another rate. It ends at any damage."""
    with suppress(soundfile.SoundFileError), path.open("rb") as stream, soundfile.SoundFile(stream) as file:
        rate = file.samplerate
        resampler = soxr.ResampleStream(rate, to, 1)
        left = file.frames if end is None else round(end * rate)
        if start:
            left -= file.seek(round(start * rate))
        while left > 0 and len(piece := file.read(min(left, 4 * rate), "float32", always_2d=True)):
            left -= len(piece)
            yield resampler.resample_chunk(as_mono(np.nan_to_num(piece)))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def decode_to_flac(path: Path, output: Path) -> None:
    """Writes any recording as FLAC, a piece at a time."""
    with decoding(path) as (rate, _, stream), replacing(output) as file:
        first = next(stream, np.zeros((0, 1), np.float32))
        channels = first.shape[1]
        with soundfile.SoundFile(file.fileno(), "w", rate, channels, format="FLAC", closefd=False) as flac:
            for piece in chain([first], stream):
                flac.write(np.clip(piece, -1, 1))


def read_clip(path: Path, longest: float = LONGEST, times: Times = WHOLE) -> tuple[Floats, int]:
    """Reads a clip as `read_audio` does, and returns mono samples and their rate."""
    audio = read_audio(path, longest, times)
    return as_mono(audio.samples), audio.rate


def resample(samples: Floats, rate: int, to: int = SAMPLE_RATE) -> Floats:
    """Changes the sample rate. torchaudio would ask for gigabytes at an odd rate, such as 44,101 Hz."""
    resampled: Floats = samples if rate == to else soxr.resample(samples, rate, to)
    return resampled


def as_pcm(samples: Floats) -> bytes:
    """Encodes samples as 16-bit little-endian integers."""
    return np.rint(np.clip(samples * 32768, -32768, 32767)).astype("<i2").tobytes()


def write_wav(path: Path, pieces: Iterable[Floats], rate: int = SAMPLE_RATE) -> float:
    """Writes each piece as it comes, and returns the seconds written."""
    with replacing(path) as file, wave.open(file, "wb") as output:
        output.setparams((1, 2, rate, 0, "NONE", ""))
        for piece in pieces:
            output.writeframesraw(as_pcm(piece))
        return output.tell() / rate
