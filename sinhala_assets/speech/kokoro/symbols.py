"""Writes spoken Sinhala in the symbols that Kokoro reads. benchmarks/ready_voice.py chose the mapping."""

import re
from collections.abc import Sequence

from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.phonemes import as_spelt, phonemes_of
from sinhala_assets.text.tokens import WORD

# The numbers of Kokoro's tokenizer.json, for the symbols that are used.
IDS = {
    ";": 1, ":": 2, ",": 3, ".": 4, "!": 5, "?": 6, "—": 9, "…": 10, " ": 16,
    "a": 43, "b": 44, "d": 46, "e": 47, "f": 48, "h": 50, "i": 51, "j": 52, "k": 53, "l": 54, "m": 55,
    "n": 56, "o": 57, "p": 58, "s": 61, "t": 62, "u": 63, "ɖ": 80, "ʤ": 82, "ə": 83, "ɛ": 86,
    "ɡ": 92, "ŋ": 112, "ɳ": 113, "ɲ": 114, "ɾ": 125, "ʃ": 131, "ʈ": 132, "ʧ": 133, "ʋ": 136, "ː": 158,
}  # fmt: skip
# The other phonemes are written alike in both.
MAPPING = {
    "æ": "ɛ", "æː": "ɛː", "y": "j", "g": "ɡ", "r": "ɾ", "w": "ʋ", "c": "ʧ", "ɟ": "ʤ",
    "ᵑg": "ŋɡ", "ⁿd": "nd", "ⁿɖ": "ɳɖ", "ᵐb": "mb",
}  # fmt: skip
_MARKS = {
    **{mark: mark for mark in ";:,.!?—…"},
    **dict.fromkeys("෴।", "."),
    **dict.fromkeys("()[]–", ","),
}
_words_and_marks = re.compile(f"{WORD.pattern}|[{re.escape(''.join(_MARKS))}]| - ").findall


def symbols_of(text: str, lexicon: Lexicon) -> str:
    """Writes a text in Kokoro's symbols. Of several marks in a row it keeps only the last."""
    symbols = ""
    for piece in _words_and_marks(text):
        if not WORD.match(piece):
            symbols = symbols and symbols.rstrip(";:,.!?—…") + _MARKS.get(piece, ",")
        elif phonemes := lexicon.own_phonemes(piece) or _as_read_aloud(piece):
            symbols += " " + word_symbols(phonemes)
    return symbols.lstrip()


def _as_read_aloud(word: str) -> Sequence[str]:
    """Google's lexicon shortens about half of the long vowels that end a word, as talk does."""
    said = phonemes_of(word)
    spelt = as_spelt(word)
    return [*said[:-1], spelt[-1]] if said and spelt[-1] == f"{said[-1]}ː" else said


def word_symbols(phonemes: Sequence[str]) -> str:
    """Writes a word with no stress mark. The model would lengthen that vowel, which changes the word."""
    return "".join(MAPPING.get(phoneme, phoneme) for phoneme in phonemes)
