"""Removes Markdown, HTML and citation marks from text, so that they are never read as words."""

import html
import re

# Marks a line that was not wrapped. It counts as a space.
LINE_END = "\x1f"
_BLOCKS = (
    "p|div|h[1-6]|ul|ol|dl|table|blockquote|section|article|header|footer|main|nav|aside|figure|figcaption|"
    "hr|pre|title"
)
_LINES = "br|li|tr|dt|dd|caption"
_INLINE = (
    "a|abbr|b|big|body|center|cite|code|del|em|font|head|html|i|iframe|img|ins|link|mark|meta|nowiki|"
    "q|ref|s|small|span|strike|strong|sub|sup|tbody|td|tfoot|th|thead|time|u|wbr|!doctype"
)


def _tags(names: str) -> re.Pattern[str]:
    return re.compile(rf"</?(?:{names})(?:\s[^<>]{{0,2000}}+)?/?>", re.I)


_BLOCK, _LINE, _CELL, _OTHER = _tags(_BLOCKS), _tags(_LINES), _tags("t[dh]"), _tags(_INLINE)
# One that is never closed runs to the end, so that it is not sought again from each opening.
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1>|\Z)|<ref\b[^<>/]{0,200}>[^<]{0,2000}</ref>", re.I | re.S
)
_ENTITY = re.compile(r"&(?:amp;)?(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});")
_IMAGE = re.compile(r"!\[[^\[\]]{0,300}+\]\([^()]{0,2000}+\)")
_LINK = re.compile(
    r"\[([^\[\]]{0,300}+)\]\((?:[^()]|\([^()]{0,200}+\)){0,2000}+\)"
    r"|\[\[(?:[^\[\]|]{0,300}+\|)?([^\[\]]{0,300}+)\]\]"
)
_CITATION = re.compile(
    r" ?\[(?:\^?\d{1,3}(?:\s?[,–-]\s?\d{1,3}){0,9}|[a-z]|\^\w{1,30}|note\s\d{1,3}|සටහන\s\d{1,3}"
    r"|citation\sneeded|edit"
    r"|[^\[\]]{0,30}(?:අවශ්\u200d?යයි|සංස්කරණය)[^\[\]]{0,30})\]"
)
# Between two digits, a star multiplies. Inside a Latin word, an underscore is a part of an address.
_EMPHASIS = re.compile(r"(?<!\d)\*++|\*++(?!\d)|~~++|`++|'{3,}+|(?<![A-Za-z\d_])_++|(?<!_)_++(?![A-Za-z\d])")
_HEADING = re.compile(r"^ {0,3}(?:#{1,6} |={2,6})(.*)")
_QUOTE = re.compile(r"^(?: {0,3}> ?){1,9}", re.M)


def html_as_lines(text: str) -> str:
    """Turns HTML's blocks into paragraphs, and its line breaks and items into lines that end in LINE_END."""
    return _BLOCK.sub("\n\n", _LINE.sub(f"{LINE_END}\n", _HIDDEN.sub("", text)))


def without_heading_marks(line: str) -> str | None:
    """The words of a heading, or None for another line."""
    return found[1].strip("#= ") if (found := _HEADING.match(line)) else None


def without_inline_markup(text: str) -> str:
    text = _OTHER.sub("", _CELL.sub(" ", _LINE.sub(" ", _BLOCK.sub(" ", _HIDDEN.sub("", text)))))
    text = _LINK.sub(lambda found: found[1] or found[2] or "", _IMAGE.sub("", _QUOTE.sub("", text)))
    # Some sites escape an entity twice.
    text = _ENTITY.sub(lambda found: html.unescape(html.unescape(found[0])).replace("\xa0", " "), text)
    return _EMPHASIS.sub("", _CITATION.sub("", text))
