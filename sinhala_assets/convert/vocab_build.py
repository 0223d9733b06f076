"""Writes the Sinhala vocab, with a report on the corpus that it covers."""

from dataclasses import asdict, dataclass
from pathlib import Path

from sinhala_assets.audit.review import tokens_of_corrections
from sinhala_assets.files import sha256_file, write_chunks, write_json
from sinhala_assets.hub.upstream import BASE_VOCAB
from sinhala_assets.records import Contents
from sinhala_assets.settings import Settings
from sinhala_assets.sheets import csv_output
from sinhala_assets.store import Build, SnapshotManifest, Store
from sinhala_assets.text.tokens import f5_tokens
from sinhala_assets.text.vocab import build_vocab, donors, inspect_vocab, read_vocab, warn_if_stock
from sinhala_assets.transcripts.corpus import parsed_corpus
from sinhala_assets.transcripts.survey import REPORT_COLUMNS, survey_corpus

SURVEY = "corpus.json"
FINDINGS = "rows.csv"


@dataclass(frozen=True)
class NewToken:
    index: int
    token: str
    donors: list[str]


@dataclass(frozen=True)
class VocabManifest(Contents):
    tokens: int
    new_tokens: list[NewToken]
    warning: str | None


def write_vocab(folder: Path, store: Store, settings: Settings, snapshot: Build) -> VocabManifest:
    """Builds the vocab, or copies the user's own, into the folder of a build."""
    base = read_vocab(snapshot.folder / BASE_VOCAB)
    warning = warn_if_stock(base, f"The base vocab of {snapshot.manifest(SnapshotManifest).origin.source}")
    with csv_output(folder / FINDINGS, REPORT_COLUMNS) as add_row:
        survey = survey_corpus(parsed_corpus(settings), add_row)
    if settings.vocab:
        raw = inspect_vocab(Path(settings.vocab)).raw
    else:
        readings = settings.read_lexicon().readings.values()
        needed = {*survey.counts, *f5_tokens("".join(readings)), *tokens_of_corrections(store)}
        raw, _ = build_vocab(None if settings.compact_vocab else base, needed)
    files = {
        "vocab.txt": write_chunks(folder / "vocab.txt", [raw]),
        SURVEY: write_json(folder / SURVEY, asdict(survey)),
        FINDINGS: sha256_file(folder / FINDINGS),
    }
    tokens = inspect_vocab(folder / "vocab.txt").tokens
    known = set(base.tokens)
    new = [NewToken(at, token, donors(token, known)) for at, token in enumerate(tokens) if token not in known]
    return VocabManifest("vocab.txt", files, len(tokens), new, warning)
