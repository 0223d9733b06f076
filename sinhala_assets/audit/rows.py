"""Takes the corpus's segments through the audit: decisions, spoken texts, measurements, hearing, verdicts."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sinhala_assets.audio.clips import span_of
from sinhala_assets.audio.measure import MEASURE_VERSION, WORKERS, Measurement, measure
from sinhala_assets.audit.clip_list import Listed, apply_decisions, read_clip_list
from sinhala_assets.audit.judge import judge
from sinhala_assets.audit.listening import hear_rows
from sinhala_assets.audit.review import apply_reviews
from sinhala_assets.cache import hash_of
from sinhala_assets.errors import UserError, first_few, printable
from sinhala_assets.files import Progress, log, sha256_json, stamp
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.text.verbalize import Reader
from sinhala_assets.transcripts.corpus import corpus_recipe
from sinhala_assets.transcripts.utterance import Choice, Utterance
from sinhala_assets.verdicts import Finding, Reason, Status

_CLIPS_AT_ONCE = 100


def read_decisions(rows: list[Utterance], store: Store, settings: Settings) -> Listed:
    """Gives the rows their review decisions, and returns what the user's clip list says of them."""
    settings.require_paths(("lexicon", "clip_list"))
    apply_reviews(rows, store)
    return read_clip_list(Path(settings.clip_list), rows, store) if settings.clip_list else {}


def audit(
    rows: list[Utterance], listed: Listed, store: Store, settings: Settings, listener: Build | None = None
) -> list[str]:
    """Measures, hears and judges the rows. Returns the user's decisions that had to be ignored."""
    measured = measure_rows(rows, store, settings)
    if listener:
        hear_rows(store, settings, listener, measured)
    judge(measured)
    return apply_decisions(rows, listed)


def audit_recipe(rows: list[Utterance], listed: Listed, store: Store, settings: Settings) -> dict[str, Any]:
    """Returns what an audit depends on, besides its segments and its listener."""
    reviewed = [(at, row.decision, row.text) for at, row in enumerate(rows) if row.decision]
    return {
        **corpus_recipe(store, settings),
        "speaker": sorted(settings.speaker),
        "lexicon": settings.lexicon and store.digest(Path(settings.lexicon)),
        "clip_list": sha256_json(sorted(listed.items())) if listed else "",
        "decisions": sha256_json(reviewed) if reviewed else None,
        "listener": settings.listener,
        "measurements": MEASURE_VERSION,
    }


def measure_rows(rows: list[Utterance], store: Store, settings: Settings) -> list[Utterance]:
    """Gives rows their spoken texts and measurements, and drops the unusable. Returns the others."""
    _read_texts(rows, settings)
    _drop_other_speakers(rows, settings.speaker)
    _drop_reused_clips(rows)
    wanted = [row for row in rows if not row.is_dropped]
    keys = [hash_of([row.audio, stamp(Path(row.audio)), row.start, row.end]) for row in wanted]
    by_key = dict(zip(keys, wanted, strict=True))
    known = store.cache.remembered_each("measurements", MEASURE_VERSION, Measurement, by_key, _measure)
    for key, row in zip(keys, wanted, strict=True):
        row.measured = known[key]
        if row.measured.fault:
            row.drop(row.measured.fault.reason, **row.measured.fault.data)
    return [row for row in wanted if not row.is_dropped]


def _read_texts(rows: list[Utterance], settings: Settings) -> None:
    lexicon = settings.read_lexicon()
    for row in rows:
        reader = Reader(lexicon)
        row.spoken = " ".join(reader.read(normalize(row.text)).split())
        row.guessed = len(reader.guesses)
        if reader.legacy:
            row.drop(Reason.LEGACY_FONT)
        if not sentence_key(row.spoken):
            row.drop(Reason.NO_TEXT)


def _drop_other_speakers(rows: list[Utterance], speakers: list[str]) -> None:
    known = list(dict.fromkeys(row.speaker for row in rows))
    for speaker in speakers:
        if speaker not in known:
            remedy = f"Set `speaker` to one of {first_few(known, 20)}"
            raise UserError("the corpus", f"has no speaker {printable(speaker)}", remedy)
    for row in rows:
        if speakers and row.speaker not in speakers:
            row.status = Status.DROPPED
            row.findings = [Finding(Reason.ANOTHER_SPEAKER)]


def _drop_reused_clips(rows: list[Utterance]) -> None:
    first_use: dict[object, Utterance] = {}
    for row in rows:
        if row.is_dropped:
            continue
        clip = row.audio, row.start
        reading = *clip, sentence_key(row.spoken)
        # A row that the user dropped leaves its clip to a row with another text, but not to its own repeat.
        if row.decision == Choice.DROP:
            first_use.setdefault(reading, row)
            continue
        first = first_use.get(reading) or first_use.setdefault(clip, row)
        if first is not row:
            row.drop(Reason.CLIP_REUSED, other=row.place_of(first))


def _measure(rows: list[Utterance]) -> Iterator[Measurement]:
    log.info("Measuring %d new clips", len(rows))
    progress = Progress("Measuring clips", len(rows))
    with ThreadPoolExecutor(WORKERS) as pool:
        # A few at a time, so that Ctrl-C need not wait for them all.
        for at in range(0, len(rows), _CLIPS_AT_ONCE):
            batch = rows[at : at + _CLIPS_AT_ONCE]
            yield from pool.map(lambda row: measure(Path(row.audio), span_of(row)), batch)
            progress.advance(len(batch))
