"""Copies, in the cache, of the audio that cannot be read a clip at a time where it is."""

from contextlib import suppress
from pathlib import Path

from sinhala_assets.audio.io import can_seek_in, decode_to_flac
from sinhala_assets.files import Progress, log, write_chunks, write_text
from sinhala_assets.store import Store
from sinhala_assets.transcripts.layouts.parquet import embedded_audio
from sinhala_assets.transcripts.utterance import Utterance


def unpack(store: Store, path: Path) -> Path:
    """Returns a folder with a Parquet file's clips, each named by its row."""
    folder = store.cache.path("audio", store.digest(path))
    listing = folder / "rows"
    if listing.exists() and all((folder / name).exists() for name in listing.read_text().split()):
        return folder
    names = []
    progress = Progress(f"Unpacking {path.name}", path.stat().st_size)
    for number, audio in enumerate(embedded_audio(path), 1):
        if audio:
            write_chunks(folder / str(number), [audio])
            names.append(str(number))
            progress.advance(len(audio))
    write_text(listing, " ".join(names))
    return folder


def decode_long_recordings(store: Store, rows: list[Utterance]) -> None:
    """Has the spans of a compressed recording read from a FLAC copy, in which a seek is exact."""
    spans = [row for row in rows if row.audio and row.start is not None]
    copies = {name: _seekable(store, Path(name)) for name in {row.audio for row in spans}}
    for row in spans:
        row.audio = str(copies[row.audio])


def _seekable(store: Store, recording: Path) -> Path:
    if can_seek_in(recording):
        return recording
    copy = store.cache.path("audio", store.digest(recording), ".flac")
    if not copy.exists():
        log.info("Decoding %s", recording.name)
        # A file that does not decode is dropped as unreadable when it is measured.
        with suppress(ValueError):
            decode_to_flac(recording, copy)
    return copy if copy.exists() else recording


def delete_other_copies(store: Store, rows: list[Utterance]) -> None:
    """Deletes the copies that none of the rows reads, since they are large."""
    copies = {Path(row.audio) for row in rows if row.audio != row.clip}
    store.cache.keep_only("audio", copies | {copy.parent for copy in copies})
