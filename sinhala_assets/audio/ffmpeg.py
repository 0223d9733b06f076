"""Decodes what libsndfile cannot, such as M4A or a video's sound, with PyAV, which has its own FFmpeg."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from sinhala_assets.weights.source import Floats

# Playlists would make FFmpeg open other files or addresses.
_PLAYLISTS = {"hls", "concat", "dash", "imf", "sdp", "rtsp", "vobsub", "image2", "lavfi"}
# These have no length of their own, and FFmpeg's guess from the bit rate may be far off.
_WITHOUT_LENGTH = ("mp3", "aac", "ac3", "eac3", "amr", "mpeg", "mpegts", "ogg")


@contextmanager
def decoding(path: Path) -> Iterator[tuple[int, float, Iterator[Floats]]]:
    """Yields the rate, the seconds that the file claims or 0, and its samples as pieces of [sample, channel].

    The format is told from the content. Raises ValueError if it has no sound that can be decoded.
    """
    import av

    options = {"format_whitelist": ",".join(av.formats_available - _PLAYLISTS), "protocol_whitelist": "none"}
    # By descriptor, so that FFmpeg sees no name to guess from.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with av.open(file, "r", container_options=options, metadata_errors="ignore") as container:
                stream = next(iter(container.streams.audio), None)
                if not (stream and stream.codec_context and stream.rate):
                    raise ValueError("no sound")
                yield stream.rate, _claimed_seconds(container, stream), _pieces(container, stream)
        except av.FFmpegError as error:
            raise ValueError(str(error)) from None


def _claimed_seconds(container: Any, stream: Any) -> float:
    if container.format.name in _WITHOUT_LENGTH:
        return 0
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    # Matroska has it in a tag, or only for the whole file, whose video may be longer than its sound.
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        end = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
        return end - float((stream.start_time or 0) * stream.time_base)
    return float(container.duration or 0) / 1e6 if len(container.streams) == 1 else 0


def _pieces(container: Any, stream: Any) -> Iterator[Floats]:
    import av

    # Files that were joined may each have their own rate and channels.
    layout = "mono" if stream.channels == 1 else "stereo"
    rate = stream.rate
    resamplers: dict[object, Any] = defaultdict(lambda: av.AudioResampler("fltp", layout, rate))
    for packet in container.demux(stream):
        # One damaged or empty packet, such as a tag at the end of an MP3, must not lose the rest.
        with suppress(av.InvalidDataError, av.ArgumentError):
            for frame in packet.decode():
                for part in resamplers[frame.sample_rate, frame.layout.name].resample(frame):
                    yield np.asarray(part.to_ndarray().T, np.float32)
