"""Turns Sinhala letters into phonemes, in the symbols of Google's Sinhala lexicon.

Letter rules give the phonemes as they are spelt. A learnt table then makes the choices that spelling leaves
open, above all whether a consonant's inherent vowel is a or ə.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache

from sinhala_assets.text.wordlists import word_table

# The first letter of each is the usual one. Aspirates, ණ, ළ and ෂ are said as their plain letters are.
_VOWEL_LETTERS = {
    "a": "අ", "aː": "ආා", "æ": "ඇැ", "æː": "ඈෑ", "i": "ඉි", "iː": "ඊී",
    "u": "උු", "uː": "ඌූ", "e": "එෙ", "eː": "ඒේ", "o": "ඔො", "oː": "ඕෝ",
}  # fmt: skip
_CONSONANT_LETTERS = {
    "k": "කඛ", "g": "ගඝ", "ᵑg": "ඟ", "c": "චඡ", "ɟ": "ජඣඦ", "ɲ": "ඤඥ", "ʈ": "ටඨ", "ɖ": "ඩඪ", "ⁿɖ": "ඬ",
    "t": "තථ", "d": "දධ", "n": "නණ", "ⁿd": "ඳ", "p": "පඵ", "b": "බභ", "m": "ම", "ᵐb": "ඹ", "y": "ය",
    "r": "ර", "l": "ලළ", "w": "ව", "s": "ස", "ʃ": "ශෂ", "h": "හඃ", "f": "ෆ", "ŋ": "ංඞඁ",
}  # fmt: skip
_COMPOUND_LETTERS = {
    "r u": "ෘ", "r uː": "ෲ", "r i": "ඍ", "r iː": "ඎ", "l u": "ෟ", "l uː": "ෳ", "l i": "ඏ", "l iː": "ඐ",
    "a y i": "ඓෛ", "a w u": "ඖෞ",
}  # fmt: skip
_INHERENT = "ə"
VOWELS = (*_VOWEL_LETTERS, _INHERENT, "əː")
PHONEMES = (*VOWELS, *_CONSONANT_LETTERS)

_PHONEMES_OF_LETTER = {
    letter: phonemes.split()
    for phonemes, letters in (_VOWEL_LETTERS | _CONSONANT_LETTERS | _COMPOUND_LETTERS).items()
    for letter in letters
}
_PHONEMES_OF_LETTER[_INHERENT] = [_INHERENT]
_USUAL_LETTER = {phoneme: letters[0] for phoneme, letters in (_VOWEL_LETTERS | _CONSONANT_LETTERS).items()}
_USUAL_LETTER |= {_INHERENT: "අ", "əː": "අර"}
_VOWEL_SIGNS = {letters[0]: letters[1:] for letters in _VOWEL_LETTERS.values()}
_bare_consonants = re.compile("[ක-ෆ](?![්ා-ෟෲෳ])").sub
_syllable = re.compile(f"([ක-ෆ])([{''.join(_VOWEL_SIGNS)}]?)").sub

# How far a choice looks to each side, and how many phonemes it looks at in all.
_REACH = 5
_WIDEST = 4
_WIDEST_SHAPE = 6
_EDGE = "#"


def as_spelt(word: str) -> list[str]:
    """Returns the phonemes by the letter rules alone, with ə for each inherent vowel."""
    # A consonant with neither a vowel sign nor an al-lakuna carries the inherent vowel.
    letters = _bare_consonants(rf"\g<0>{_INHERENT}", word.replace("\u200d", ""))
    return [phoneme for letter in letters for phoneme in _PHONEMES_OF_LETTER.get(letter, ())]


@lru_cache(1 << 14)
def phonemes_of(word: str) -> tuple[str, ...]:
    """Returns a Sinhala word's phonemes as it is said."""
    return choose_phonemes(as_spelt(word), _learnt_weights())


# For a phoneme as it is spelt and a way to say it, the weight of each context.
Weights = dict[str, dict[str, dict[str, float]]]


def choose_phonemes(spelt: Sequence[str], weights: Weights) -> tuple[str, ...]:
    """Says each phoneme as it is spelt, unless its contexts' weights for another way add up to over 0."""
    said: list[str] = []
    for at, phoneme in enumerate(spelt):
        scores = {phoneme: 0.0}
        if phoneme in weights:
            contexts = list(contexts_of(spelt, at, said))
            for way, own in weights[phoneme].items():
                scores[way] = sum(own.get(context, 0) for context in contexts)
        said += max(scores, key=scores.__getitem__).split()
    return tuple(said)


def contexts_of(spelt: Sequence[str], at: int, said: Sequence[str]) -> Iterator[str]:
    """Describes the place of one phoneme, which is written _. `said` is the word up to it."""
    before = [_EDGE, *spelt[max(0, at - _REACH) : at]][-_REACH:]
    after = [*spelt[at + 1 : at + 1 + _REACH], _EDGE][:_REACH]
    for left in range(len(before) + 1):
        for right in range(len(after) + 1):
            window = [*before[len(before) - left :], "_", *after[:right]]
            if left + right <= _WIDEST:
                yield "".join(window)
            if 2 <= left + right <= _WIDEST_SHAPE:
                yield "shape " + "".join(map(_shape_of, window))
    last_vowel = next((phoneme for phoneme in reversed(said[-_REACH:]) if phoneme in VOWELS), _EDGE)
    yield f"after {last_vowel}"
    yield f"after {last_vowel} {before[-1]}_{after[0]}"


def _shape_of(phoneme: str) -> str:
    """C is a consonant, V a short vowel and L a long one. The inherent vowel stands for itself."""
    if phoneme in _VOWEL_LETTERS:
        return "L" if phoneme.endswith("ː") else "V"
    return "C" if phoneme in _CONSONANT_LETTERS else phoneme


@cache
def _learnt_weights() -> Weights:
    weights: Weights = defaultdict(lambda: defaultdict(dict))
    for row in word_table("phonemes"):
        weights[row["spelt"]][row["said"]][row["context"]] = float(row["weight"])
    return dict(weights)


def usual_letters(phonemes: Iterable[str]) -> str:
    """Writes each phoneme as its usual letter, standing alone. ə is written as a is."""
    return "".join(map(_USUAL_LETTER.__getitem__, phonemes))


def as_syllables(letters: str) -> str:
    """Joins `usual_letters` into Sinhala as it is written, with vowel signs and al-lakuna."""
    return _syllable(lambda found: found[1] + _VOWEL_SIGNS.get(found[2], "්"), letters)
