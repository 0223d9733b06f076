"""The lines of a text file, in whichever Unicode encoding it was saved."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer.utils import identify_sig_or_bom

from sinhala_assets.errors import UserError

MAX_LINE = 1_000_000
_CODECS: dict[str | None, str] = {"utf_16": "UTF-16", "utf_32": "UTF-32"}
_escaped_byte = re.compile("[\udc80-\udcff]").search
# A Markdown fence comes along when text is copied from a web page or a chat.
_is_blank = re.compile(r"\s*(```\w*\s*)?").fullmatch


def decode_lines(
    stream: io.BufferedReader, subject: object, limit: int = MAX_LINE
) -> Iterator[tuple[int, str]]:
    """Yields numbered lines with their line ends. A file is UTF-8 unless its BOM says otherwise."""
    # The library's guess from content is not used: it takes some short UTF-8 Sinhala for UTF-16.
    codec = _CODECS.get(identify_sig_or_bom(stream.peek(4))[0], "UTF-8-sig")
    text = io.TextIOWrapper(stream, codec, "surrogateescape", newline="")
    fault = f"has bytes that do not decode as {codec.removesuffix('-sig')}"
    remedy = "Save it as UTF-8, or as UTF-16 with a BOM; convert text in a legacy FM font to Unicode first"
    number = 1
    try:
        while line := text.readline(limit + 1):
            if _escaped_byte(line):
                raise UserError(subject, f"line {number} {fault}", remedy)
            if len(line) > limit:
                cause = f"line {number} is over the limit of {limit:,} characters"
                raise UserError(subject, cause, "Give one utterance a line")
            yield number, line
            number += 1
    except UnicodeDecodeError:
        raise UserError(subject, f"line {number} or a later one {fault}", remedy) from None


def read_lines(path: Path, limit: int = MAX_LINE) -> Iterator[tuple[int, str]]:
    """Yields a file's numbered lines that are not blank, without their line ends."""
    with path.open("rb") as stream:
        for number, line in decode_lines(stream, path, limit):
            # Files joined with `cat` have a BOM inside, and old DOS tools end a file with Ctrl-Z.
            line = line.rstrip("\r\n\x1a").lstrip("\ufeff")
            if line and not _is_blank(line):
                yield number, line
