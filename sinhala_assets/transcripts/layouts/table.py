"""What every layout's reader gives: rows of cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

names_text = re.compile(
    r"(normali[sz]ed|raw|sinhala)?[ _-]?(text|sentence|transcript(ion)?|utterance|prompt|sinhala)s?"
    r"|පෙළ|වාක්\u200d?යය?( පෙළ)?",
    re.I,
).fullmatch
# A row's line, and its cells.
Cells = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """`rows` can be called again. `keys` name the columns where the layout does, and not a header."""

    layout: str
    rows: Callable[[], Iterator[Cells]]
    separator: str = ""
    keys: list[str] = field(default_factory=list)
    is_fixed: bool = False


FIXED_KEYS = ["id", "text", "clip", "speaker", "start", "end"]


def fixed_table(layout: str, rows: Callable[[], Iterator[Cells]]) -> Table:
    """Makes the table of a layout that has no columns to guess. Its rows have FIXED_KEYS, in seconds."""
    return Table(layout, rows, keys=FIXED_KEYS, is_fixed=True)
