"""The names of letters and marks, for a screen reader that sends one at a time."""

from sinhala_assets.text.wordlists import LETTER_NAMES, WORDS, word_table

_NAMES = {row["written"]: row["said"] for row in word_table("names")}
# A table's line cannot start with these.
_NAMES |= {"#": _NAMES.pop("hash"), '"': _NAMES.pop("quote")}


def name_if_alone(text: str) -> str | None:
    """Returns the name of the one character that a whole text is. A sign may come on a dotted circle."""
    character = text.strip().lstrip("\u25cc")
    if character in _NAMES:
        return _NAMES[character]
    if len(character) == 1 and "අ" <= character <= "ෆ":
        return character + WORDS["letter"]
    return LETTER_NAMES.get(character.upper())
