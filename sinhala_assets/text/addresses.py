"""Reads web and mail addresses as people say them."""

import re
from collections.abc import Callable

from sinhala_assets.text.english import by_letter
from sinhala_assets.text.numbers import one_by_one
from sinhala_assets.text.wordlists import readings

_PARTS = readings("addresses")
_HOST = r"(?:[A-Za-z\d][A-Za-z\d-]{0,62}+\.){1,6}"
_ENDINGS = "com|org|net|gov|edu|info|biz|int|io|ai|app|dev|me|tv|co|lk|uk|in|us|au|ca|de|fr|jp|cn|be|ly"
_PATH = r"(?::\d{1,5})?(?:/[\w%/.~-]{0,500}+(?<!\.)|/[\w%/.~-]{0,500}(?=\.))?"
_ADDRESS = re.compile(
    rf"(?<![A-Za-z\d@._-])(?:(?:https?://|(?=www\.)|(?P<user>[A-Za-z\d][\w.+-]{{0,63}}+@))(?P<host>{_HOST}[A-Za-z]{{2,20}})"
    rf"|(?P<bare>{_HOST}(?-i:{_ENDINGS}|COM|LK)))(?![A-Za-z\d])(?P<path>{_PATH})(?:[?#][\w=&%+-][!-~]{{0,2000}}(?<![.,)]))?",
    re.A | re.I,
)
_parts = re.compile(r"[A-Za-z]+|\d+|[.@/_-]").findall


def read_addresses(text: str, read_word: Callable[[str], str]) -> str:
    """Writes web and mail addresses as they are said: with no protocol, query or percent codes."""

    def part(written: str) -> str:
        if written.isdigit():
            return one_by_one(written)
        return _PARTS.get(written.lower()) or (by_letter(written) if len(written) < 3 else read_word(written))

    def address(found: re.Match[str]) -> str:
        path = "" if "%" in found["path"] else found["path"].rstrip("/")
        return " ".join(map(part, _parts((found["user"] or "") + (found["host"] or found["bare"]) + path)))

    return _ADDRESS.sub(address, text)
