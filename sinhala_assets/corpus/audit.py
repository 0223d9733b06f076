"""The audit: every row of the corpus with its clip, spoken text, measurements and verdict."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sinhala_assets.audio.measure import MEASURE_VERSION
from sinhala_assets.corpus.clip_list import BY_THE_USER, RowKey, apply_decisions, key_of, resolve_decisions
from sinhala_assets.corpus.clips import match_clips
from sinhala_assets.corpus.judge import judge
from sinhala_assets.corpus.listening import ListenerManifest, Skill, encoder_of, hear_rows
from sinhala_assets.corpus.long_recordings import OTHER_SCRIPT
from sinhala_assets.corpus.measurements import measure_all
from sinhala_assets.corpus.misfits import pairing_by_ear
from sinhala_assets.corpus.pairing import Pairing, PairingResult, pairing_by_length
from sinhala_assets.corpus.parse import corpus_recipe
from sinhala_assets.corpus.review import apply_reviews
from sinhala_assets.corpus.survey import absent_and_rare
from sinhala_assets.corpus.utterance import AuditTable, Choice, Utterance, kind_of
from sinhala_assets.errors import UserError, printable, short_names, some
from sinhala_assets.files import sha256_json, stamp, write_json
from sinhala_assets.records import Contents, find_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import sentence_of
from sinhala_assets.text.verbalize import Reader

_DECIDED = "corpus/decided.json"
_MOST_WITH_OTHER_SCRIPTS = 0.1
ANOTHER_SPEAKER = "another speaker"
# Rows that the user chose to leave out, which are no fault of the recordings.
BY_CHOICE = (ANOTHER_SPEAKER, *BY_THE_USER)


@dataclass(frozen=True)
class Summary:
    """`kept` counts the flagged rows too, which are trained on. `dropped` and `flagged` count by kind."""

    rows: int
    kept: int
    hours: float
    speakers: dict[str, float]
    dropped: dict[str, int]
    flagged: dict[str, int]
    absent: list[str]
    rare: list[str]


def read_rows(store: Store, settings: Settings) -> tuple[list[Utterance], dict[RowKey, bool]]:
    """Reads the corpus's rows with their clips and the review's decisions, and what the user's list says."""
    settings.require_paths(("lexicon", "clip_list"))
    apply_reviews(rows := match_clips(store, settings), store)
    if not settings.clip_list:
        return rows, {}
    return rows, resolve_decisions(Path(settings.clip_list), [*map(key_of, rows)], _decided_earlier(store))


def _decided_earlier(store: Store) -> list[RowKey]:
    return find_record(store.state / _DECIDED, list[RowKey]) or []


def remember_decided(store: Store, decided: Iterable[RowKey]) -> None:
    """Notes the rows that the user's list named, so that its names keep their meaning in a new corpus."""
    write_json(store.state / _DECIDED, sorted({*_decided_earlier(store), *decided}))


def measure_rows(rows: list[Utterance], store: Store, settings: Settings) -> list[Utterance]:
    """Gives rows their spoken texts and measurements, and drops the unusable. Returns the others."""
    lexicon, speakers = settings.read_lexicon(), settings.speaker
    known = list(dict.fromkeys(row.speaker for row in rows))
    for speaker in (speaker for speaker in speakers if speaker not in known):
        remedy = f"Set `speaker` to one of {some(known, 20)}"
        raise UserError("the corpus", f"has no speaker {printable(speaker)}", remedy)
    first_use: dict[object, Utterance] = {}
    for row in rows:
        reader = Reader(lexicon)
        row.spoken, row.guessed = " ".join(reader.read(normalize(row.text)).split()), len(reader.guesses)
        if speakers and row.speaker not in speakers:
            row.status, row.reason = "dropped", ANOTHER_SPEAKER
        if reader.legacy:
            row.drop("legacy FM font: convert the row to Unicode")
        if not sentence_of(row.spoken):
            row.drop("no text")
        if row.status == "dropped":
            continue
        # A row that the user dropped leaves its clip to a row with another text, but not to its own repeat.
        clip, reading = (row.audio, row.start), (row.audio, row.start, sentence_of(row.spoken))
        if row.decision == Choice.DROP:
            first_use.setdefault(reading, row)
            continue
        first = first_use.get(reading) or first_use.setdefault(clip, row)
        if first is not row:
            row.drop(f"clip already used by another row: {row.place_of(first)}")
    wanted = [row for row in rows if row.status != "dropped"]
    measure_all(rows, wanted, store.state / "corpus/measurements.parquet")
    for row in wanted:
        if row.measured.fault:
            row.drop(row.measured.fault)
    return [row for row in wanted if row.status != "dropped"]


def audit(
    rows: list[Utterance],
    decided: dict[RowKey, bool],
    store: Store,
    settings: Settings,
    listener: Build | None = None,
) -> list[str]:
    """Measures, hears and judges rows with their clips. Returns the decisions that were ignored."""
    measured = measure_rows(rows, store, settings)
    if listener and (manifest := listener.manifest(ListenerManifest)).skill == Skill.LEARNT:
        hear_rows(store, listener, encoder_of(store, settings, manifest), measured)
    judge(measured)
    return apply_decisions(rows, decided)


def check_pairing(table: AuditTable, listener: ListenerManifest) -> PairingResult:
    """Says whether the texts belong to the clips: by ear if the listener can, and else by their lengths."""
    strays = table[table["reason"].map(kind_of) == OTHER_SCRIPT]
    if strays["duration"].sum() > _MOST_WITH_OTHER_SCRIPTS * table["duration"].sum():
        names = some([*short_names(strays["clip"]).values()])
        return PairingResult(Pairing.OUT_OF_STEP, f"the sentences of its script were not found in {names}")
    if listener.skill == Skill.LEARNT:
        return pairing_by_ear(table)
    found = pairing_by_length(table)
    if listener.skill == Skill.TEXTS_UNRELATED:
        hint = f": {found.message}" if found.verdict == Pairing.OUT_OF_STEP else ""
        return PairingResult(Pairing.OUT_OF_STEP, f"no text could be learnt from its clip{hint}")
    return found


def usable(table: AuditTable) -> AuditTable:
    return table[table["status"] != "dropped"]


def summarise(table: AuditTable) -> Summary:
    kept = usable(table)
    hours = kept.groupby("speaker")["duration"].sum().sort_values(ascending=False) / 3600
    dropped = Counter(map(kind_of, table["reason"][table["status"] == "dropped"]))
    reasons = table["reason"][table["status"] == "flagged"]
    flagged = Counter(kind for reason in reasons for kind in dict.fromkeys(map(kind_of, reason.split("; "))))
    counts: Counter[str] = Counter()
    for text in kept["spoken"]:
        counts.update(text)
    speakers = {str(name): float(own) for name, own in hours.items()}
    tallies = dict(dropped.most_common()), dict(flagged.most_common())
    return Summary(len(table), len(kept), float(hours.sum()), speakers, *tallies, *absent_and_rare(counts))


def enough_data_note(hours: float) -> str:
    """Going by IN-F5 (arXiv 2505.20693), whose voices scored 34, 62 and 64 with 1, 10 and 100 hours."""
    if hours < 1:
        return "Too little for a voice: enough to try the pipeline. Aim for 10 hours."
    if hours < 5:
        return "Little: expect a voice that is hard to follow. Aim for 10 hours."
    if hours < 10:
        return "Nearly enough: about 10 hours gave a good voice in published work."
    return "Enough: in published work, ten times as much added little."


@dataclass(frozen=True)
class AuditManifest(Contents):
    summary: Summary
    # The user's decisions that could not be applied.
    unheeded: list[str]
    listener: ListenerManifest


def audit_recipe(
    rows: list[Utterance], decided: dict[RowKey, bool], store: Store, settings: Settings
) -> dict[str, Any]:
    # Stamps and not hashes: there may be hours of audio.
    clips = [
        (row.id, row.speaker, row.clip, row.start, row.end, row.audio and stamp(Path(row.audio)))
        for row in rows
    ]
    reviewed = [(at, row.decision, row.text) for at, row in enumerate(rows) if row.decision]
    return {
        **corpus_recipe(store, settings),
        "clips": sha256_json(clips),
        "speaker": sorted(settings.speaker),
        "lexicon": settings.lexicon and store.digest(Path(settings.lexicon)),
        "clip_list": sha256_json(sorted(decided.items())) if decided else "",
        "decisions": sha256_json(reviewed) if reviewed else None,
        "listener": settings.listener,
        "measurements": MEASURE_VERSION,
    }


def has_passed(audit: Build) -> bool:
    """Says whether an audit may be trained on: its check passed, could not tell, or was overruled."""
    verdict = audit.state.verdicts.get("text_matches_audio")
    return bool(verdict and (verdict.passed or verdict.doubt))
