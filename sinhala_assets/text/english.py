"""Writes a Latin word in Sinhala: by an English pronouncing dictionary, or else by letter rules."""

import gzip
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from sinhala_assets.text.wordlists import LETTER_NAMES, WORDS_FOLDER, any_of, readings, word_table

_PHONEMES = word_table("english")
_ROMANISED = readings("romanised")
_spellings = re.compile(any_of(_ROMANISED)).findall
_SIGNS = dict(zip("අආඇඈඉඊඋඌඑඒඔඕ", ("", *"ාැෑිීුූෙේොෝ"), strict=True))
_VOWELS = "".join(_SIGNS)
# Two vowels are parted by a glide, which is ය් but for these. A nasal before a vowel keeps its g.
_GLIDES = dict.fromkeys("උඌඔඕුූොෝ", "ව්") | {"ං": "ග්"}
_camel_case = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+").findall
# Letters of a word's spelling that are one vowel. A last e is silent, and so is that of -es and -ed.
_vowels_in = re.compile("[aeiou]+[wy]?(?![aeiou])|[aeiou]+|y(?![aeiou])").findall
_has_no_vowel = re.compile("[b-df-hj-np-tv-xz]{2,}", re.I).fullmatch
_TITLES = ("mr", "mrs", "dr", "ltd")
_SHORTEST_HALF = 4
_LONGEST_WORD = 40


@cache
def _dictionary() -> dict[str, str]:
    text = gzip.decompress((WORDS_FOLDER / "cmudict.dict.gz").read_bytes()).decode()
    lines = (line.partition(" #")[0].partition(" ") for line in text.splitlines())
    return {word: phonemes for word, _, phonemes in lines}


def is_english(word: str) -> bool:
    """Says whether the pronouncing dictionary has a word."""
    return word.lower() in _dictionary()


def _triples(word: str) -> set[str]:
    """A doubled letter counts once, and so does a letter with its h, since romanised Sinhala has many."""
    letters = "^" + re.sub(r"(.)\1+", r"\1", re.sub("(?<=[bcdgkpst])h", "", word)) + "$"
    return {letters[at : at + 3] for at in range(len(letters) - 2)}


@cache
def _usual_triples() -> set[str]:
    counts = Counter(triple for word in list(_dictionary())[::4] for triple in _triples(word))
    return {triple for triple, count in counts.items() if count > 1}


def is_pronounceable(word: str) -> bool:
    """Says whether every three letters in a row are found in the dictionary's words and names."""
    return all(_triples(part) <= _usual_triples() for part in re.findall("[a-z]+", _ascii(word).lower()))


def by_letter(word: str) -> str:
    """Spells a Latin word with the letters' names."""
    return " ".join(LETTER_NAMES[letter] for letter in _ascii(word).upper() if letter in LETTER_NAMES)


def in_sinhala(word: str) -> str:
    """Guesses how a Latin word is written in Sinhala letters."""
    plain = _ascii(word)
    if _has_no_vowel(plain) and plain.lower() not in _TITLES:
        return by_letter(plain)
    if phonemes := _dictionary().get(plain.lower()):
        return _from_phonemes(plain.lower(), phonemes.split())
    parts = _camel_case(plain)
    if len(parts) > 1 and "'" not in plain:
        return " ".join(by_letter(part) if part.isupper() else in_sinhala(part) for part in parts)
    if plain.endswith("'s"):
        return in_sinhala(plain[:-2]) + "ස්"
    # A name that ends in a vowel is more likely Sinhala than two English words.
    halves = range(_SHORTEST_HALF, len(plain) - _SHORTEST_HALF + 1) if len(plain) < _LONGEST_WORD else ()
    for at in halves if not plain.endswith(tuple("aiu")) and word.islower() else ():
        if is_english(plain[:at]) and is_english(plain[at:]):
            return f"{in_sinhala(plain[:at])} {in_sinhala(plain[at:])}"
    letters = "".join(letter if letter in _ROMANISED else _ascii(letter) for letter in word.lower())
    letters = re.sub("(?<=[^aeiou])y(?![aeiou])", "i", letters)
    return _joined(_ROMANISED[spelling] for spelling in _spellings(f"^{letters}$"))


def _ascii(word: str) -> str:
    plain = str.maketrans({"ø": "o", "Ø": "O", "ß": "ss", "ł": "l", "Ł": "L", "æ": "ae", "’": "'"})
    return unicodedata.normalize("NFKD", word.translate(plain)).encode("ascii", "ignore").decode()


def _from_phonemes(word: str, phonemes: list[str]) -> str:
    """Sinhala takes a vowel partly from its spelling, where each has one group of letters."""
    count = sum(phoneme[-1].isdigit() for phoneme in phonemes)
    spelt = _vowels_in(word)
    if len(spelt) > count:
        spelt = _vowels_in(re.sub("(?<=[^aeiou])e(?=[sd]?$)", "", word))
    spellings = iter(spelt if len(spelt) == count else ())
    said = []
    for phoneme, following in zip(phonemes, [*phonemes[1:], ""], strict=True):
        facts = {"", f"before {following}" if following else "last"}
        if phoneme[-1].isdigit():
            facts |= {next(spellings, ""), "stressed" if phoneme[-1] == "1" else ""}
        rows = (row for row in _PHONEMES if row["phoneme"] == phoneme.rstrip("012"))
        said.append(next(row["said"] for row in rows if row["when"] in facts))
    return _joined(said)


def _joined(phonemes: Iterable[str]) -> str:
    """Joins vowel letters and bare consonants into Sinhala's syllables."""
    word = "".join(phonemes)
    word = re.sub(f"[^්\u200d](?=[{_VOWELS}])", lambda found: found[0] + _GLIDES.get(found[0], "ය්"), word)
    word = re.sub("(?<=[^රය]්)ය්(?=[උඌ])", "ඉය්", word)
    word = re.sub(f"(?<=[කගටඩතදපබෆශෂ]්)(?=ර්[{_VOWELS}])", "\u200d", word)
    return re.sub(f"්([{_VOWELS}])", lambda found: _SIGNS[found[1]], re.sub("(?:^|(?<=්))ං", "න්", word))
