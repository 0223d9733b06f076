"""Finds each utterance's clip, and the speaker where only the clip's name or folder tells."""

import os
import re
import shutil
from collections.abc import Iterable
from itertools import combinations, groupby
from pathlib import Path

from sinhala_assets.audio import AUDIO_SUFFIXES
from sinhala_assets.corpus.layouts.kaldi import is_kaldi_text
from sinhala_assets.corpus.layouts.parquet import EMBEDDED, embedded_audio
from sinhala_assets.corpus.parse import Corpus, transcript_files, walk
from sinhala_assets.corpus.transcripts import TranscriptFile
from sinhala_assets.corpus.utterance import UNKNOWN_SPEAKER, Utterance
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.files import Progress, write_chunks, write_text
from sinhala_assets.store import Store

_names_a_clip = re.compile(
    r"((audio|wav|clip)[ _.-]?)?(file[ _-]?(name|path)?|path|audio|wav|clip)|ගොනුව", re.I
).fullmatch
# As in OpenSLR 30's sin_2241_0329430812.
_speaker_in_id = re.compile(r"[a-z]{3}_(\d{4,5})_\d{10,11}").fullmatch
_NO_SPEAKERS = {"train", "test", "dev", "valid", "validation", "eval", "data"}


def audio_folders(corpus: list[Path], audio: Path | None) -> list[Path]:
    """With no `audio`, clips are looked for where the transcripts are. Kaldi keeps them a folder higher."""
    if audio and not audio.is_dir():
        raise UserError(audio, "is not a folder", "Set `audio` to the folder of the clips")
    if audio:
        return [audio]
    folders = {path if path.is_dir() else path.parent for path in corpus}
    folders |= {f.parent.parent for path in corpus for f in transcript_files(path) if is_kaldi_text(f)}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def audio_files(folder: Path) -> list[Path]:
    return [file for file in walk(folder) if file.suffix.lower() in AUDIO_SUFFIXES]


def bare(name: str) -> str:
    """A clip's name without its quotes, its suffix or Windows' backslashes."""
    name = name.strip("\"': ").replace("\\", "/")
    return name.rpartition(".")[0] if name.lower().endswith(AUDIO_SUFFIXES) else name


class _Index:
    """Finds a clip by id or by path, even a path from another machine."""

    def __init__(self, folders: list[Path]) -> None:
        self._formats: dict[str, list[str]] = {}
        self._by_path: dict[str, list[str]] = {}
        self._by_ending: dict[str, list[str]] = {}
        for folder in folders:
            for file in sorted(
                audio_files(folder), key=lambda file: AUDIO_SUFFIXES.index(file.suffix.lower())
            ):
                # One recording may be there in several formats.
                self._formats.setdefault(stem := bare(str(file)), []).append(str(file))
                if len(self._formats[stem]) == 1:
                    parts = file.relative_to(folder).with_suffix("").parts
                    self._by_path.setdefault("/".join(parts), []).append(stem)
                    for start in range(1, len(parts)):
                        self._by_ending.setdefault("/".join(parts[start:]), []).append(stem)

    def find(self, name: str, transcript: str) -> list[str]:
        """One path must end with the whole of the other: spk1/001 is never spk2/001."""
        if not name:
            return []
        beside = os.path.normpath(os.path.join(os.path.dirname(transcript), name))
        parts = [part for part in bare(name).split("/")[-20:] if part != "."]
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        if bare(beside) in self._formats:
            stems = [bare(beside)]
        else:
            stems = next(
                filter(None, map(self._by_path.get, endings)), self._by_ending.get("/".join(parts), [])
            )
        if not stems and name.lower().endswith(AUDIO_SUFFIXES) and os.path.isfile(beside):
            return [beside]
        suffix = os.path.splitext(name)[1]
        return [
            stem + suffix if stem + suffix in self._formats[stem] else self._formats[stem][0]
            for stem in stems[:2]
        ]

    def recording_of(self, transcript: str) -> list[str]:
        """That of talk.srt, talk.si.srt or talk_labels.txt, or the only one that there is."""
        stem = os.path.splitext(transcript)[0]
        for name in (stem, re.sub(r"[ ._-]+(labels?|si|sin|si-LK)$", "", stem, flags=re.I)):
            if found := self.find(name, transcript) or self.find(os.path.basename(name), transcript):
                return found
        return []

    def only_recording(self) -> list[str]:
        return [formats[0] for formats in self._formats.values()] if len(self._formats) == 1 else []


def match_clips(store: Store, corpus: Corpus, folders: list[Path], clip_column: str) -> list[Utterance]:
    """Gives each row its id, clip and speaker, or drops it."""
    rows, index, unpacked = list(corpus.utterances), _Index(folders), set()
    files = {file.file: file for file in corpus.files}
    for name, group in groupby(rows, lambda row: row.file):
        file, own = files[name], list(group)
        if EMBEDDED in file.columns:
            unpacked.add(folder := _unpack(store, Path(name)))
        place = _clip_column(file, own, index, clip_column)
        recording = index.recording_of(name) if file.is_timed or len(own) == 1 else []
        if file.is_timed and len(files) == 1:
            recording = recording or index.only_recording()
        for row in own:
            written = _cell(row, place)
            found = index.find(written, name) or ([] if written and file.is_timed else recording)
            if EMBEDDED in file.columns and (folder / str(row.line)).exists():
                row.clip, row.audio = name, str(folder / str(row.line))
            else:
                _assign(row, found, written or (row.cells[0] if len(row.cells) > 1 else ""))
            own_name = bare(written) or Path(name).stem
            is_whole = row.start is None and (written or len(own) == 1)
            # By its time, which stays when the lines above it are edited.
            part = row.line if row.start is None else f"{row.start:.2f}"
            row.id = row.id or (own_name if is_whole else f"{own_name}_{part}")
    for folder in set(store.state.glob("embedded/*")) - unpacked:
        shutil.rmtree(folder)
    _add_speakers(rows)
    return rows


def _cell(row: Utterance, place: int | None) -> str:
    return row.cells[place].strip() if place is not None and place < len(row.cells) else ""


def _assign(row: Utterance, found: list[str], written: str) -> None:
    row.clip = encodable(found[0]) if len(found) == 1 else written
    if not found:
        row.drop("missing")
    elif len(found) > 1:
        row.drop("several clips have this name")
    elif row.clip != found[0]:
        row.drop("its path is not UTF-8")
    else:
        row.audio = row.clip


def _clip_column(file: TranscriptFile, rows: list[Utterance], index: _Index, wanted: str) -> int | None:
    if file.is_fixed:
        return file.columns.index("clip")
    places = [p for p in range(max(len(row.cells) for row in rows)) if file.name(p) != EMBEDDED]
    if wanted and len(places) > 1:
        return file.column(wanted, "clip_column")
    columns = {place: [_cell(row, place) for row in rows] for place in places}
    # A column that says what it is counts, even if all its clips are missing.
    declared = [
        p for p in places if _mostly(name.lower().strip('"').endswith(AUDIO_SUFFIXES) for name in columns[p])
    ]
    declared = declared or [p for p in places if _names_a_clip(file.name(p)) and any(columns[p])]
    # A speaker's number may happen to name a clip.
    varied = [p for p in places if 2 * len(set(columns[p]) - {""}) > len(rows)]
    if EMBEDDED in file.columns:
        return next(iter(declared or [p for p in varied if file.name(p).lower() == "id"]), None)
    found = {p: [index.find(name, file.file) for name in columns[p]] for p in declared or varied or places}
    hits = {place: sum(map(bool, clips)) for place, clips in found.items()}
    rivals = [place for place in found if hits[place] > max(hits.values()) / 20]
    for first, second in combinations(rivals, 2):
        if any(a and b and a != b for a, b in zip(found[first], found[second], strict=True)):
            cause = f"{file.label(first)} and {file.label(second)} both name clips, and not the same ones"
            raise UserError(file.file, cause, f"Set `clip_column` to one of them, such as {second + 1}")
    return max(rivals, key=hits.__getitem__, default=next(iter(declared or varied), None))


def _mostly(answers: Iterable[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0


def _unpack(store: Store, path: Path) -> Path:
    """A Parquet file's clips as files named by row, since it cannot be read a row at a time."""
    folder = store.state / "embedded" / store.digest(path)[:32]
    names = (folder / "rows").read_text().split() if (folder / "rows").exists() else None
    if names is None or not all((folder / name).exists() for name in names):
        names, progress = [], Progress(f"Unpacking {path.name}", path.stat().st_size)
        for number, audio in enumerate(embedded_audio(path), 1):
            if audio:
                write_chunks(folder / str(number), [audio])
                names.append(str(number))
                progress.advance(len(audio))
        write_text(folder / "rows", " ".join(names))
    return folder


def _add_speakers(rows: list[Utterance]) -> None:
    if not any(row.speaker for row in rows):
        folders = {os.path.basename(os.path.dirname(row.clip)) for row in rows if row.audio}
        by_folder = 1 < len(folders) <= len(rows) / 2 and folders.isdisjoint(_NO_SPEAKERS)
        for row in rows:
            if found := _speaker_in_id(row.id.rpartition("/")[2]):
                row.speaker = found[1]
            elif by_folder and row.audio:
                row.speaker = os.path.basename(os.path.dirname(row.clip))
    for row in rows:
        row.speaker = row.speaker or UNKNOWN_SPEAKER
