"""Removes Markdown, HTML, LaTeX and citation marks from text. What is not well formed stays, as words."""

import html
import re

from sinhala_assets.text.wordlists import any_word

# Marks a line that was not wrapped. It counts as a space.
LINE_END = "\x1f"
_BLOCKS = (
    "p|div|h[1-6]|ul|ol|dl|table|blockquote|section|article|header|footer|main|nav|aside|figure|figcaption|"
    "hr|pre|title"
)
_LINES = "br|li|tr|dt|dd|caption"
_INLINE = (
    "a|abbr|b|big|body|center|cite|code|del|em|font|head|html|i|iframe|img|ins|link|mark|meta|nowiki|"
    "q|ref|s|small|span|strike|strong|sub|sup|tbody|td|tfoot|th|thead|time|u|wbr"
)
# An attribute has a value, but for these. So the middle of "x <a and y> 5" is no tag.
_BARE_ATTRIBUTES = (
    "hidden|async|defer|nowrap|allowfullscreen|download|itemscope|crossorigin|nomodule|data-[\\w-]+"
)
_VALUE = r"""(?:"[^"<]{0,2000}+"|'[^'<]{0,2000}+'|[^\s"'<>]{1,2000}+)"""
_ATTRIBUTES = rf"(?:\s++(?:[a-z][a-z\d:._-]{{0,60}}+\s*+=\s*+{_VALUE}|{_BARE_ATTRIBUTES})){{0,40}}+\s*+"


def _tags(names: str) -> re.Pattern[str]:
    return re.compile(rf"</?(?:{names}){_ATTRIBUTES}/?>", re.I)


_BLOCK = _tags(_BLOCKS)
_LINE = _tags(_LINES)
_CELL = _tags("t[dh]")
_OTHER = _tags(_INLINE)
_ANY_TAG = _tags(f"{_BLOCKS}|{_LINES}|{_INLINE}")
may_hide = re.compile("<(?:!--|script|style|ref)|<[a-z][^<>]*$", re.I).search
# None runs past the next opening of its kind, so an unclosed one hides nothing and the time stays linear.
_HIDDEN = re.compile(
    rf"<!--(?:(?!<!--|-->).)*+-->|<(script|style){_ATTRIBUTES}>(?:(?!</?\1\b).)*+</\1\s*>"
    rf"|<ref{_ATTRIBUTES}>[^<]{{0,2000}}+</ref>|<!doctype html[ -;=?-~]{{0,200}}>",
    re.I | re.S,
)
_RAISED = str.maketrans("0123456789-−+", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁺")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SMALL_NUMBER = re.compile(rf"<(sup|sub){_ATTRIBUTES}> ?([-−+]?[0-9]{{1,3}}) ?</\1>", re.I)
_ENTITY = re.compile(r"&(?:amp;)?(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});")
# It has no spaces, and a protocol, a path or a file's suffix. A title in quotes may follow.
_ADDRESS = (
    r"\((?=[a-z]{3,9}:[/\w]|\.{0,2}/|#[^\d\s]|[\w%/.~-]{1,200}\.[A-Za-z]{2})"
    r"""(?:[^()\s]|\([^()\s]{0,200}+\)){1,2000}+(?: "[^"]{0,300}+")?\)"""
)
_IMAGE = re.compile(rf"!\[[^\[\]]{{0,300}}+\]{_ADDRESS}")
_LINK = re.compile(rf"\[([^\[\]]{{0,300}}+)\]{_ADDRESS}|\[\[(?:[^\[\]|]{{0,300}}+\|)?([^\[\]]{{0,300}}+)\]\]")
# Several numbers that stand apart from the word before them are a list or an interval.
_CITATION = re.compile(
    r"(?: ?\[(?:\^?\d{1,3}|[a-z]|\^\w{1,30}|(?:note|සටහන)\s\d{1,3}|"
    + any_word("citation").replace("\u200d", "\u200d?")
    + r")\]|(?<=\S)\[\d{1,3}(?:\s?[,–-]\s?\d{1,3}){1,9}\])(?!\()"
)
# Between two digits or two spaces, a star is a sign. In a Latin word, an underscore is a part of an address.
_EMPHASIS = re.compile(
    r"(?<=\S )(\*)(?= [^\s*])|(?<!\d)\*++|\*++(?!\d)|~~++|`++|'{3,}+"
    r"|(?<![A-Za-z\d_])_++|(?<!_)_++(?![A-Za-z\d])"
)
# Two prices have Sinhala or a space before the second sign, or a digit after it.
_FORMULA = re.compile(r"(?<![\w$])(\$\$?)(?=\S)([ -#%-~]{1,200}+)(?<=\S)\1(?!\d)|\\\(([ -~]{1,200}?)\\\)")
_LATEX = (
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2"),
    (r"\\(?:times|cdot)\b", "×"),
    (r"\\div\b", "÷"),
    (r"\\pm\b", "±"),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\(?:text|mathrm|mathbf|left|right)\b|[{}]|\\(?=%)", ""),
    (r"\\[,; ]?|_", " "),
)
_HEADING = re.compile(r"^ {0,3}(?:#{1,6} |={2,6})(.*)")
_QUOTE = re.compile(r"^(?: {0,3}> ?){1,9}", re.M)


def without_hidden(text: str) -> str:
    """Removes what a browser would not show, and puts each tag on one line. The line ends all stay."""

    def line_ends(found: re.Match[str]) -> str:
        return "".join(re.findall("[\r\n]", found[0]))

    shown = _HIDDEN.sub(line_ends, text)
    return _ANY_TAG.sub(lambda found: " ".join(found[0].split()) + line_ends(found), shown)


def html_as_lines(line: str) -> list[str]:
    """Parts a line at HTML's blocks, with an empty line for each. A <br> or an item ends in LINE_END."""
    return _BLOCK.sub("\n\n", _LINE.sub(f"{LINE_END}\n", line)).split("\n")


def without_heading_marks(line: str) -> str | None:
    """Returns the words of a heading, or None for another line."""
    found = _HEADING.match(line)
    return found[1].strip("#= ") if found else None


def without_inline_markup(text: str) -> str:
    """Removes the markup from a line that has no blocks and nothing hidden."""
    text = _OTHER.sub("", _CELL.sub(" ", _SMALL_NUMBER.sub(_small_number, text)))
    text = _LINK.sub(lambda found: found[1] or found[2] or "", _IMAGE.sub("", _QUOTE.sub("", text)))
    # Some sites escape an entity twice.
    text = _ENTITY.sub(lambda found: html.unescape(html.unescape(found[0])).replace("\xa0", " "), text)
    return _EMPHASIS.sub(r"\1", _FORMULA.sub(_formula, _CITATION.sub("", text)))


def _small_number(found: re.Match[str]) -> str:
    return found[2].translate(_RAISED if found[1].lower() == "sup" else _LOWERED)


def _formula(found: re.Match[str]) -> str:
    text = found[2] or found[3]
    for pattern, plain in _LATEX:
        text = re.sub(pattern, plain, text)
    return text
