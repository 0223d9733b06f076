"""`normalize`: repairs Sinhala text line by line."""

import io
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import cast

from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.normalize import repair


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
    from sinhala_assets.text.lexicon import read_lexicon
    from sinhala_assets.text.verbalize import expand, latin_words, warn_of_latin

    lexicon = read_lexicon(Path(lexicon_file)) if lexicon_file else None
    warned: set[str] = set()
    for number, line in lines:
        spoken = expand(line, lexicon)
        warn_of_latin(new := [w for w in latin_words(spoken) if w not in warned], f"{name} line {number}")
        warned.update(new)
        yield number, spoken


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def lines_of(file: str) -> Iterator[tuple[int, str]]:
    with (
        nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if file == "-" else open(file, "rb") as stream
    ):
        yield from decode_lines(stream, name_of(file))
