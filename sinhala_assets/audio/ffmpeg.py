"""Decodes M4A, AAC, WebM, MP3 and a video's sound with PyAV, which brings its own FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from sinhala_assets.weights.source import Floats

# Some formats are playlists, which would make FFmpeg open other files or addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,aac,mp3,asf,amr,avi,mpegts,ogg", "protocol_whitelist": "none"}
# These have no length of their own, and FFmpeg's guess from the bit rate may be far off.
_WITHOUT_LENGTH = ("mp3", "aac")


@contextmanager
def decoding(path: Path) -> Iterator[tuple[int, float, Iterator[Floats]]]:
    """Yields the rate, the seconds that the file claims or 0, and its samples as pieces of [sample, channel].

    The format is told from the content. Raises ValueError if it has no sound that can be decoded.
    """
    import av

    # By descriptor, so that FFmpeg sees no name to guess from.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with av.open(file, "r", container_options=_OPTIONS, metadata_errors="ignore") as container:
                if not container.streams.audio or not (
                    rate := container.streams.audio[0].codec_context and container.streams.audio[0].rate
                ):
                    raise ValueError("no sound")
                stream = container.streams.audio[0]
                has_length = container.format.name not in _WITHOUT_LENGTH
                claimed = (
                    float(stream.duration * stream.time_base)
                    if has_length and stream.duration and stream.time_base
                    else 0
                )
                resampler = av.AudioResampler("fltp", "mono" if stream.channels == 1 else "stereo", rate)

                def pieces() -> Iterator[Floats]:
                    for packet in container.demux(stream):
                        # One damaged packet, such as a tag at the end of an MP3, must not lose the rest.
                        with suppress(av.InvalidDataError):
                            for frame in packet.decode():
                                yield from (
                                    np.asarray(part.to_ndarray().T, np.float32)
                                    for part in resampler.resample(frame)
                                )

                yield rate, claimed, pieces()
        except av.FFmpegError as error:
            raise ValueError(str(error)) from None
