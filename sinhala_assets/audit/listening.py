"""Trains a listener on a corpus, and has it hear each clip."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from sinhala_assets.audio.clips import clip_of
from sinhala_assets.audio.io import resample
from sinhala_assets.audit.examples import TrainingExample, seconds_in, sentence_hash
from sinhala_assets.errors import CircumstanceError
from sinhala_assets.files import log, sha256_json, write_json
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.listen.align import RATE
from sinhala_assets.listen.hearing import Hearing, distance
from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.names import LISTENER, MEL
from sinhala_assets.records import Contents, read_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.weights.source import Floats

_HEADS = "heads.safetensors"
_EXAMPLES = "lessons.json"
_HEARINGS = "hearings.json"
_MOST_ERROR_RATE = 0.3
# A clip is related to its text if it is this much nearer to it than to another text of like length.
_RELATED_BELOW = 0.8
_FEWEST_RELATED = 0.25


class Skill(StrEnum):
    """What came of the listener's training. Only one that has learnt is used."""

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


def read_examples(listener: Build) -> list[TrainingExample]:
    """Returns the examples that a listener was offered."""
    return read_record(listener.folder / _EXAMPLES, list[TrainingExample])


def write_listener(
    folder: Path, examples: dict[TrainingExample, Utterance], encoder: Encoder | None
) -> ListenerManifest:
    """Trains and measures a listener. With no `encoder` there is too little speech, and nothing is learnt."""
    files = {_EXAMPLES: write_json(folder / _EXAMPLES, [*map(asdict, examples)])}
    if not encoder:
        return ListenerManifest(_EXAMPLES, files, Skill.TOO_LITTLE_SPEECH, seconds_in(examples), "", None)
    from sinhala_assets.listen.features import Features
    from sinhala_assets.listen.listener import Listener, in_parallel

    features = Features(encoder.path)
    heads = [example.head for example in examples if example.head is not None]
    rows = [row for example, row in examples.items() if example.head is not None]
    texts = [row.spoken for row in rows]
    frames = list(in_parallel("Reading clips for the listener", lambda row: features(_samples(row)), rows))
    halves = [
        [(frames[at], listener_phonemes(texts[at])) for at, head in enumerate(heads) if head == half]
        for half in (0, 1)
    ]
    listener = Listener.learn(halves, features.device)

    def hear_unseen(at: int) -> Hearing:
        return listener.hear(frames[at], texts[at], 1 - heads[at])

    hearings = list(in_parallel("Listening", hear_unseen, range(len(rows))))
    by_key = {_key(row): asdict(hearing) for row, hearing in zip(rows, hearings, strict=True)}
    files[_HEADS] = listener.write(folder / _HEADS)
    files[_HEARINGS] = write_json(folder / _HEARINGS, by_key)
    skill, error_rate = _skill(texts, hearings)
    return ListenerManifest(_HEADS, files, skill, seconds_in(examples), encoder.name, error_rate)


def _skill(texts: list[str], hearings: list[Hearing]) -> tuple[Skill, float]:
    """The error rate leaves out the clips whose texts are plainly wrong, unless nearly all are."""
    order = sorted(range(len(texts)), key=lambda at: (hearings[at].phonemes, texts[at]))
    shift = len(order) // 20 + 1
    others = order[shift:] + order[-2 * shift : -shift]
    related = [
        hearings[at]
        for at, other in zip(order, others, strict=True)
        if hearings[at].error_rate < _RELATED_BELOW * min(1, distance(hearings[at].heard, texts[other]))
    ]
    is_related = len(related) >= _FEWEST_RELATED * len(hearings)
    counted = related if is_related else hearings
    rate = sum(hearing.errors for hearing in counted) / sum(hearing.phonemes for hearing in counted)
    if not is_related:
        return Skill.TEXTS_UNRELATED, rate
    return Skill.LEARNT if rate < _MOST_ERROR_RATE else Skill.TOO_MANY_ERRORS, rate


def hear_rows(store: Store, settings: Settings, build: Build, rows: list[Utterance]) -> None:
    """Gives each row its `hearing`, if the listener has learnt. Only a new clip or text costs any time."""
    manifest = build.manifest(ListenerManifest)
    if manifest.skill != Skill.LEARNT:
        return

    def hear_new(new: list[Utterance]) -> Iterator[Hearing]:
        from sinhala_assets.listen.listener import in_parallel

        log.info("Listening to %d new clips", len(new))
        # It has `mel` if the encoder in the settings was not available.
        name = MEL if manifest.features == MEL else settings.listener
        hear = open_listener(build, find_encoder(store, name))
        return in_parallel("Listening", lambda row: hear(_samples(row), row.spoken, row.measured.digest), new)

    known = read_record(build.folder / _HEARINGS, dict[str, Hearing])
    others = {_key(row): row for row in rows if _key(row) not in known}
    known |= store.cache.remembered_each("hearings", build.key, Hearing, others, hear_new)
    for row in rows:
        row.hearing = known[_key(row)]


def open_listener(build: Build, encoder: Encoder) -> Callable[[Floats, str, str], Hearing]:
    """Returns a function that hears samples at RATE, given their text and, for a real clip, its digest."""
    from sinhala_assets.listen.features import Features
    from sinhala_assets.listen.listener import Listener

    if encoder.identity != build.plan.recipe["encoder"]:
        cause = "was learnt with an encoder that is not available now"
        raise CircumstanceError(LISTENER, cause, "Go online, or audit the recordings again")
    features = Features(encoder.path)
    listener = Listener.load(build.path, features.device)
    learnt_by = {}
    for example in read_examples(build):
        if example.head is not None:
            learnt_by[example.audio] = learnt_by[example.sentence] = example.head

    def hear(samples: Floats, text: str, digest: str) -> Hearing:
        # A corrected text may be one that the other head has learnt. Then the unseen clip counts for more.
        head = 1 - learnt_by.get(digest, learnt_by.get(sentence_hash(text), 0))
        return listener.hear(features(samples), text, head)

    return hear


def _key(row: Utterance) -> str:
    return sha256_json([row.measured.digest, row.spoken])[:24]


def _samples(row: Utterance) -> Floats:
    return resample(*clip_of(row), RATE)
