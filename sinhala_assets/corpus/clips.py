"""Finds each utterance's clip, and the speaker where only the clip's name or folder tells."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import combinations, groupby
from pathlib import Path
from statistics import mode

from sinhala_assets.audio import AUDIO_SUFFIXES, can_seek_in, decode_to_flac
from sinhala_assets.corpus.clip_index import ClipIndex, Nearness, audio_files, bare, path_beside
from sinhala_assets.corpus.layouts.kaldi import is_kaldi_text
from sinhala_assets.corpus.layouts.parquet import EMBEDDED, embedded_audio
from sinhala_assets.corpus.long_recordings import cut_long_recordings, is_a_script
from sinhala_assets.corpus.parse import parsed_corpus, transcript_files
from sinhala_assets.corpus.transcripts import TranscriptFile
from sinhala_assets.corpus.utterance import UNKNOWN_SPEAKER, Utterance
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.files import Progress, log, write_chunks, write_text
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.text.parts import sentence_of

_names_a_clip = re.compile(
    r"((audio|wav|clip)[ _.-]?)?(file[ _-]?(name|path)?|path|audio|wav|clip)|ගොනුව", re.I
).fullmatch
# As in OpenSLR 30's sin_2241_0329430812.
_speaker_in_id = re.compile(r"[a-z]{3}_(\d{4,5})_\d{10,11}").fullmatch
_NO_SPEAKERS = {"train", "test", "dev", "valid", "validation", "eval", "data"}


def audio_folders(batch: Path, audio: str) -> tuple[Path, ...]:
    """Where to look for the clips of one path of `corpus`. Kaldi keeps them a folder above its `text`."""
    if audio and not Path(audio).is_dir():
        raise UserError(audio, "is not a folder", "Set `audio` to the folder of the clips")
    if audio:
        return (Path(audio),)
    folders = {batch if batch.is_dir() else batch.parent}
    folders |= {file.parent.parent for file in transcript_files(batch) if is_kaldi_text(file)}
    return _outermost(folders)


def all_audio_folders(settings: Settings) -> tuple[Path, ...]:
    return _outermost({f for path, own in settings.batches.items() for f in audio_folders(path, own.audio)})


def _outermost(folders: set[Path]) -> tuple[Path, ...]:
    return tuple(sorted(folder for folder in folders if folders.isdisjoint(folder.parents)))


def match_clips(store: Store, settings: Settings) -> list[Utterance]:
    """Reads the corpus, and gives each row its id, clip and speaker, or drops it."""
    corpus, index_of, unpacked = parsed_corpus(store, settings), cache(ClipIndex), set()
    rows, files = list(corpus.utterances), {file.file: file for file in corpus.files}
    batches = {
        str(path): (index_of(audio_folders(path, own.audio)), own) for path, own in settings.batches.items()
    }
    files_in = Counter(file.batch for file in corpus.files)
    scripts: set[str] = set()
    homes = {Path(name).parent for name in files}
    folders = homes | {parent for home in homes for parent in home.parents}
    for name, group in groupby(rows, lambda row: row.file):
        file, own = files[name], list(group)
        index, described = batches[file.batch]
        if EMBEDDED in file.columns:
            unpacked.add(folder := _unpack(store, Path(name)))
        place, nearness = _clip_column(file, own, index, described.clip_column), Nearness(name, folders)
        recording = nearness.nearest(index.recording_of(name))
        if file.is_timed and files_in[file.batch] == 1:
            recording = recording or index.only_recording()
        names = [_cell(row, place) for row in own]
        clips = [nearness.nearest(index.find(written, name)) for written in names]
        if len(homes) > 1:
            clips = _without_strays(clips, names, name, nearness)
        is_prose = not (file.is_fixed or EMBEDDED in file.columns) and not any(clips)
        if is_prose and len(recording) == 1 and is_a_script(own, recording[0]):
            scripts.add(name)
            for row in own:
                row.id, row.start = Path(name).stem, 0.0
                _assign(row, recording, "")
            continue
        for row, written, found in zip(own, names, clips, strict=True):
            if EMBEDDED in file.columns and (folder / str(row.line)).exists():
                row.clip, row.audio = name, str(folder / str(row.line))
            else:
                is_its_own = not written if file.is_timed else len(own) == 1
                found = found or (recording if is_its_own else [])
                _assign(row, found, written or (row.cells[0] if len(row.cells) > 1 else ""))
            own_name = bare(written) or Path(name).stem
            is_whole = row.start is None and (written or len(own) == 1)
            # By its time, which stays when the lines above it are edited.
            part = row.line if row.start is None else f"{row.start:.2f}"
            row.id = row.id or (own_name if is_whole else f"{own_name}_{part}")
    for folder in set(store.state.glob("embedded/*")) - unpacked:
        shutil.rmtree(folder)
    _refuse_shared_clips(rows)
    _decode_long_recordings(store, rows)
    rows = cut_long_recordings(store, settings, rows, files, scripts)
    _add_speakers(rows)
    return rows


def _without_strays(
    clips: list[list[str]], names: list[str], transcript: str, nearness: Nearness
) -> list[list[str]]:
    """A row whose own clip is missing must not take another batch's clip of the same name."""
    usual = mode([nearness.rank(found[0]) for found in clips if found] or [(False, 0)])
    return [
        [c for c in found if nearness.rank(c) >= usual or bare(c) == bare(path_beside(transcript, name))]
        for found, name in zip(clips, names, strict=True)
    ]


def _refuse_shared_clips(rows: list[Utterance]) -> None:
    """Two transcripts that give the same clips other texts cannot both be right."""
    first_use: dict[object, Utterance] = {}
    clashes: Counter[tuple[str, str]] = Counter()
    for row in (row for row in rows if row.audio):
        first = first_use.setdefault((row.audio, row.start), row)
        if first.file != row.file and sentence_of(first.text) != sentence_of(row.text):
            clashes[first.file, row.file] += 1
    sizes = Counter(row.file for row in rows)
    for (one, other), count in clashes.items():
        if count > max(1, min(sizes[one], sizes[other]) / 2):
            remedy = "Give `audio` one folder for each path of `corpus`, or name only one of the two"
            raise UserError(other, f"gives other texts to {count} of the clips of {one}", remedy)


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


def _clip_column(file: TranscriptFile, rows: list[Utterance], index: ClipIndex, wanted: str) -> int | None:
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


def _decode_long_recordings(store: Store, rows: list[Utterance]) -> None:
    """Rows that are spans of a compressed recording read from a FLAC copy, in which a seek is exact."""
    spans, copies = [row for row in rows if row.audio and row.start is not None], {}
    for name in dict.fromkeys(row.audio for row in spans):
        if not can_seek_in(Path(name)):
            copy = store.state / "decoded" / f"{store.digest(Path(name))[:32]}.flac"
            # A file that does not decode is dropped as unreadable when it is measured.
            with suppress(ValueError):
                if not copy.exists():
                    log.info("Decoding %s", Path(name).name)
                    decode_to_flac(Path(name), copy)
                copies[name] = copy
    for row in spans:
        row.audio = str(copies.get(row.audio, row.audio))
    for unused in set(store.state.glob("decoded/*.flac")) - set(copies.values()):
        unused.unlink()


def unnamed_recordings(folders: Iterable[Path], clips: Iterable[str]) -> list[str]:
    """Lists the audio files that no row names. One recording in several formats counts once."""
    named = set(map(bare, clips))
    found = {bare(str(file)): encodable(str(file)) for folder in folders for file in audio_files(folder)}
    return [file for stem, file in found.items() if stem not in named]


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
