"""Repairs of Sinhala text that cannot change its meaning. docs/transcripts.md lists them."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial

ZWJ = "\u200d"
_AL = "\u0dca"
_CONSONANT = "\u0d9a-\u0dc6"
_VOWEL_SIGN = "\u0dcf-\u0ddf\u0df2\u0df3"
_SIGN = f"\u0d81-\u0d83{_AL}{_VOWEL_SIGN}"
_JOINED = f"{_AL}{ZWJ}[\u0dbb\u0dba]"
# Tabs and line ends are the file's layout, not damage.
_INVISIBLE = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u200b\u200c\ufeff"

# Unicode's table 13-2, which NFC leaves alone.
_VOWELS = {
    "\u0d85\u0dcf": "\u0d86", "\u0d85\u0dd0": "\u0d87", "\u0d85\u0dd1": "\u0d88", "\u0d8b\u0ddf": "\u0d8c",
    "\u0d8d\u0dd8": "\u0d8e", "\u0d8f\u0ddf": "\u0d90", "\u0d91\u0dca": "\u0d92", "\u0d91\u0dd9": "\u0d93",
    "\u0d94\u0ddf": "\u0d96",
}  # fmt: skip
_DOUBLES = {"\u0dd9\u0dd9": "\u0ddb", "\u0dd8\u0dd8": "\u0df2"}


def _sub(pattern: str, replacement: str) -> Callable[[str], str]:
    return partial(re.compile(pattern).sub, replacement)


def _table(pairs: dict[str, str]) -> Callable[[str], str]:
    return partial(re.compile("|".join(pairs)).sub, lambda match: pairs[match[0]])


def _signs_last(run: re.Match[str]) -> str:
    """A whole run at once: moving each sign one step a pass would take as many passes as there are signs."""
    return "".join(re.findall(_JOINED, run[0]) + re.findall(f"[{_VOWEL_SIGN}]", run[0]))


_REPAIRS: dict[str, Callable[[str], str]] = {
    "invisible character": _sub(f"[{_INVISIBLE}]", ""),
    "no-break space": _sub("\xa0", " "),
    "not NFC": partial(unicodedata.normalize, "NFC"),
    "vowel letter typed in two parts": _table(_VOWELS),
    "vowel sign typed in two parts": _table(_DOUBLES),
    "doubled sign": _sub(f"([{_SIGN}])\\1+", r"\1"),
    "repeated ZWJ": _sub(f"{ZWJ}{{2,}}", ZWJ),
    "stray ZWJ": _sub(f"(?<!{_AL}){ZWJ}(?!{_AL})", ""),
    "ZWJ on both sides of an al-lakuna": _sub(f"{ZWJ}(?={_AL}{ZWJ})", ""),
    "vowel sign before rakaransaya or yansaya": partial(
        re.compile(f"(?<=[{_CONSONANT}])(?:[{_VOWEL_SIGN}]{ZWJ}?(?:{_JOINED})++)++").sub, _signs_last
    ),
    # Only where nothing before it could own it, and the consonant has no vowel that it would clash with.
    "kombuva before its consonant": _sub(
        f"(?<![{_CONSONANT}{_SIGN}{ZWJ}])([\u0dd9\u0ddb])([{_CONSONANT}](?:{_AL}{ZWJ}[{_CONSONANT}])*+)"
        f"(?![\u0dd0-\u0dde\u0df2\u0df3{ZWJ}])",
        r"\2\1",
    ),
}

_MISPLACED = f"[{_AL}{_VOWEL_SIGN}](?<![{_CONSONANT}].)(?<![{_CONSONANT}]{ZWJ}{_AL})"
misplaced_sign = re.compile(_MISPLACED).search
# Most rows need nothing, and one search says so. It starts with one class, which `re` scans for quickly.
_suspect = re.compile(
    f"[{_INVISIBLE}\xa0{ZWJ}{_SIGN}](?<![{_CONSONANT}][{_SIGN}])(?<![{_CONSONANT}]{_AL}{ZWJ})"
).search


def repair(text: str) -> tuple[str, list[str]]:
    """Returns the repaired text, and the kinds of repair that it needed."""
    kinds: list[str] = []
    while _suspect(text) or not unicodedata.is_normalized("NFC", text):
        before = text
        for kind, fix in _REPAIRS.items():
            fixed = fix(text)
            if fixed != text:
                text = fixed
                if kind not in kinds:
                    kinds.append(kind)
        # One repair can uncover another.
        if text == before:
            break
    return text, kinds


def spot_of_repair(text: str, kind: str) -> int:
    """Finds about where a kind of repair first changes a text. Other repairs may have to come before it."""
    for name, fix in _REPAIRS.items():
        fixed = fix(text)
        if name == kind:
            return next((at for at, c in enumerate(text) if fixed[at : at + 1] != c), 0)
        text = fixed
    return 0


def normalize(text: str) -> str:
    """Repairs Sinhala text as the training text was repaired. Well-formed text comes back unchanged."""
    return repair(text)[0]
