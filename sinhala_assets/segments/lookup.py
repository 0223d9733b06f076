"""Finds each utterance's clip, and the speaker where only the clip's name or folder tells."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations, groupby
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from sinhala_assets.audio.io import AUDIO_SUFFIXES, LONGEST, seconds_of
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.segments.clip_index import ClipIndex, Nearness, audio_files, clip_stem, path_beside
from sinhala_assets.settings import Settings
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.transcripts.corpus import parsed_corpus, transcript_files
from sinhala_assets.transcripts.layouts.kaldi import is_kaldi_text
from sinhala_assets.transcripts.layouts.parquet import EMBEDDED
from sinhala_assets.transcripts.transcript import TranscriptFile
from sinhala_assets.transcripts.utterance import UNKNOWN_SPEAKER, Utterance
from sinhala_assets.verdicts import Reason

_names_a_clip = re.compile(
    r"((audio|wav|clip)[ _.-]?)?(file[ _-]?(name|path)?|path|audio|wav|clip)|ගොනුව", re.I
).fullmatch
# As in OpenSLR 30's sin_2241_0329430812.
_speaker_in_id = re.compile(r"[a-z]{3}_(\d{4,5})_\d{10,11}").fullmatch
_NO_SPEAKERS = {"train", "test", "dev", "valid", "validation", "eval", "data"}
# A shorter text is a clip's, which saves opening each of many thousands.
_SCRIPT_LETTERS = 100


class Lookup(NamedTuple):
    """The corpus's rows and files. `scripts` are the files whose text is read in one long recording."""

    rows: list[Utterance]
    files: dict[str, TranscriptFile]
    scripts: set[str]


def audio_folders(batch: Path, audio: str) -> tuple[Path, ...]:
    """Returns the folders of the clips of one path of `corpus`. Kaldi's are a folder above its `text`."""
    if audio and not Path(audio).is_dir():
        raise UserError(audio, "is not a folder", "Set `audio` to the folder of the clips")
    if audio:
        return (Path(audio),)
    folders = {batch if batch.is_dir() else batch.parent}
    folders |= {file.parent.parent for file in transcript_files(batch) if is_kaldi_text(file)}
    return _outermost(folders)


def all_audio_folders(settings: Settings) -> tuple[Path, ...]:
    """Returns the folders in which any clip of the corpus is looked for."""
    return _outermost({f for path, own in settings.batches.items() for f in audio_folders(path, own.audio)})


def _outermost(folders: set[Path]) -> tuple[Path, ...]:
    return tuple(sorted(folder for folder in folders if folders.isdisjoint(folder.parents)))


def find_clips(settings: Settings, unpack: Callable[[Path], Path]) -> Lookup:
    """Reads the corpus, and gives each row its id and clip, or drops it.

    `unpack` returns the folder into which a Parquet file's own audio is unpacked.
    """
    corpus = parsed_corpus(settings)
    lookup = Lookup(list(corpus.utterances), {file.file: file for file in corpus.files}, set())
    index_of = cache(ClipIndex)
    files_in = Counter(file.batch for file in corpus.files)
    homes = {Path(name).parent for name in lookup.files}
    folders = homes | {parent for home in homes for parent in home.parents}
    batches = {str(path): own for path, own in settings.batches.items()}
    indexes = {path: index_of(audio_folders(Path(path), own.audio)) for path, own in batches.items()}
    for name, group in groupby(lookup.rows, lambda row: row.file):
        rows = list(group)
        file = lookup.files[name]
        index = indexes[file.batch]
        nearness = Nearness(name, folders)
        column = _clip_column(file, rows, index, batches[file.batch].clip_column)
        names = [_cell(row, column) for row in rows]
        clips = [nearness.nearest(index.find(written, name)) for written in names]
        if len(homes) > 1:
            clips = _without_strays(clips, names, name, nearness)
        recording = nearness.nearest(index.recording_of(name))
        if file.is_timed and files_in[file.batch] == 1:
            recording = recording or index.only_recording()
        embedded = unpack(Path(name)) if EMBEDDED in file.columns else None
        is_prose = not (file.is_fixed or embedded or any(clips))
        if is_prose and len(recording) == 1 and _is_a_script(rows, recording[0]):
            lookup.scripts.add(name)
            for row in rows:
                row.id = Path(name).stem
                row.start = 0.0
                _assign(row, recording, "")
            continue
        for row, written, found in zip(rows, names, clips, strict=True):
            if embedded and (embedded / str(row.line)).exists():
                row.clip = name
                row.audio = str(embedded / str(row.line))
            else:
                is_its_own = not written if file.is_timed else len(rows) == 1
                first_cell = row.cells[0] if len(row.cells) > 1 else ""
                _assign(row, found or (recording if is_its_own else []), written or first_cell)
            row.id = row.id or _id_of(row, written, len(rows))
    _refuse_shared_clips(lookup.rows)
    return lookup


def _is_a_script(rows: list[Utterance], recording: str) -> bool:
    return sum(len(row.text) for row in rows) >= _SCRIPT_LETTERS and seconds_of(Path(recording)) > LONGEST


def _id_of(row: Utterance, written: str, rows_in_file: int) -> str:
    name = clip_stem(written) or Path(row.file).stem
    if row.start is not None:
        # By its time, which stays when the lines above it are edited.
        return f"{name}_{row.start:.2f}"
    return name if written or rows_in_file == 1 else f"{name}_{row.line}"


def _without_strays(
    clips: list[list[str]], names: list[str], transcript: str, nearness: Nearness
) -> list[list[str]]:
    """A row whose own clip is missing must not take another batch's clip of the same name."""
    usual = mode([nearness.rank(found[0]) for found in clips if found] or [(False, 0)])
    kept = []
    for found, name in zip(clips, names, strict=True):
        named = clip_stem(path_beside(transcript, name))
        kept.append([clip for clip in found if nearness.rank(clip) >= usual or clip_stem(clip) == named])
    return kept


def _refuse_shared_clips(rows: list[Utterance]) -> None:
    """Two transcripts that give the same clips other texts cannot both be right."""
    first_use: dict[object, Utterance] = {}
    clashes: Counter[tuple[str, str]] = Counter()
    for row in (row for row in rows if row.audio):
        first = first_use.setdefault((row.audio, row.start), row)
        if first.file != row.file and sentence_key(first.text) != sentence_key(row.text):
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
        row.drop(Reason.MISSING)
    elif len(found) > 1:
        row.drop(Reason.AMBIGUOUS_NAME)
    elif row.clip != found[0]:
        row.drop(Reason.PATH_NOT_UTF8)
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
    declared = [p for p in places if _mostly_audio_names(columns[p])]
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


def _mostly_audio_names(names: list[str]) -> bool:
    return 2 * sum(name.lower().strip('"').endswith(AUDIO_SUFFIXES) for name in names) > len(names)


def unnamed_recordings(folders: Iterable[Path], clips: Iterable[str]) -> list[str]:
    """Lists the audio files that no row names. One recording in several formats counts once."""
    named = set(map(clip_stem, clips))
    found = {clip_stem(str(file)): encodable(str(file)) for folder in folders for file in audio_files(folder)}
    return [file for stem, file in found.items() if stem not in named]


def add_speakers(rows: list[Utterance]) -> None:
    """Names the speakers that no column gave, by the clips' ids or folders."""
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
