"""The lines of a text file, in whichever Unicode encoding it was saved."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from sinhala_assets.errors import UserError

MAX_LINE = 1_000_000
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF32_BE, "utf-32"), (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"),
)  # fmt: skip
# No decoder yields a lone surrogate, so one can mark the place of bad bytes until their line is known.
_BAD = "\udcff"
codecs.register_error("sinhala_assets.mark", lambda error: (_BAD, getattr(error, "end", 0)))
_legacy = re.compile(r"[A-Za-z][%;=<>\[\]{}][A-Za-z]|(?:^| )[,;][a-zA-Z]|[a-z],[a-zA-Z]").findall


# A Markdown fence comes along when text is copied from a web page or a chat.
_is_blank = re.compile(r"\s*(```\w*\s*)?").fullmatch


def _encoding(start: bytes) -> str:
    for bom, name in _BOMS:
        if start.startswith(bom):
            return name
    # In UTF-16 the high byte of ASCII is 00 and that of Sinhala is 0D.
    for name, high in (("utf-16-le", start[1::2]), ("utf-16-be", start[0::2])):
        if len(high) > 1 and high.count(0) + high.count(0x0D) > 0.8 * len(high):
            return name
    return "utf-8"


def decode_lines(
    stream: io.BufferedReader, subject: object, limit: int = MAX_LINE
) -> Iterator[tuple[int, str]]:
    """Numbered lines, with their line ends as they were."""
    encoding = _encoding(stream.peek(512)[:512])
    text = io.TextIOWrapper(stream, encoding, "sinhala_assets.mark", newline="")
    for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), 1):
        if _BAD in line:
            cause = f"line {number} has bytes that do not decode as {encoding.removesuffix('-sig').upper()}"
            remedy = "Save the file as UTF-8; text in a legacy FM font must first be converted to Unicode"
            raise UserError(subject, cause, remedy)
        if len(line) > limit:
            cause = f"line {number} is over the limit of {limit:,} characters"
            raise UserError(subject, cause, "Give one utterance a line")
        yield number, line


def read_lines(path: Path, limit: int = MAX_LINE) -> Iterator[tuple[int, str]]:
    """Numbered lines that are not blank, without their line ends."""
    with path.open("rb") as stream:
        for number, line in decode_lines(stream, path, limit):
            # Files joined with `cat` have a BOM inside, and old DOS tools end a file with Ctrl-Z.
            if (line := line.rstrip("\r\n\x1a").lstrip("\ufeff")) and not _is_blank(line):
                yield number, line


def looks_like_legacy_font(text: str) -> bool:
    """FM fonts draw Sinhala over ASCII, so punctuation turns up inside words: `Y%S ,xld`."""
    return len(_legacy(text)) >= max(1, len(text) / 40) and "://" not in text
