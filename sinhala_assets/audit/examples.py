"""Chooses the clips that the listener learns from, and tells when it has to learn again."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from sinhala_assets.files import sha256_json
from sinhala_assets.listen.align import FRAMES_A_SECOND
from sinhala_assets.listen.phonemes import ANY, listener_phonemes
from sinhala_assets.transcripts.utterance import Utterance

FEWEST_SECONDS = 8 * 60
_MOST_SECONDS = 60 * 60
_FEWEST_SENTENCES = 10
# It learns again when this share of its clips is gone or has another text, or this much speech is new.
_CHANGED_SHARE = 0.2
_NEW_SHARE = 0.5
_NEW_BATCH_SECONDS = 180


@dataclass(frozen=True)
class TrainingExample:
    """A clip to learn from. `audio` and `sentence` are hashes, and `head` is the one that learns it."""

    audio: str
    sentence: str
    speaker: str
    folder: str
    seconds: float
    head: int | None = None


def sentence_hash(spoken: str) -> str:
    """Returns a hash that all spellings of the same phonemes share."""
    return sha256_json(listener_phonemes(spoken))[:16]


def choose_examples(rows: list[Utterance]) -> dict[TrainingExample, Utterance]:
    """Gives each speaker's clips a head in turn, up to an hour. The readings of a sentence share one."""
    usable = {row.measured.digest: row for row in rows if _can_learn_from(row)}
    turns: dict[str, float] = defaultdict(float)
    ordered = []
    for digest, row in sorted(usable.items()):
        folder = os.path.dirname(row.file)
        duration = row.measured.duration or 0
        example = TrainingExample(digest, sentence_hash(row.spoken), row.speaker, folder, duration)
        ordered.append((turns[row.speaker], digest, example))
        turns[row.speaker] += duration
    examples = {}
    seconds = [0.0, 0.0]
    heads: dict[str, int] = {}
    for _, digest, example in sorted(ordered):
        if sum(seconds) < _MOST_SECONDS:
            head = heads.setdefault(example.sentence, seconds.index(min(seconds)))
            seconds[head] += example.seconds
            example = replace(example, head=head)
        examples[example] = usable[digest]
    return examples


def _can_learn_from(row: Utterance) -> bool:
    phonemes = listener_phonemes(row.spoken)
    frames = FRAMES_A_SECOND * (row.measured.duration or 0)
    return not row.is_dropped and ANY not in phonemes and 0 < len(phonemes) < frames / 1.2


def seconds_in(examples: Collection[TrainingExample]) -> float:
    """Adds up the examples' durations."""
    return sum(example.seconds for example in examples)


def is_enough(examples: Collection[TrainingExample]) -> bool:
    """Says whether there is enough speech, in enough sentences, to train both heads."""
    sentences = {example.sentence for example in examples}
    return seconds_in(examples) >= FEWEST_SECONDS and len(sentences) >= _FEWEST_SENTENCES


def still_serve(then: list[TrainingExample], now: Collection[TrainingExample]) -> bool:
    """Says whether a listener that was offered the examples `then` can judge the corpus as it is `now`."""
    present = {(example.audio, example.sentence) for example in now}
    offered = {example.audio for example in then}
    folders = {example.folder for example in then}
    learnt = [example for example in then if example.head is not None]
    changed = [example for example in learnt if (example.audio, example.sentence) not in present]
    new = [example for example in now if example.audio not in offered]
    seconds = seconds_in(learnt)
    return (
        seconds_in(changed) <= _CHANGED_SHARE * seconds
        and {example.speaker for example in now} <= {example.speaker for example in then}
        and (seconds >= _MOST_SECONDS or seconds_in(new) <= _NEW_SHARE * seconds)
        # Where no speakers are named, another folder may well be another person.
        and seconds_in([example for example in new if example.folder not in folders]) < _NEW_BATCH_SECONDS
    )
