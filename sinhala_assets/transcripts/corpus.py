"""A corpus's files, parsed into utterances."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from sinhala_assets.errors import UserError, encodable
from sinhala_assets.files import sha256_json
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.text.documents import DOCUMENT_SUFFIXES
from sinhala_assets.transcripts.layouts.kaldi import COMPANIONS, is_kaldi_split, is_kaldi_text
from sinhala_assets.transcripts.transcript import NoSinhalaError, Reading, Transcript, TranscriptFile
from sinhala_assets.transcripts.utterance import Utterance

TRANSCRIPT_SUFFIXES = (
    ".txt", ".tsv", ".csv", ".psv", ".tab", ".list", ".data", ".lab", ".json", ".jsonl", ".ndjson", ".xlsx",
    ".xls", ".ods", ".parquet", ".srt", ".vtt", *DOCUMENT_SUFFIXES,
)  # fmt: skip
_NOT_TRANSCRIPTS = ("~$", "readme.", "licence.", "license.", "vocab.", "stand-in.", "duration.")
# Marks the pipeline's own data folder, whose files would change the corpus with every run.
_DATA_FOLDER_MARK = ".state"
_OWN_FOLDERS = {_DATA_FOLDER_MARK, "builds", "current", "dagster", "demo", "finetunes"}


@dataclass
class Corpus:
    """`files` and `left_out`, which have no Sinhala, are whole once `utterances` has been gone through."""

    utterances: Iterator[Utterance]
    files: list[TranscriptFile] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def files_below(folder: Path) -> list[Path]:
    """Lists the files below a folder, except hidden ones and data folders. A link is followed once."""
    files: list[Path] = []
    entered: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if _DATA_FOLDER_MARK in folders and not entered:
            # People keep their recordings in ./data too.
            folders[:] = set(folders) - _OWN_FOLDERS
        real = os.path.realpath(parent)
        if real in entered or _DATA_FOLDER_MARK in folders:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def _is_a_transcript(path: Path) -> bool:
    if is_kaldi_split(path):
        return False
    is_other = path.name.lower().startswith(_NOT_TRANSCRIPTS)
    return is_kaldi_text(path) or (path.suffix.lower() in TRANSCRIPT_SUFFIXES and not is_other)


def transcript_files(path: Path) -> list[Path]:
    """Lists the transcripts that one path of `corpus` stands for."""
    if path.is_file():
        return [path.with_name("text") if path.name in COMPANIONS else path]
    if not path.is_dir():
        remedy = "Check the path in `corpus`. If an earlier run saved it and it has moved, give it again"
        raise UserError(path, "is not a file or a folder that exists", remedy)
    if (path / _DATA_FOLDER_MARK).is_dir():
        raise UserError(path, "is the pipeline's data folder", "Name the transcripts' own file or folder")
    inside = [file for file in files_below(path) if _is_a_transcript(file)]
    if not inside:
        cause = f"holds no transcript ({', '.join(TRANSCRIPT_SUFFIXES)})"
        raise UserError(path, cause, "Name the file itself")
    return inside


def corpus_files(paths: list[Path]) -> list[Path]:
    """Lists every file that is read for these paths of `corpus`."""
    files = [file for path in paths for file in transcript_files(path)]
    beside = [file.with_name(name) for file in files if is_kaldi_text(file) for name in COMPANIONS]
    return files + [file for file in beside if file.is_file()]


def read_corpus(readings: Mapping[Path, Reading]) -> Corpus:
    """Reads each path's transcripts as one stream. A folder's files with no Sinhala are left out."""

    def utterances() -> Iterator[Utterance]:
        seen: set[Path] = set()
        for path, reading in readings.items():
            files = [file for file in transcript_files(path) if file.resolve() not in seen]
            seen.update(file.resolve() for file in files)
            refused = []
            for file in files:
                try:
                    transcript = Transcript(file, reading)
                except NoSinhalaError as error:
                    refused.append(encodable(str(file)))
                    if len(refused) == len(files):
                        raise error from None
                else:
                    yield from transcript
                    corpus.files.append(replace(transcript.summary, batch=str(path)))
            corpus.left_out += refused

    corpus = Corpus(utterances())
    return corpus


def corpus_hashes(store: Store, settings: Settings) -> list[tuple[str, str]]:
    """Returns each file of the corpus with its sha256."""
    return [(str(file), store.digest(file)) for file in corpus_files(settings.corpus_paths)]


def parsed_corpus(settings: Settings) -> Corpus:
    """Reads the corpus that the settings name, each path with the settings that describe it."""
    batches = settings.batches.items()
    readings = {path: Reading(own.layout, own.text_column, own.speaker_column) for path, own in batches}
    return read_corpus(readings)


def corpus_recipe(store: Store, settings: Settings) -> dict[str, str | None]:
    """Returns what the corpus's texts depend on, for the recipe of a build."""
    hashes = corpus_hashes(store, settings)
    batches = settings.batches.values() or [settings]

    def of_all(key: str) -> str:
        values = [getattr(batch, key) for batch in batches]
        return str(values[0] if len(set(values)) == 1 else values)

    recipe = {"corpus": sha256_json(hashes) if hashes else None, "text_column": of_all("text_column")}
    return recipe | ({} if of_all("layout") == "auto" else {"layout": of_all("layout")})
