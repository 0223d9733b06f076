"""Trains a listener on a corpus, and has it hear each clip. What it heard is remembered."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from sinhala_assets.audio import resample
from sinhala_assets.audio.prepare import audio_of
from sinhala_assets.corpus.lessons import Lesson, sentence_hash
from sinhala_assets.corpus.utterance import Utterance
from sinhala_assets.errors import CircumstanceError
from sinhala_assets.files import log, sha256_json, write_json
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.listen.align import RATE
from sinhala_assets.listen.hearing import Hearing, distance
from sinhala_assets.listen.sounds import sounds_of
from sinhala_assets.names import LISTENER, MEL
from sinhala_assets.records import Contents, find_record, read_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store
from sinhala_assets.weights.source import Floats

HEADS, _LESSONS, _HEARINGS = "heads.safetensors", "lessons.json", "hearings.json"
# Another text is about 75% wrong. The limits are shares of a text's sounds.
FITS_BELOW, _GOOD_ENOUGH = 0.5, 0.3
# A clip is related to its text if it is this much nearer to it than to another text of like length.
_RELATED_BELOW, _FEWEST_RELATED = 0.8, 0.25


class Skill(StrEnum):
    LEARNT = "learnt"
    TOO_LITTLE_SPEECH = "too little speech"
    TOO_MANY_ERRORS = "too many errors"
    TEXTS_UNRELATED = "texts unrelated"


@dataclass(frozen=True)
class ListenerManifest(Contents):
    """`seconds` is the speech that it was offered, and `error_rate` is on clips that a head never saw."""

    skill: Skill
    seconds: float
    features: str
    error_rate: float | None


def read_lessons(listener: Build) -> list[Lesson]:
    return read_record(listener.folder / _LESSONS, list[Lesson])


def write_listener(
    folder: Path, lessons: dict[Lesson, Utterance], encoder: Encoder | None
) -> ListenerManifest:
    """`encoder` is None where there is too little speech, and then nothing is learnt."""
    files = {_LESSONS: write_json(folder / _LESSONS, [*map(asdict, lessons)])}
    seconds = sum(lesson.seconds for lesson in lessons)
    if not encoder:
        return ListenerManifest(_LESSONS, files, Skill.TOO_LITTLE_SPEECH, seconds, "", None)
    from sinhala_assets.listen.features import Features
    from sinhala_assets.listen.listener import Listener, in_parallel

    features = Features(encoder.path)
    taught = [(lesson.head, row) for lesson, row in lessons.items() if lesson.head is not None]
    rows = [row for _, row in taught]
    frames = list(in_parallel("Reading clips for the listener", lambda row: features(_samples(row)), rows))
    clips = [(own, row.spoken, head) for own, (head, row) in zip(frames, taught, strict=True)]
    listener = Listener.learn(
        [[(own, sounds_of(text)) for own, text, by in clips if by == head] for head in (0, 1)],
        features.device,
    )
    hearings = list(
        in_parallel("Listening", lambda clip: listener.hear(clip[0], clip[1], 1 - clip[2]), clips)
    )
    files[HEADS] = listener.write(folder / HEADS)
    files[_HEARINGS] = write_json(
        folder / _HEARINGS, dict(zip(map(_key, rows), map(asdict, hearings), strict=True))
    )
    skill, error_rate = _skill([row.spoken for row in rows], hearings)
    return ListenerManifest(HEADS, files, skill, seconds, encoder.name, error_rate)


def _skill(texts: list[str], hearings: list[Hearing]) -> tuple[Skill, float]:
    """The error rate leaves out the clips whose texts are plainly wrong, unless nearly all are."""
    order = sorted(range(len(texts)), key=lambda at: (hearings[at].sounds, texts[at]))
    others = order[len(order) // 20 + 1 :] + order[-2 * (len(order) // 20 + 1) : -(len(order) // 20 + 1)]
    related = [
        hearings[at]
        for at, other in zip(order, others, strict=True)
        if hearings[at].error_rate < _RELATED_BELOW * min(1, distance(hearings[at].heard, texts[other]))
    ]
    is_related = len(related) >= _FEWEST_RELATED * len(hearings)
    counted = related if is_related else hearings
    rate = sum(hearing.errors for hearing in counted) / sum(hearing.sounds for hearing in counted)
    if not is_related:
        return Skill.TEXTS_UNRELATED, rate
    return Skill.LEARNT if rate < _GOOD_ENOUGH else Skill.TOO_MANY_ERRORS, rate


def encoder_of(store: Store, settings: Settings, listener: ListenerManifest) -> Encoder:
    """Finds the encoder of the run's listener: `mel` if the one in the settings was not available."""
    return find_encoder(store, MEL if listener.features == MEL else settings.listener)


def hear_rows(store: Store, build: Build, encoder: Encoder, rows: list[Utterance]) -> None:
    """Gives each row its `hearing`. Only a clip or a text that is new to this listener costs any time."""
    memory, kind = store.state / "corpus/heard" / f"{build.key}.json", dict[str, Hearing]
    for path in memory.parent.glob("*.json"):
        if not store.find(LISTENER, path.stem):
            path.unlink()
    known = read_record(build.folder / _HEARINGS, kind) | (find_record(memory, kind) or {})
    if new := {_key(row): row for row in rows if _key(row) not in known}:
        log.info("Listening to %d clips; %d are known", len(new), len(rows) - len(new))
        try:
            known.update(zip(new, _hear(build, encoder, list(new.values())), strict=True))
        finally:
            write_json(memory, {key: asdict(hearing) for key, hearing in known.items()})
    for row in rows:
        row.hearing = known[_key(row)]


def open_listener(build: Build, encoder: Encoder) -> Callable[[Floats, str, str], Hearing]:
    """Returns a function that hears samples at RATE, given their text and, for a real clip, its digest."""
    from sinhala_assets.listen.features import Features
    from sinhala_assets.listen.listener import Listener

    if encoder.identity != build.plan.recipe["encoder"]:
        cause = "was learnt with an encoder that is not available now"
        raise CircumstanceError(LISTENER, cause, "Go online, or audit the recordings again")
    features, taught = Features(encoder.path), [one for one in read_lessons(build) if one.head is not None]
    listener = Listener.load(build.path, features.device)
    learnt_by = {key: lesson.head or 0 for lesson in taught for key in (lesson.audio, lesson.sentence)}

    def hear(samples: Floats, text: str, digest: str) -> Hearing:
        # A corrected text may be one that the other head has learnt. Then the unseen clip counts for more.
        head = 1 - learnt_by.get(digest, learnt_by.get(sentence_hash(text), 0))
        return listener.hear(features(samples), text, head)

    return hear


def _hear(build: Build, encoder: Encoder, rows: list[Utterance]) -> Iterator[Hearing]:
    from sinhala_assets.listen.listener import in_parallel

    hear = open_listener(build, encoder)
    return in_parallel("Listening", lambda row: hear(_samples(row), row.spoken, row.measured.digest), rows)


def _key(row: Utterance) -> str:
    return sha256_json([row.measured.digest, row.spoken])[:24]


def _samples(row: Utterance) -> Floats:
    audio = audio_of(row)
    return resample(audio.mono, audio.rate, RATE)
