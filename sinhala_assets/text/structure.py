"""Finds the sentences of a written text, whatever its line breaks."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from sinhala_assets.text.tokens import LETTER
from sinhala_assets.text.wordlists import readings

_SHORT_FORMS = {*readings("letters", "said"), *readings("letters", "also"), "රු"}
_SHORT_FORMS |= {part for written in readings("abbreviations") for part in written.split(".")}
_ends = re.compile(f"([{LETTER}A-Za-z]*+)[.!?…෴।]++[\"'”’)\\]]*+(?= |$|(?<=[{LETTER}].)[{LETTER}])").finditer


def sentences_of(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Takes numbered lines, and yields each sentence with the number of its first line."""
    width, first, words = max((len(line) for _, line in lines), default=0), 0, ""
    for (number, line), following in zip_longest(lines, lines[1:]):
        start, line = 0, " ".join(line.split())
        for end in _ends(line):
            if not end[1] or end[1] not in _SHORT_FORMS:
                yield first or number, (words + line[start : end.end()]).strip()
                first, words, start = 0, "", end.end()
        if rest := line[start:].strip():
            first, words = first or number, f"{words}{rest} "
            is_wrapped = following and following[0] == number + 1 and 0.7 * width < len(line) and width <= 120
            if not is_wrapped:
                yield first, words.strip()
                first, words = 0, ""
