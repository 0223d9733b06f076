"""Which sentences are held out. Once drawn they stay the same, so that losses can be compared."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from sinhala_assets.files import log

_MOST_CLIPS = 200


@dataclass(frozen=True)
class HeldOut:
    """`audio` has the digests of the sentences' clips, which stay held out when their text is corrected."""

    share: float
    seed: int
    sentences: list[str]
    audio: list[str] = field(default_factory=list)


def hold_out(clips: list[tuple[str, str]], share: float, seed: int, earlier: HeldOut | None) -> HeldOut:
    """`clips` has each clip's sentence and digest. All readings of a sentence fall on one side."""

    def holding(sentences: set[str], audio: list[str]) -> HeldOut:
        digests = {digest for sentence, digest in clips if sentence in sentences}
        return HeldOut(share, seed, sorted(sentences), sorted(digests.union(audio)))

    readings = Counter(sentence for sentence, _ in clips)
    wanted = min(max(1, round(share * len(clips))), _MOST_CLIPS) if share else 0
    if earlier and (earlier.share, earlier.seed) == (share, seed):
        known = set(earlier.audio)
        chosen = {*earlier.sentences, *(sentence for sentence, digest in clips if digest in known)}
        held = sum(readings[sentence] for sentence in chosen)
        # With none of them left, this is another corpus.
        if 0 < held < len(clips):
            if 4 * held < wanted:
                log.warning("%d clips are held out, as before. Change `validation_share` to draw more.", held)
            return holding(chosen, earlier.audio)
    chosen, held = set(), 0
    drawn = sorted(readings, key=lambda text: hashlib.sha256(f"{seed} {text}".encode()).digest())
    for sentence in drawn[:-1]:
        if held >= wanted:
            break
        chosen.add(sentence)
        held += readings[sentence]
    return holding(chosen, [])
