"""Written Sinhala as it is said: the lexicon first, then abbreviations, numerals and acronyms."""

import re

from sinhala_assets.errors import some
from sinhala_assets.files import log
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.numerals import read_numerals, set_apart
from sinhala_assets.text.tokens import LATIN
from sinhala_assets.text.wordlists import readings

LETTER_NAMES = readings("letters", "letter")
# Up to five capitals, with or without dots, but not the I or A of an English phrase.
_acronyms = re.compile(
    rf"(?<![{LATIN}])(?:(?:[A-Z]\.){{2,5}}[A-Z]?|[A-Z]{{2,5}}|[A-Z](?![ '’-][a-z]))(?![{LATIN}])"
).sub
latin_words = re.compile(f"[{LATIN}]+(?:['’.][{LATIN}]+)*+").findall


def _with_variants(abbreviations: dict[str, str]) -> Lexicon:
    variants: dict[str, str] = {}
    for written, said in abbreviations.items():
        if written.count(".") > 1:
            spaced = written.replace(".", ". ").strip()
            variants |= dict.fromkeys((written.removesuffix("."), spaced), said)
    return Lexicon(abbreviations | variants)


_ABBREVIATIONS = _with_variants(readings("abbreviations"))


def _by_letter(found: re.Match[str]) -> str:
    return set_apart(" ".join(LETTER_NAMES[letter] for letter in found[0].replace(".", "")), found)


def expand(text: str, lexicon: Lexicon | None = None) -> str:
    """`verbalize`, without its warning."""
    text = _ABBREVIATIONS.apply(lexicon.apply(text) if lexicon else text)
    return _acronyms(_by_letter, read_numerals(text))


def warn_of_latin(words: list[str], subject: object) -> None:
    if words:
        shown = some(list(dict.fromkeys(words)), 20)
        remedy = "Write them in Sinhala, or give their readings in a lexicon"
        log.warning("%s has Latin words, which are left as they are: %s. %s.", subject, shown, remedy)


def verbalize(text: str) -> str:
    """Writes numbers, abbreviations and acronyms as Sinhala words. Other Latin words get a logged warning."""
    spoken = expand(text)
    warn_of_latin(latin_words(spoken), "The text")
    return spoken
