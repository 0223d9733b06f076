"""Written Sinhala as it is said: the lexicon first, then addresses, short forms, numbers and Latin words."""

import re
import unicodedata
from dataclasses import dataclass, field
from itertools import islice

from sinhala_assets.errors import first_few, printable
from sinhala_assets.files import log
from sinhala_assets.text.addresses import read_addresses
from sinhala_assets.text.english import by_letter, in_sinhala, is_english
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.numerals.reader import read_numerals
from sinhala_assets.text.numerals.rules import set_apart
from sinhala_assets.text.structure import (
    LINE_BREAK,
    bullet_of,
    paragraphs_of,
    plain_line,
    shown_lines,
    split_sentences,
    wrapped_groups,
)
from sinhala_assets.text.tokens import LATIN, LETTER, has_sinhala, show_tokens
from sinhala_assets.text.wordlists import LETTER_NAMES, WORDS, any_of, readings, word_table

_LATIN = f"{LATIN}\u1e00-\u1eff"
# Up to five capitals, with or without dots, but not the I or A of an English phrase.
_acronyms = re.compile(
    rf"(?<![{_LATIN}])(?:(?:[A-Z]\.){{2,5}}[A-Z]?|[A-Z]{{2,5}}s?|[A-Z](?![ '’-][a-z]))(?![{_LATIN}])"
).sub
_capital_phrases = re.compile(rf"(?<![{_LATIN}])[A-Z]{{2,30}}+(?: [A-Z]{{2,30}}+(?![{_LATIN}]))++").sub
_latin_words = re.compile(f"[{_LATIN}]++(?:['’][{_LATIN}]++)*+").sub
_others = re.compile(f"[^{LETTER}\\s.,!?:;'\"()/-]").sub
_SIGNS = readings("signs")
LEGACY_REMEDY = "Convert it to Unicode Sinhala with an FM-font converter"
# The names of letters and marks, for a screen reader that sends one at a time.
_NAMES = {row["written"]: row["said"] for row in word_table("names")}
# A table's line cannot start with these.
_NAMES |= {"#": _NAMES.pop("hash"), '"': _NAMES.pop("quote")}


def _with_variants(abbreviations: dict[str, str]) -> Lexicon:
    variants: dict[str, str] = {}
    for written, said in abbreviations.items():
        spaced = written.replace(".", ". ").strip()
        forms = (spaced, written.removesuffix(".")) if written.count(".") > 1 else (spaced,)
        variants |= dict.fromkeys(forms, said)
    return Lexicon(abbreviations | variants)


_ABBREVIATIONS = _with_variants(readings("abbreviations"))
# Without its dots, a short form may be a word, so it counts only before a number.
_UNDOTTED = {
    written.replace(".", ""): said
    for written, said in readings("abbreviations").items()
    if written.endswith(".") and has_sinhala(written)
}
_undotted = re.compile(rf"(?<![{LETTER}])({any_of(_UNDOTTED)})\.? ?(?=\d)").sub


@dataclass
class Reader:
    """Reads text aloud, and notes what it had to guess, what it left out, and any text in a legacy font."""

    lexicon: Lexicon | None = None
    guesses: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, None] = field(default_factory=dict)
    legacy: list[str] = field(default_factory=list)

    def read(self, text: str) -> str:
        """Keeps the text's lines. A wrapped paragraph gets the words that it would on one line."""
        shown = shown_lines(text)
        written = [line for own in shown for line in own]
        said = ["" if any(map(str.isalnum, line)) else self._read_line(line) for line in written]
        for paragraph in paragraphs_of(enumerate(written)):
            for group in wrapped_groups([line for _, line in paragraph]):
                first = paragraph[group.start][0]
                said[first : first + len(group)] = self._read_wrapped(written[first : first + len(group)])
        pieces = iter(said)
        lines = (" ".join(filter(None, islice(pieces, len(own)))) for own in shown)
        return "".join(line + end for line, end in zip(lines, [*LINE_BREAK.findall(text), ""], strict=False))

    def with_name(self, text: str) -> str:
        """Replaces a whole text of one letter or mark by its name, unless the lexicon reads it."""
        name = name_if_alone(text)
        if not name or (self.lexicon and text.strip() in self.lexicon.entries):
            return text
        return text.replace(text.strip(), name)

    def _read_wrapped(self, lines: list[str]) -> list[str]:
        whole = self._read_line(" ".join(lines))
        if len(lines) == 1:
            return [whole]
        alone = [Reader(self.lexicon)._read_line(line) for line in lines]
        if " ".join(alone).split() == whole.split():
            return alone
        words = iter(whole.split())
        return [*(" ".join(islice(words, len(line.split()))) for line in alone[:-1]), " ".join(words)]

    def _read_line(self, line: str) -> str:
        sentences = split_sentences(plain_line(line), self.lexicon)
        gaps = ["", *("" if sentence[0].isspace() else " " for sentence in sentences[1:])]
        # A dash is not said, and keeps the look of a list.
        bullet = bullet_of(line) if bullet_of(line).strip() == "-" else ""
        said = map(self.read_sentence, sentences)
        return bullet + "".join(gap + words for gap, words in zip(gaps, said, strict=True))

    def read_sentence(self, text: str) -> str:
        """Reads aloud a sentence that has no markup. Text in a legacy font is left as it is."""
        text = self.lexicon.apply(text) if self.lexicon else text
        if legacy := legacy_text_in(text):
            self.legacy.append(legacy)
            return text
        text = _ABBREVIATIONS.apply(read_addresses(text, self._read_part))
        text = read_numerals(_undotted(lambda found: f"{_UNDOTTED[found[1]]} ", text))
        text = _acronyms(_by_letter, _capital_phrases(_as_words, text))
        return _others(self._read_sign, _latin_words(lambda found: self._guess(found[0]), text))

    def _read_part(self, word: str) -> str:
        said = self.lexicon.apply(word) if self.lexicon else word
        return self._guess(word.lower()) if said == word else said

    def _guess(self, word: str) -> str:
        if word not in self.guesses:
            self.guesses[word] = in_sinhala(word)
        return self.guesses[word]

    def _read_sign(self, found: re.Match[str]) -> str:
        """Punctuation stays, and so do the letters of other scripts, which IndicF5 may know."""
        sign = found[0]
        if sign in _SIGNS:
            following = found.string[found.end() : found.end() + 1]
            return set_apart(_SIGNS[sign], found) + (" " if following in _SIGNS else "")
        kind = unicodedata.category(sign)
        is_a_letter = kind[0] in "LM" and not "\ufe00" <= sign <= "\ufe0f"
        if is_a_letter or kind in ("Pd", "Pi", "Pf") or sign in "…෴।[]":
            return sign
        self.left_out[sign] = None
        return " "

    def report(self, subject: object) -> None:
        """Logs what it has noted."""
        if self.legacy:
            shown = printable(self.legacy[0], 40)
            fact = f"{subject} looks like a legacy FM font, and is left as it is: {shown}"
            log.warning("%s. %s.", fact, LEGACY_REMEDY)
        if self.guesses:
            shown = first_few([f"{word} as {said}" for word, said in self.guesses.items()], 20)
            fact = f"{subject} has Latin words, whose readings are guessed: {shown}"
            log.warning("%s. A lexicon can correct them.", fact)
        if self.left_out:
            log.warning("%s has signs that are not read: %s", subject, show_tokens(self.left_out))


def _by_letter(found: re.Match[str]) -> str:
    # The dictionary spells the acronyms that it has. Shorter ones are too often words too, as WHO is.
    if len(found[0]) > 3 and found[0].isupper() and is_english(found[0]) and "." not in found[0]:
        return found[0].lower()
    is_plural = found[0].endswith("s")
    return set_apart(by_letter(found[0].removesuffix("s")) + "ස්" * is_plural, found)


def _as_words(found: re.Match[str]) -> str:
    """A headline in capitals is no row of acronyms."""
    words = found[0].split()
    return found[0].lower() if all(map(is_english, words)) and max(map(len, words)) > 3 else found[0]


def spoken_form(text: str, lexicon: Lexicon | None = None) -> str:
    """Returns a text's spoken form as `verbalize` does, and logs nothing."""
    return Reader(lexicon).read(text)


def verbalize(text: str) -> str:
    """Writes numbers, short forms and Latin words in Sinhala, and removes markup. Guesses are logged."""
    reader = Reader()
    spoken = reader.read(reader.with_name(text))
    reader.report("The text")
    return spoken


def name_if_alone(text: str) -> str | None:
    """Returns the name of the one character that a whole text is. A sign may come on a dotted circle."""
    character = text.strip().lstrip("\u25cc")
    if character in _NAMES:
        return _NAMES[character]
    if len(character) == 1 and "අ" <= character <= "ෆ":
        return character + WORDS["letter"]
    return LETTER_NAMES.get(character.upper())
