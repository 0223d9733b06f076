"""Transcripts and clips, as the raw.arrow and duration.json that f5-tts trains from."""

import hashlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.corpus.audio import ClipError, read_clip
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.files import Progress, sync, write_json
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.tables import AUDIO_SUFFIXES
from sinhala_assets.text.transcripts import Transcript, open_transcripts, walk

_MOST_VALIDATION_CLIPS = 200


@dataclass
class Row:
    """A transcript row. It is dropped if it has a `reason`."""

    file: Path
    line: int
    text: str
    name: str
    clip: Path | None
    reason: str = ""
    duration: float = 0.0


def audio_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(folder, "is not a folder", "Set `audio` to the folder of the clips")
    return [file for file in walk(folder) if file.suffix.lower() in AUDIO_SUFFIXES]


def _parts(name: str) -> list[str]:
    bare = re.sub(r"\.(wav|flac|mp3|ogg|opus|m4a)$", "", name.strip('" '), flags=re.I)
    return bare.replace("\\", "/").split("/")


class _ClipIndex:
    """Finds a clip by id or by path, even a path from another machine."""

    def __init__(self, folder: Path) -> None:
        self._by_path: dict[str, Path] = {}
        self._by_ending: dict[str, list[Path]] = {}
        # One recording may be there as both WAV and FLAC.
        for clip in {file.with_suffix(""): file for file in audio_files(folder)}.values():
            parts = clip.relative_to(folder).with_suffix("").parts
            self._by_path["/".join(parts)] = clip
            for start in range(1, len(parts)):
                self._by_ending.setdefault("/".join(parts[start:]), []).append(clip)

    def find(self, name: str) -> list[Path]:
        """One path must end with the whole of the other: spk1/001 is never spk2/001."""
        parts = [part for part in _parts(name)[-20:] if part != "."]
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            if ending in self._by_path:
                return [self._by_path[ending]]
        return self._by_ending.get("/".join(parts), [])


def _match(transcript: Transcript, clips: _ClipIndex) -> Iterator[Row]:
    utterances = list(transcript)
    # The last column is the file's own name, which names the clip of a one-row transcript.
    own_name = [str(transcript.path.with_suffix(""))] if len(utterances) == 1 else []
    columns = [
        [cells[place] if place < len(cells) else "" for _, _, cells in utterances]
        for place in range(max((len(cells) for _, _, cells in utterances), default=0))
    ] + [own_name or [""] * len(utterances)]
    # Count distinct clips: a speaker's number may happen to name one.
    names = max(
        reversed(columns), key=lambda column: len({c for name in column for c in clips.find(name)[:1]})
    )
    for (line, text, cells), name in zip(utterances, names, strict=True):
        found = clips.find(name)
        text = normalize(text).strip()
        shown = name or (cells[0] if len(cells) > 1 else "")
        yield Row(transcript.path, line, text, shown, found[0] if found else None, _unfit(found, text))


def _unfit(clips: list[Path], text: str) -> str:
    if not clips:
        return "missing"
    if len(clips) > 1:
        return "several clips have this name"
    if encodable(str(clips[0])) != str(clips[0]):
        return "its path is not UTF-8"
    return "" if text else "no text"


def match_rows(corpus: list[Path], audio: Path, text_column: str | None) -> list[Row]:
    clips = _ClipIndex(audio)
    rows = [
        row for transcript in open_transcripts(corpus, text_column, []) for row in _match(transcript, clips)
    ]
    taken = set()
    for row in rows:
        if not row.reason:
            # A clip listed twice could land on both sides of the split.
            row.reason = "clip already used by another row" if row.clip in taken else ""
            taken.add(row.clip)

    def measure(row: Row) -> None:
        if row.clip and not row.reason:
            try:
                samples, rate = read_clip(row.clip)
                row.duration = len(samples) / rate
            except ClipError as error:
                row.reason = error.cause

    progress = Progress("Reading clips", len(rows))
    with ThreadPoolExecutor(4) as pool:
        for _ in pool.map(measure, rows):
            progress.advance(1)
    return rows


def split(rows: list[Row], share: float, seed: int) -> tuple[list[Row], list[Row]]:
    """Training and validation rows. Ranked by a seeded hash, so the rows' order plays no part."""
    ranked = sorted(
        rows, key=lambda row: hashlib.sha256(ascii((seed, _parts(row.name)[-1], row.text)).encode()).digest()
    )
    held = min(max(1, round(share * len(rows))), _MOST_VALIDATION_CLIPS, len(rows) - 1) if share else 0
    return ranked[held:], ranked[:held]


def write_split(folder: Path, rows: list[Row]) -> None:
    tokenise = f5_module("model.utils").convert_char_to_pinyin
    from datasets.arrow_writer import ArrowWriter

    folder.mkdir(parents=True, exist_ok=True)
    with ArrowWriter(path=str(folder / "raw.arrow")) as writer:
        for row in rows:
            # f5-tts transforms text when it prepares a dataset and when it infers, but not when it trains.
            writer.write(
                {"audio_path": str(row.clip), "text": tokenise([row.text])[0], "duration": row.duration}
            )
        writer.finalize()
    sync(folder / "raw.arrow")
    write_json(folder / "duration.json", {"duration": [row.duration for row in rows]})


def read_split(folder: Path) -> list[tuple[Path, str, float]]:
    """Each clip with its text and duration, read without f5-tts."""
    import pyarrow

    with pyarrow.ipc.open_stream(str(folder / "raw.arrow")) as reader:
        rows = (row for batch in reader for row in batch.to_pylist())
        return [(Path(row["audio_path"]), "".join(row["text"]), row["duration"]) for row in rows]
