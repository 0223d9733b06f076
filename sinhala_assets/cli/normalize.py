"""`normalize`: repairs Sinhala text line by line."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby, islice
from typing import cast

from sinhala_assets.errors import some
from sinhala_assets.files import log
from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.normalize import repair
from sinhala_assets.text.phonemes import WORD, phonemes_of

_MOST_LINES = 2000


def main(arguments: Namespace) -> int:
    lines: Iterable[tuple[int, str]] = (
        (number, repair(line)[0]) for number, line in lines_of(arguments.file)
    )
    if arguments.spoken or arguments.lexicon or arguments.phonemes:
        lexicon = Lexicon({}).overlaid(arguments.lexicon)
        lines = _spoken(lines, name_of(arguments.file), lexicon)
        if arguments.phonemes:
            lines = _as_phonemes(lines, name_of(arguments.file), lexicon)
    for _, line in lines:
        sys.stdout.buffer.write(line.encode())
    return 0


def _spoken(lines: Iterable[tuple[int, str]], name: str, lexicon: Lexicon) -> Iterator[tuple[int, str]]:
    """A paragraph at a time, since its lines may be wrapped."""
    from sinhala_assets.text.verbalize import Reader

    reader = Reader(lexicon)
    for _, own in groupby(lines, lambda line: not line[1].strip()):
        while paragraph := list(islice(own, _MOST_LINES)):
            yield paragraph[0][0], reader.read("".join(line for _, line in paragraph))
    reader.report(name)


def _as_phonemes(lines: Iterable[tuple[int, str]], name: str, lexicon: Lexicon) -> Iterator[tuple[int, str]]:
    def written(line: re.Match[str]) -> str:
        words = [lexicon.own_phonemes(word) or phonemes_of(word) for word in WORD.findall(line[0])]
        return " | ".join(" ".join(phonemes) for phonemes in words if phonemes)

    left_out: set[str] = set()
    for number, text in lines:
        left_out.update(filter(str.isalnum, WORD.sub("", text)))
        yield number, re.sub("[^\r\n]+", written, text)
    if left_out:
        log.warning("%s has other scripts, which are left out: %s", name, some(sorted(left_out), 10))


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def lines_of(file: str) -> Iterator[tuple[int, str]]:
    with (
        nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if file == "-" else open(file, "rb") as stream
    ):
        yield from decode_lines(stream, name_of(file))
