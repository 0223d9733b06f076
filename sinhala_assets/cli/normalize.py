"""`normalize`: repairs Sinhala text line by line."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

from sinhala_assets.errors import first_few
from sinhala_assets.files import log
from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.documents import is_document, read_paragraphs
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.markup import may_hide
from sinhala_assets.text.normalize import repair
from sinhala_assets.text.phonemes import phonemes_of
from sinhala_assets.text.tokens import WORD

_MOST_LINES = 2000


def main(arguments: Namespace) -> int:
    """Writes the text to standard output: repaired, spoken or as phonemes."""
    lines: Iterable[str] = (repair(line)[0] for _, line in lines_of(arguments.file))
    if arguments.spoken or arguments.lexicon or arguments.phonemes:
        lexicon = Lexicon({}).overlaid(arguments.lexicon)
        lines = _spoken(lines, name_of(arguments.file), lexicon)
        if arguments.phonemes:
            lines = _as_phonemes(lines, name_of(arguments.file), lexicon)
    for line in lines:
        sys.stdout.buffer.write(line.encode())
    return 0


def _spoken(lines: Iterable[str], name: str, lexicon: Lexicon) -> Iterator[str]:
    """A paragraph at a time, since its lines may be wrapped."""
    from sinhala_assets.text.verbalize import Reader

    reader = Reader(lexicon)
    paragraph: list[str] = []
    is_first = True
    is_open = False
    for line in lines:
        # A comment or a script may go on past a blank line, so the rest is then read at once.
        is_open = is_open or bool(may_hide(line))
        if paragraph and not is_open and (not paragraph[-1].strip() or len(paragraph) >= _MOST_LINES):
            yield reader.read("".join(paragraph))
            paragraph = []
            is_first = False
        paragraph.append(line)
    last = "".join(paragraph)
    yield reader.read(reader.with_name(last) if is_first else last)
    reader.report(name)


def _as_phonemes(lines: Iterable[str], name: str, lexicon: Lexicon) -> Iterator[str]:
    def written(line: re.Match[str]) -> str:
        words = [lexicon.own_phonemes(word) or phonemes_of(word) for word in WORD.findall(line[0])]
        return " | ".join(" ".join(phonemes) for phonemes in words if phonemes)

    left_out: set[str] = set()
    for text in lines:
        left_out.update(filter(str.isalnum, WORD.sub("", text)))
        yield re.sub("[^\r\n]+", written, text)
    if left_out:
        log.warning("%s has other scripts, which are left out: %s", name, first_few(sorted(left_out), 10))


def name_of(file: str) -> str:
    """Names a file argument in a message."""
    return "standard input" if file == "-" else file


def lines_of(file: str) -> Iterator[tuple[int, str]]:
    """Yields a text file's lines with their ends, or a document's with a blank one after each paragraph."""
    if file == "-":
        yield from decode_lines(cast(io.BufferedReader, sys.stdin.buffer), name_of(file))
    elif is_document(Path(file)):
        for number, lines in groupby(read_paragraphs(Path(file)), lambda line: line[0]):
            yield from ((number, f"{line}\n") for _, line in lines)
            yield number, "\n"
    else:
        with open(file, "rb") as stream:
            yield from decode_lines(stream, file)
