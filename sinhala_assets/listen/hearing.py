"""Compares what a head heard in a clip with the clip's text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from sinhala_assets.listen.align import align, best_phonemes
from sinhala_assets.listen.phonemes import ANY, listener_phonemes
from sinhala_assets.text.phonemes import as_syllables
from sinhala_assets.weights.source import Floats

# About one word. Over a whole clip, one wrong word would be lost among the right ones.
_WINDOW_FRAMES = 40
# A frame costs about this much whenever the head is unsure, which says nothing about the text.
_DOUBT = 4.0
# A longer clip has more windows, so its worst is worse by chance. Mismatches are scaled to this length.
_USUAL_FRAMES = 300
_GROWTH = 0.2
_MISSING_PHONEME = 16.0
_EDGE_FRAMES = 10
_UNFAMILIAR_FRAMES = 1
WORST_MISMATCH = 999.0
# An error rate. Against another text, about 75% of the phonemes are wrong.
SAME_TEXT_BELOW = 0.5


@dataclass(frozen=True)
class Hearing:
    """`mismatch` is the log-probability that the text costs in its worst 0.8 s: `written`, not `instead`.

    `errors` counts the edits from its `phonemes` to those heard. `lacks_start` and `lacks_end` say that
    the text's first or last phonemes had to be forced into the clip's very edge.
    """

    heard: str
    mismatch: float
    errors: int
    phonemes: int
    written: str = ""
    instead: str = ""
    lacks_start: bool = False
    lacks_end: bool = False
    # Where `written` is among the text's words.
    place: tuple[int, int] = (0, 0)

    @property
    def error_rate(self) -> float:
        """The edits for each phoneme of the text."""
        return self.errors / max(1, self.phonemes)


def compare_with_text(scores: Floats, text: str, unfamiliar: Sequence[str] = ()) -> Hearing:
    """Measures how well a head's log-probabilities fit a text that has its numbers in words.

    The `unfamiliar` phonemes are no evidence against the text.
    """
    spoken = {at: word for at, word in enumerate(text.split()) if listener_phonemes(word)}
    places = [*spoken]
    words = [*spoken.values()]
    phonemes = listener_phonemes(" ".join(words))
    heard = best_phonemes(scores)
    found = align(scores, phonemes) if words else None
    if not found:
        syllables = as_syllables("".join(phoneme for _, phoneme in heard))
        return Hearing(syllables, WORST_MISMATCH, errors=len(phonemes), phonemes=len(phonemes))
    path, costs = found
    # Each frame belongs to the word of the last phoneme before it.
    word_of = np.repeat(np.arange(len(words)), [len(listener_phonemes(word)) for word in words])
    word_at = word_of[np.maximum(path - 1, 0) // 2]
    by_word = [""] * len(words)
    for frame, phoneme in heard:
        by_word[word_at[min(frame + 1, len(path) - 1)]] += phoneme
    known = [at for at, word in enumerate(words) if ANY not in listener_phonemes(word)]
    said = "".join(listener_phonemes(words[at]) for at in known)
    excess = np.maximum(costs - _DOUBT, 0)
    # Around a phoneme that the head hardly knows, it hears other phonemes, however right the text is.
    at_phoneme = np.isin(list(phonemes), list(unfamiliar))[np.maximum(path - 1, 0) // 2] & (path % 2 == 1)
    for frame in np.flatnonzero(at_phoneme & ~np.append(False, at_phoneme[:-1])).tolist():
        excess[max(0, frame - _UNFAMILIAR_FRAMES) : frame + _UNFAMILIAR_FRAMES + 1] = 0
    sums = np.convolve(excess, np.ones(_WINDOW_FRAMES))
    end = int(sums.argmax()) + 1
    worst = slice(max(0, end - _WINDOW_FRAMES), end)
    doubted = word_at[worst][excess[worst] > 0]
    span = slice(doubted.min(), doubted.max() + 1) if len(doubted) else slice(0)
    forced = np.where(path % 2, costs, 0)
    return Hearing(
        heard=" ".join(filter(None, map(as_syllables, by_word))),
        mismatch=round(float(sums.max() * (_USUAL_FRAMES / len(path)) ** _GROWTH), 1),
        errors=Levenshtein.distance(said, "".join(by_word[at] for at in known)),
        phonemes=len(said),
        written=" ".join(words[span]),
        instead=" ".join(filter(None, map(as_syllables, by_word[span]))),
        lacks_start=bool(forced[:_EDGE_FRAMES].sum() > _MISSING_PHONEME),
        lacks_end=bool(forced[-_EDGE_FRAMES:].sum() > _MISSING_PHONEME),
        place=(places[span][0], places[span][-1] + 1) if len(doubted) else (0, 0),
    )


def distance(heard: str, text: str) -> float:
    """Returns the phoneme error rate of what was heard against a text."""
    phonemes = listener_phonemes(text)
    return Levenshtein.distance(listener_phonemes(heard), phonemes) / max(1, len(phonemes))
