"""Which sentences are held out. Once drawn they stay the same, so that losses can be compared."""

import hashlib
from collections import Counter
from dataclasses import dataclass

from sinhala_assets.files import log

_MOST_CLIPS = 200


@dataclass(frozen=True)
class HeldOut:
    share: float
    seed: int
    sentences: list[str]


def hold_out(sentences: list[str], share: float, seed: int, earlier: HeldOut | None) -> HeldOut:
    """`sentences` has one entry for each clip. All readings of a sentence fall on one side."""
    clips = Counter(sentences)
    wanted = min(max(1, round(share * len(sentences))), _MOST_CLIPS) if share else 0
    if earlier and (earlier.share, earlier.seed) == (share, seed):
        held = sum(clips[sentence] for sentence in earlier.sentences)
        # With none of them left, this is another corpus.
        if 0 < held < len(sentences):
            if 4 * held < wanted:
                log.warning("%d clips are held out, as before. Change `validation_share` to draw more.", held)
            return earlier
    chosen, held = [], 0
    for sentence in sorted(clips, key=lambda text: hashlib.sha256(f"{seed} {text}".encode()).digest())[:-1]:
        if held >= wanted:
            break
        chosen.append(sentence)
        held += clips[sentence]
    return HeldOut(share, seed, chosen)
