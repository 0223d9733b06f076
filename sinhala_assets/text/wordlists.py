"""The tables in words/, from which numbers and abbreviations are read out."""

import csv
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from sinhala_assets.text.tokens import LETTER

WORDS_FOLDER = Path(__file__).parent / "words"


def word_table(name: str) -> list[dict[str, str]]:
    """Reads one of the tables in words/."""
    text = (WORDS_FOLDER / f"{name}.tsv").read_text(encoding="utf-8-sig")
    lines = (line for line in text.splitlines() if not line.startswith("#"))
    return list(csv.DictReader(lines, delimiter="\t", restval=""))


def readings(name: str, written: str = "written") -> dict[str, str]:
    """Maps each spelling in a table's column to what is said. A _ inside a spelling is a space."""
    return {
        re.sub("(?<=.)_(?=.)", " ", spelling): row["said"]
        for row in word_table(name)
        for spelling in row[written].split()
    }


def context(kind: str) -> list[str]:
    """Returns the words of one kind in context.tsv."""
    rows = (row for row in word_table("context") if row["kind"] == kind)
    return [word.replace("_", " ") for row in rows for word in row["words"].split()]


LETTER_NAMES = readings("letters", "letter")
WORDS = {row["name"]: row["said"] for row in word_table("grammar")}


def any_of(words: Iterable[str]) -> str:
    """Returns a pattern for any of the words, the longest first. A * in one stands for any ending."""
    longest_first = sorted(words, key=len, reverse=True)
    patterns = (re.escape(word).replace(r"\*", f"[{LETTER}]{{0,12}}") for word in longest_first)
    return f"(?:{'|'.join(patterns)})"


@cache
def any_word(kind: str) -> str:
    """Returns a pattern for the words of one kind in context.tsv."""
    return any_of(context(kind))
