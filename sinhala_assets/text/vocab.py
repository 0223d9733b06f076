"""vocab.txt, read exactly as f5-tts reads it; the vocab for Sinhala; and each letter's donors."""

import codecs
import csv
import io
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.text.normalize import ZWJ
from sinhala_assets.text.tokens import SINHALA, show_token

# Where a base vocab lies, relative to its weights.
BASE_VOCAB_NAMES = ("checkpoints/vocab.txt", "vocab.txt")
MAX_VOCAB_BYTES = 16 << 20
_PUNCTUATION = "!\"'(),-.:?"
# Kannada and Telugu have short and long e and o and keep the inherent vowel, as Sinhala does.
SCRIPTS = ("kannada", "telugu", "malayalam", "devanagari")


@dataclass(frozen=True)
class Vocab:
    """`traps` are the ways in which f5-tts would misread the file, as (cause, remedy)."""

    raw: bytes
    tokens: list[str]
    traps: list[tuple[str, str]]

    def trap_error(self, subject: object) -> UserError | None:
        """Returns an error that lists what f5-tts would misread, if there is anything."""
        if not self.traps:
            return None
        shown = self.traps[:10]
        more = f"; and {len(self.traps) - len(shown)} more" if len(self.traps) > len(shown) else ""
        remedies = dict.fromkeys(remedy for _, remedy in shown)
        return UserError(subject, "; ".join(cause for cause, _ in shown) + more, ". ".join(remedies))


def inspect_vocab(path: Path) -> Vocab:
    """Reads a vocab as f5-tts would, and notes its traps without raising them."""
    with path.open("rb") as file:
        raw = file.read(MAX_VOCAB_BYTES + 1)
    if len(raw) > MAX_VOCAB_BYTES:
        raise UserError(path, "is over the limit of 16 MiB for a vocab", "Name a vocab.txt, one token a line")
    try:
        text = raw.decode()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        what = "UTF-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "not UTF-8"
        raise UserError(path, f"line {line} is {what}, and f5-tts reads UTF-8", "Save it as UTF-8") from None
    # Never splitlines() or strip: control codes, Unicode spaces and the empty line are all tokens.
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
    tokens = [line.removesuffix("\n") for line in lines]
    traps = []
    if text.startswith("\ufeff"):
        traps.append(("line 1 starts with a BOM, which hides the space", "Save it as UTF-8 without a BOM"))
    if tokens[:1] != [" "]:
        cause = "line 1 is not a single space, and f5-tts reads every unknown character as that line"
        traps.append((cause, "Put the space first"))
    if lines and not lines[-1].endswith("\n"):
        cause = f"line {len(lines)} has no final newline, so f5-tts would lose its token"
        traps.append((cause, "End the file with a newline"))
    first: dict[str, int] = {}
    for number, token in enumerate(tokens, 1):
        if first.setdefault(token, number) != number:
            cause = f"line {number} is a duplicate of line {first[token]}, {show_token(token)}"
            traps.append((cause, "Remove the duplicate, which puts indices out of range"))
    return Vocab(raw, tokens, traps)


def read_vocab(path: Path) -> Vocab:
    """Refuses a file that f5-tts would misread."""
    vocab = inspect_vocab(path)
    if error := vocab.trap_error(path):
        raise error
    return vocab


def base_vocab_beside(weights: Path) -> list[Path]:
    """Lists the vocab files that lie beside some weights, the likeliest first."""
    return [path for name in BASE_VOCAB_NAMES if (path := weights.parent / name).is_file()]


def warn_if_stock(base: Vocab, subject: object) -> str | None:
    """Logs and returns a warning if a base vocab is not IndicF5's kind."""
    known = set(base.tokens)
    if any(donors(token, known) for token in donor_table() if token.isalpha()):
        return None
    warning = (
        f"{subject} has none of the donor scripts (Kannada, Telugu, Malayalam, Devanagari). It looks like "
        "the stock F5-TTS vocab; with IndicF5's weights, use IndicF5's checkpoints/vocab.txt."
    )
    log.warning(warning)
    return warning


def build_vocab(base: Vocab | None, needed: Iterable[str]) -> tuple[bytes, list[str]]:
    """Returns a vocab's bytes, and the tokens added to the base. With no base, it is the compact vocab.

    All of Sinhala comes before anything of the corpus, so a letter's index never moves as the corpus grows.
    """
    fixed = SINHALA if base else (" ", *SINHALA, ZWJ, *_PUNCTUATION)
    known = set(base.tokens if base else ())
    added = [token for token in dict.fromkeys([*fixed, *sorted(needed)]) if token not in known]
    start = base.raw if base else b""
    line_end = "\r\n" if start.endswith(b"\r\n") else "\n"
    return start + "".join(token + line_end for token in added).encode(), added


def is_built_vocab(path: Path) -> bool:
    """Says whether a file is a vocab with all of Sinhala in order, as `build_vocab` writes it."""
    with suppress(UserError):
        return path.is_file() and [t for t in read_vocab(path).tokens if t in SINHALA] == list(SINHALA)
    return False


@cache
def donor_table() -> dict[str, dict[str, list[str]]]:
    """Returns each Sinhala letter's donors in each script."""
    with Path(__file__).with_name("donors.tsv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["sinhala"]: {script: row[script].split() for script in SCRIPTS} for row in rows}


def donors(token: str, available: Container[str]) -> list[str]:
    """Returns the letters whose trained rows a token can start from, of the first script that has them."""
    choices = donor_table().get(token, {}).values()
    return next((letters for letters in choices if all(letter in available for letter in letters)), [])
