"""Encodes speech as it comes: for a file, or for a stream that cannot go back to fill in a length."""

import io
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from sinhala_assets.audio.io import SAMPLE_RATE, as_pcm, write_wav
from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import CHUNK, replacing
from sinhala_assets.weights.source import Floats


class Format(NamedTuple):
    """`container` and `codec` are FFmpeg's names. Plain samples need neither."""

    media_type: str
    container: str = ""
    codec: str = ""
    bit_rate: int = 0


FORMATS = {
    "mp3": Format("audio/mpeg", "mp3", "libmp3lame", 96_000),
    "opus": Format("audio/ogg", "ogg", "libopus", 48_000),
    "aac": Format("audio/aac", "adts", "aac", 64_000),
    "flac": Format("audio/flac", "flac", "flac"),
    "wav": Format("audio/wav"),
    "pcm": Format("audio/pcm"),
}
# The largest size, which players read as "up to the end".
_UNKNOWN_SIZE = 0xFFFFFFFF
# Nothing is held back for longer than a pause lasts. An Ogg page would otherwise take a second.
_OPTIONS = {"flush_packets": "1", "page_duration": "60000", "fflags": "bitexact"}


class _Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False

    def take(self) -> bytes:
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


def _wav_header(size: int) -> bytes:
    return struct.pack(
        "<4sI4s4sIHHIIHH4sI", b"RIFF", min(size + 36, _UNKNOWN_SIZE), b"WAVE",
        b"fmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16, b"data", size,
    )  # fmt: skip


def format_of(path: Path) -> str | None:
    """Returns the format that a file's suffix names, or None."""
    suffix = path.suffix.lower().removeprefix(".")
    return "opus" if suffix in ("ogg", "oga") else suffix if suffix in FORMATS else None


def encode(pieces: Iterable[Floats], name: str, is_one_piece: bool = False) -> Iterator[bytes]:
    """Yields a stream's bytes: once for each piece, and once more for its end.

    FLAC cannot be read without its length, so all of it comes at the end. So does a WAV of one piece.
    """
    if name not in FORMATS:
        raise UserError("`format`", f"is {printable(name, 40)}", f"Give one of {', '.join(FORMATS)}")
    if name == "flac" or (name == "wav" and is_one_piece):
        return _whole(pieces, name)
    pipe = _Pipe()
    pipe.write(_wav_header(_UNKNOWN_SIZE) if name == "wav" else b"")
    return (pipe.take() for _ in _write(pipe, pieces, FORMATS[name]))


def _whole(pieces: Iterable[Floats], name: str) -> Iterator[bytes]:
    with TemporaryFile() as file:
        for _ in _write(file, pieces, FORMATS[name]):
            yield b""
        if name == "wav":
            yield _wav_header(file.tell())
        file.seek(0)
        while chunk := file.read(CHUNK):
            yield chunk


def write_audio(path: Path, pieces: Iterable[Floats], name: str) -> float:
    """Writes a file with its length in its header, and returns the seconds written."""
    if name == "wav":
        return write_wav(path, pieces)
    with replacing(path) as file:
        return sum(_write(file, pieces, FORMATS[name])) / SAMPLE_RATE


def _write(file: IO[bytes], pieces: Iterable[Floats], kind: Format) -> Iterator[int]:
    """Yields each piece's length once it is written, and 0 after the end."""
    if not kind.container:
        for piece in pieces:
            file.write(as_pcm(piece))
            yield len(piece)
    else:
        import av

        with av.open(file, "w", kind.container, container_options=_OPTIONS) as container:
            stream = container.add_stream(kind.codec, SAMPLE_RATE, layout="mono")
            done = 0
            assert isinstance(stream, av.AudioStream)
            stream.bit_rate = kind.bit_rate
            for piece in pieces:
                frame = av.AudioFrame.from_ndarray(np.frombuffer(as_pcm(piece), "<i2")[None], "s16", "mono")
                frame.sample_rate = SAMPLE_RATE
                frame.pts = done
                done += len(piece)
                container.mux(stream.encode(frame))
                yield len(piece)
            container.mux(stream.encode(None))
    yield 0
