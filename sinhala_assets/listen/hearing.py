"""Compares what a head heard in a clip with the clip's text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from sinhala_assets.listen.align import align, best_sounds
from sinhala_assets.listen.sounds import ANY, sounds_of
from sinhala_assets.text.phonemes import as_syllables
from sinhala_assets.weights.source import Floats

# About one word. Over a whole clip, one wrong word would be lost among the right ones.
_WINDOW_FRAMES = 40
# A frame costs about this much whenever the head is unsure, which says nothing about the text.
_DOUBT = 4.0
# A longer clip has more windows, so its worst is worse by chance. Misfits are scaled to this length.
_USUAL_FRAMES, _GROWTH = 300, 0.2
_MISSING_SOUND, _EDGE_FRAMES = 16.0, 10
_UNFAMILIAR_FRAMES = 1
WORST_MISFIT = 999.0


@dataclass(frozen=True)
class Hearing:
    """`misfit` is the log-probability that the text costs in its worst 0.8 s, where `written` was `instead`.

    `errors` counts the edits from its `sounds` to those heard. `lacks_start` and `lacks_end` say that
    the text's first or last sounds had to be forced into the clip's very edge.
    """

    heard: str
    misfit: float
    errors: int
    sounds: int
    written: str = ""
    instead: str = ""
    lacks_start: bool = False
    lacks_end: bool = False
    # Where `written` is among the text's words.
    place: tuple[int, int] = (0, 0)

    @property
    def error_rate(self) -> float:
        return self.errors / max(1, self.sounds)


def compare_with_text(scores: Floats, text: str, unfamiliar: Sequence[str] = ()) -> Hearing:
    """`scores` are a head's log-probabilities, and `text` has its numbers in words.

    The `unfamiliar` sounds are no evidence against the text.
    """
    sounded = {at: word for at, word in enumerate(text.split()) if sounds_of(word)}
    places, words = [*sounded], [*sounded.values()]
    sounds, heard = sounds_of(" ".join(words)), best_sounds(scores)
    if not words or not (found := align(scores, sounds)):
        return Hearing(
            as_syllables("".join(sound for _, sound in heard)), WORST_MISFIT, len(sounds), len(sounds)
        )
    path, costs = found
    # Each frame belongs to the word of the last sound before it.
    word_of = np.repeat(np.arange(len(words)), [len(sounds_of(word)) for word in words])
    word_at = word_of[np.maximum(path - 1, 0) // 2]
    by_word = [""] * len(words)
    for frame, sound in heard:
        by_word[word_at[min(frame + 1, len(path) - 1)]] += sound
    known = [at for at, word in enumerate(words) if ANY not in sounds_of(word)]
    said = "".join(sounds_of(words[at]) for at in known)
    excess = np.maximum(costs - _DOUBT, 0)
    # Around a sound that the head hardly knows, it hears other sounds, however right the text is.
    at_sound = np.isin(list(sounds), list(unfamiliar))[np.maximum(path - 1, 0) // 2] & (path % 2 == 1)
    for frame in np.flatnonzero(at_sound & ~np.append(False, at_sound[:-1])).tolist():
        excess[max(0, frame - _UNFAMILIAR_FRAMES) : frame + _UNFAMILIAR_FRAMES + 1] = 0
    sums = np.convolve(excess, np.ones(_WINDOW_FRAMES))
    end = int(sums.argmax()) + 1
    worst = slice(max(0, end - _WINDOW_FRAMES), end)
    doubted = word_at[worst][excess[worst] > 0]
    span = slice(doubted.min(), doubted.max() + 1) if len(doubted) else slice(0)
    forced = np.where(path % 2, costs, 0)
    return Hearing(
        heard=" ".join(filter(None, map(as_syllables, by_word))),
        misfit=round(float(sums.max() * (_USUAL_FRAMES / len(path)) ** _GROWTH), 1),
        errors=Levenshtein.distance(said, "".join(by_word[at] for at in known)),
        sounds=len(said),
        written=" ".join(words[span]),
        instead=" ".join(filter(None, map(as_syllables, by_word[span]))),
        lacks_start=bool(forced[:_EDGE_FRAMES].sum() > _MISSING_SOUND),
        lacks_end=bool(forced[-_EDGE_FRAMES:].sum() > _MISSING_SOUND),
        place=(places[span][0], places[span][-1] + 1) if len(doubted) else (0, 0),
    )


def distance(heard: str, text: str) -> float:
    """The share of a text's sounds that differ in what was heard."""
    sounds = sounds_of(text)
    return Levenshtein.distance(sounds_of(heard), sounds) / max(1, len(sounds))
