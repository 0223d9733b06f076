"""`normalize`: repairs Sinhala text line by line."""

import io
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby, islice
from pathlib import Path
from typing import cast

from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.normalize import repair

_MOST_LINES = 2000


def main(arguments: Namespace) -> int:
    lines: Iterable[tuple[int, str]] = (
        (number, repair(line)[0]) for number, line in lines_of(arguments.file)
    )
    if arguments.spoken or arguments.lexicon:
        lines = _spoken(lines, name_of(arguments.file), arguments.lexicon)
    for _, line in lines:
        sys.stdout.buffer.write(line.encode())
    return 0


def _spoken(
    lines: Iterable[tuple[int, str]], name: str, lexicon_file: str | None
) -> Iterator[tuple[int, str]]:
    """A paragraph at a time, since its lines may be wrapped."""
    from sinhala_assets.text.lexicon import read_lexicon
    from sinhala_assets.text.verbalize import Reader

    reader = Reader(read_lexicon(Path(lexicon_file)) if lexicon_file else None)
    for _, own in groupby(lines, lambda line: not line[1].strip()):
        while paragraph := list(islice(own, _MOST_LINES)):
            yield paragraph[0][0], reader.read("".join(line for _, line in paragraph))
    reader.report(name)


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def lines_of(file: str) -> Iterator[tuple[int, str]]:
    with (
        nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if file == "-" else open(file, "rb") as stream
    ):
        yield from decode_lines(stream, name_of(file))
