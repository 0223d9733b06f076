"""Finds the sentences of a written text, whatever its line breaks."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sinhala_assets.text.tokens import LETTER
from sinhala_assets.text.wordlists import readings

_SHORT_FORMS = {*readings("letters", "said"), *readings("letters", "also"), "රු"}
_SHORT_FORMS |= {part for written in readings("abbreviations") for part in written.split(".")}
_ends = re.compile(f"([{LETTER}A-Za-z]*+)[.!?…෴।]++[\"'”’)\\]]*+(?= |$|(?<=[{LETTER}].)[{LETTER}])").finditer


def sentences_of(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Takes numbered lines, and yields each sentence with the number of its first line."""
    first, words = 0, ""
    for (number, line), is_wrapped in zip(lines, _wrapped(lines), strict=True):
        start, line = 0, " ".join(line.split())
        for end in _ends(line):
            if not end[1] or end[1] not in _SHORT_FORMS:
                yield first or number, (words + line[start : end.end()]).strip()
                first, words, start = 0, "", end.end()
        if rest := line[start:].strip():
            first, words = first or number, f"{words}{rest} "
            if not is_wrapped:
                yield first, words.strip()
                first, words = 0, ""


def _wrapped(lines: list[tuple[int, str]]) -> list[bool]:
    """A line was wrapped if the next word would not have fitted on it, and most lines are like that."""
    width = max((len(line) for _, line in lines), default=0)
    is_full = [
        len(line) + len(following.split()[0]) >= 0.9 * width if after == number + 1 else None
        for (number, line), (after, following) in pairwise(lines)
    ]
    return [bool(full) and is_full.count(True) > 2 * is_full.count(False) for full in [*is_full, None]][
        : len(lines)
    ]
