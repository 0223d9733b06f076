"""The tokens that f5-tts looks up for a text, worked out without importing f5-tts."""

import re
import unicodedata
from collections.abc import Iterable

from sinhala_assets.errors import first_few

SINHALA = tuple(c for c in map(chr, range(0x0D80, 0x0E00)) if unicodedata.category(c) != "Cn")
# For character classes: what Sinhala words and Latin words are made of.
LETTER = "\u0d80-\u0de5\u0df2\u0df3\u200d"
LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
WORD_START = f"(?<![{LETTER}{LATIN}])"
WORD_END = f"(?![{LETTER}{LATIN}])"
LATIN_END = f"(?![{LATIN}])"
WORD = re.compile(f"[{LETTER}]+")
has_sinhala = re.compile("[\u0d80-\u0dff]").search

_JOINED = "\u0dca\u200d"
_REWRITES = {";": ",", "“": '"', "”": '"', "‘": "'", "’": "'"}
_rewritten = re.compile(f"[{''.join(_REWRITES)}]").sub
_may_have_pinyin = re.compile("[\u3007\u3100-\u9fff\ue815-\ue864\uf900-\ufaff]").search


def f5_tokens(text: str) -> str | list[str]:
    """Returns the tokens that f5-tts looks up for a text, without the spaces that it inserts."""
    text = _rewritten(lambda match: _REWRITES[match[0]], text)
    return list(_with_pinyin(text)) if _may_have_pinyin(text) else text


def _with_pinyin(text: str) -> Iterable[str]:
    import rjieba
    from pypinyin import Style, lazy_pinyin

    for word in rjieba.cut(text):
        # A word's syllables depend on each other; in a word of mixed scripts each is read alone.
        whole = len(word.encode()) == 3 * len(word)
        for part in [word] if whole else word:
            if whole or "\u3100" <= part <= "\u9fff":
                yield from lazy_pinyin(part, style=Style.TONE3, tone_sandhi=True)
            else:
                yield part


def visible(text: str, around: int = 0, limit: int = 40) -> str:
    """Cuts a text for a narrow table, and spells out invisible characters other than a joining ZWJ."""
    start = max(0, min(around - limit // 2, len(text) - limit))
    shown = [
        c if c.isprintable() or text[at - 1 : at + 1] == _JOINED else f"<U+{ord(c):04X}>"
        for at, c in enumerate(text[start : start + limit], start)
    ]
    return ("…" if start else "") + "".join(shown) + ("…" if start + limit < len(text) else "")


def on_a_circle(letter: str) -> str:
    """Gives a sign a dotted circle to be drawn on."""
    return "\u25cc" + letter if unicodedata.category(letter).startswith("M") else letter


def show_token(token: str) -> str:
    """Writes a token with its code points, so that a message shows even an invisible one."""
    points = " ".join(f"U+{ord(c):04X}" for c in token[:8]) or "an empty line"
    return f"{token[:20]} ({points})" if token.strip() and token.isprintable() else points


def show_tokens(tokens: Iterable[str]) -> str:
    """Lists the first few tokens for a message."""
    return first_few([*map(show_token, tokens)], 15)
