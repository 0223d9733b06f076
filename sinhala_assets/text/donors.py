"""The letters of other scripts whose trained rows a Sinhala letter can start from."""

import csv
from collections.abc import Container
from functools import cache
from pathlib import Path

# Kannada and Telugu have short and long e and o and keep the inherent vowel, as Sinhala does.
SCRIPTS = ("kannada", "telugu", "malayalam", "devanagari")


@cache
def donor_table() -> dict[str, dict[str, list[str]]]:
    """For each Sinhala letter, its donors in each script."""
    with Path(__file__).with_name("donors.tsv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["sinhala"]: {script: row[script].split() for script in SCRIPTS} for row in rows}


def donors(token: str, available: Container[str]) -> list[str]:
    """Returns a token's donor letters, from the first script that has them all, or none."""
    choices = donor_table().get(token, {}).values()
    return next((letters for letters in choices if all(letter in available for letter in letters)), [])


def has_donor_scripts(available: Container[str]) -> bool:
    """Says whether a vocab has a donor for any Sinhala letter."""
    return any(donors(token, available) for token in donor_table() if token.isalpha())
