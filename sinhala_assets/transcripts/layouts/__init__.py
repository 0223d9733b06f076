"""One reader for each layout of transcripts. Guessing only chooses among them."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from sinhala_assets.audio.io import AUDIO_SUFFIXES
from sinhala_assets.errors import UserError, printable
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.documents import is_document
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.text.wordlists import context, word_table
from sinhala_assets.transcripts.layouts import lines, timed
from sinhala_assets.transcripts.layouts.delimited import SEPARATORS, find_separator, read_delimited
from sinhala_assets.transcripts.layouts.elan import is_elan, read_elan
from sinhala_assets.transcripts.layouts.json_records import (
    MAX_JSON_BYTES,
    is_json_lines,
    read_json,
    read_label_studio,
    read_nemo,
    read_whisper,
)
from sinhala_assets.transcripts.layouts.kaldi import is_kaldi_text, read_kaldi
from sinhala_assets.transcripts.layouts.parquet import read_parquet
from sinhala_assets.transcripts.layouts.spreadsheet import read_spreadsheet
from sinhala_assets.transcripts.layouts.table import Table

READERS: dict[str, Callable[[Path], Table]] = {
    **{name: partial(read_delimited, separator) for separator, name in SEPARATORS.items()},
    "festival": lines.read_festival,
    "id_text": lines.read_id_text,
    "sentences": lines.read_sentences,
    "whole_file": lines.read_whole_file,
    "json": read_json,
    "nemo": read_nemo,
    "xlsx": read_spreadsheet,
    "parquet": read_parquet,
    "kaldi": read_kaldi,
    "srt": partial(timed.read_subtitles, timed.SRT),
    "vtt": partial(timed.read_subtitles, timed.WEBVTT),
    "audacity": timed.read_labels,
    "elan": read_elan,
    "whisper": read_whisper,
    "label_studio": read_label_studio,
}
_SAMPLE_LINES = 2000
_starts_as_json = re.compile(r'\s*+(\{\s*+("|$|\})|\[\s*+([\[{"\]]|$))').match
_has_segments = re.compile(r'\s*+\{(?:(?!"segments")[^\n])*+"segments"\s*:\s*\[\s*\{(?=[^{}]*"start")').match
_has_tasks = re.compile(r'"annotations"\s*:\s*\[\s*(\]|\{[^\[]{0,2000}"result"\s*:\s*\[)').search
_starts_as_markup = re.compile(r"\s*+(<[?!A-Za-z]|\{\\rtf|\[Script Info\]|File type = )").match
# What a program writes beside a text, and a person does not write in a sentence.
_has_machinery = re.compile(
    r"[<>=#~^{}\\]|::|\.(?i:wav|flac|mp3)\b|^[ -]*+(\[\d+:|[\w.-]*[A-Za-z_][\w.-]*:)", re.A
).search


def guess_layout(path: Path) -> str:
    """Returns the key in READERS that fits a file's content."""
    if is_document(path):
        return "whole_file"
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PK\x03\x04") or path.suffix.lower() == ".xlsx":
        return "xlsx"
    if start.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return "parquet"
    if is_kaldi_text(path):
        return "kaldi"
    first = next((line for _, line in read_lines(path, MAX_JSON_BYTES) if line.lstrip()[:2] != "//"), "")
    if _starts_as_json(first) or (first and path.suffix.lower() in (".json", ".jsonl")):
        start_lines = "".join(line for _, line in islice(read_lines(path, MAX_JSON_BYTES), 200))
        if _has_segments(start_lines) and not is_json_lines(path):
            return "whisper"
        if _has_tasks(start_lines) and not is_json_lines(path):
            return "label_studio"
        # Only NeMo's reader uses an offset, so it also takes such records in an indented array.
        record = start_lines if '"offset"' in start_lines else first
        has_text = re.search('"(normalized_)?text"', record)
        return "nemo" if has_text and '"audio_filepath"' in record else "json"
    return _guess_from_lines(path, list(islice(read_lines(path), _SAMPLE_LINES)))


def _guess_from_lines(path: Path, numbered: list[tuple[int, str]]) -> str:
    sample = [line for _, line in numbered]
    sinhala = [(number, line) for number, line in numbered if has_sinhala(line) and not line.startswith("#")]

    def mostly(test: Callable[[str], object], share: float) -> bool:
        return sum(1 for line in sample if test(line)) >= share * len(sample) > 0

    if any(map(timed.cue_times, sample[:100])):
        return "vtt" if sample[0].startswith("WEBVTT") else "srt"
    if is_elan(sample):
        return "elan"
    if mostly(timed.is_surely_a_label, 0.5):
        return "audacity"
    if mostly(lines.festival_cells, 0.5):
        return "festival"
    separator = find_separator(sample)
    if path.suffix in (".txt", ".lab") and separator not in ("|", "\t") and _has_a_clip_beside(path):
        return "whole_file"
    if sinhala and _starts_as_markup(sample[0]):
        raise _unknown(path, *numbered[0])
    if separator:
        return SEPARATORS[separator]
    if mostly(lines.id_text_cells, 0.75) and (len(sample) > 2 or "_" in sample[0].split()[0]):
        return "id_text" if _are_ids(path, [*filter(None, map(lines.id_text_cells, sample))]) else "sentences"
    odd = [(number, line) for number, line in sinhala if _has_machinery(line[:200] + line[200:][-200:])]
    if odd and 2 * len(odd) > len(sinhala):
        raise _unknown(path, *odd[0])
    return "sentences"


def _has_a_clip_beside(path: Path) -> bool:
    return any(path.with_suffix(suffix).exists() for suffix in AUDIO_SUFFIXES)


def _unknown(path: Path, number: int, line: str) -> UserError:
    cause = f"is in no layout that is known; line {number} is {printable(line.strip(), 60)}"
    return UserError(path, cause, f"Save it as id|text, or set `layout` to one of {', '.join(READERS)}")


def _are_ids(path: Path, rows: list[list[str]]) -> bool:
    """A sentence may start with a number too, as in 1990 දී."""
    if not all(start.isdecimal() for start, _ in rows) or any(start[0] == "0" for start, _ in rows):
        return True
    following = {*context("ordinal"), *context("counted"), *(row["written"] for row in word_table("endings"))}
    counted = sum(text.partition(" ")[0] in following or text.startswith(("වසර", "වර්ෂ")) for _, text in rows)
    numbers = [int(start[:18]) for start, _ in rows]
    rising = all(a < b for a, b in pairwise(numbers))
    if counted >= len(rows) / 2:
        return False
    if (rising and not counted) or numbers[-1] - numbers[0] == len(rows) - 1 or len(set(numbers)) >= 20:
        return True
    cause = "has a number at the start of each line, which may be an id or a part of the sentence"
    raise UserError(path, cause, "Set `layout` to id_text or sentences")
