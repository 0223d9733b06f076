"""Chooses the clips that the listener learns from, and tells when it has to learn again."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from sinhala_assets.corpus.utterance import Utterance
from sinhala_assets.files import sha256_json
from sinhala_assets.listen.align import FRAMES_A_SECOND
from sinhala_assets.listen.sounds import ANY, sounds_of

FEWEST_SECONDS, _MOST_SECONDS = 8 * 60, 60 * 60
# It learns again when this share of its clips is gone or has another text, or this much speech is new.
_CHANGED_SHARE, _NEW_SHARE, _NEW_BATCH_SECONDS = 0.2, 0.5, 180


@dataclass(frozen=True)
class Lesson:
    """A clip to learn from. `audio` and `sentence` are hashes, and `head` is the one that learns it."""

    audio: str
    sentence: str
    speaker: str
    folder: str
    seconds: float
    head: int | None = None


def sentence_hash(spoken: str) -> str:
    return sha256_json(sounds_of(spoken))[:16]


def plan_lessons(rows: list[Utterance]) -> dict[Lesson, Utterance]:
    """Takes each speaker's clips in turn, up to an hour. All readings of a sentence go to one head."""
    usable = {row.measured.digest: row for row in rows if _can_teach(row)}
    turns: dict[str, float] = defaultdict(float)
    ordered = []
    for digest, row in sorted(usable.items()):
        lesson = Lesson(
            digest,
            sentence_hash(row.spoken),
            row.speaker,
            os.path.dirname(row.file),
            row.measured.duration or 0,
        )
        ordered.append((turns[row.speaker], digest, lesson))
        turns[row.speaker] += lesson.seconds
    lessons, seconds = {}, [0.0, 0.0]
    heads: dict[str, int] = {}
    for _, digest, lesson in sorted(ordered):
        if sum(seconds) < _MOST_SECONDS:
            head = heads.setdefault(lesson.sentence, seconds.index(min(seconds)))
            seconds[head] += lesson.seconds
            lesson = replace(lesson, head=head)
        lessons[lesson] = usable[digest]
    return lessons


def _can_teach(row: Utterance) -> bool:
    sounds = sounds_of(row.spoken) if row.status != "dropped" else ""
    return (
        bool(sounds)
        and ANY not in sounds
        and len(sounds) < FRAMES_A_SECOND * (row.measured.duration or 0) / 1.2
    )


def is_enough(lessons: Collection[Lesson]) -> bool:
    """Both heads need speech, and two sentences read again and again teach nothing."""
    return (
        sum(lesson.seconds for lesson in lessons) >= FEWEST_SECONDS
        and len({lesson.sentence for lesson in lessons}) >= 10
    )


def still_serve(then: list[Lesson], now: Collection[Lesson]) -> bool:
    """Says whether a listener that was offered the lessons `then` can judge the corpus as it is `now`."""
    present, offered = {(lesson.audio, lesson.sentence) for lesson in now}, {lesson.audio for lesson in then}
    learnt = [lesson for lesson in then if lesson.head is not None]
    seconds = sum(lesson.seconds for lesson in learnt)
    changed = sum(lesson.seconds for lesson in learnt if (lesson.audio, lesson.sentence) not in present)
    new = [lesson for lesson in now if lesson.audio not in offered]
    known_folders = {lesson.folder for lesson in then}
    return (
        changed <= _CHANGED_SHARE * seconds
        and {lesson.speaker for lesson in now} <= {lesson.speaker for lesson in then}
        and (seconds >= _MOST_SECONDS or sum(lesson.seconds for lesson in new) <= _NEW_SHARE * seconds)
        # Where no speakers are named, another folder may well be another person.
        and sum(lesson.seconds for lesson in new if lesson.folder not in known_folders) < _NEW_BATCH_SECONDS
    )
