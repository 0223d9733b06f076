"""Which sentences are held out. Once drawn they stay the same, so that losses can be compared."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from sinhala_assets.files import log

_MOST_CLIPS = 200


@dataclass(frozen=True)
class HeldOut:
    """`audio` has the digests of the sentences' clips, which stay held out when their text is corrected."""

    share: float
    seed: int
    sentences: list[str]
    audio: list[str] = field(default_factory=list)


class SpokenSentence(NamedTuple):
    """One clip, as the split sees it. `audio` is its digest."""

    sentence: str
    audio: str
    speaker: str


def hold_out(clips: list[SpokenSentence], share: float, seed: int, earlier: HeldOut | None) -> HeldOut:
    """Chooses sentences of every speaker to hold out. All readings of a sentence fall on one side."""
    readers: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in clips:
        readers[clip.sentence][clip.speaker] += 1
    if not earlier or (earlier.share, earlier.seed) != (share, seed):
        earlier = HeldOut(share, seed, [])
    known = set(earlier.audio)
    chosen = set(earlier.sentences)
    # A held-out sentence brings its new clips, and a held-out clip its new texts.
    while joining := [clip for clip in clips if (clip.sentence in chosen) != (clip.audio in known)]:
        chosen.update(clip.sentence for clip in joining)
        known.update(clip.audio for clip in joining)
    if chosen >= readers.keys():
        # Nothing would be left to train on.
        chosen -= readers.keys()
        known -= {clip.audio for clip in clips}
    totals = Counter(clip.speaker for clip in clips)
    held = Counter(clip.speaker for clip in clips if clip.sentence in chosen)
    wanted = min(max(1, round(share * len(clips))), _MOST_CLIPS) if share else 0
    # A speaker who has held-out clips keeps exactly those.
    quotas = {s: max(1, round(wanted * n / len(clips))) for s, n in totals.items() if share and not held[s]}
    # A clip that has two texts would be on both sides.
    texts = Counter(audio for audio, _ in {(clip.audio, clip.sentence) for clip in clips})
    free = readers.keys() - chosen - {clip.sentence for clip in clips if texts[clip.audio] > 1}
    for sentence in sorted(free, key=lambda text: hashlib.sha256(f"{seed} {text}".encode()).digest()):
        own = readers[sentence]
        is_wanted = any(held[speaker] < quotas.get(speaker, 0) for speaker in own)
        if is_wanted and all(held[s] + own[s] < totals[s] for s in own):
            chosen.add(sentence)
            held.update(own)
    if 0 < 4 * held.total() < wanted:
        log.warning("%d clips are held out, as before. Change `validation_share` to draw more.", held.total())
    audio = known.union(clip.audio for clip in clips if clip.sentence in chosen)
    return HeldOut(share, seed, sorted(chosen), sorted(audio))
