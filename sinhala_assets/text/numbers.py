"""One number in Sinhala words."""

from sinhala_assets.text.wordlists import WORDS, word_table

_ROWS = {int(row["value"]): row for row in word_table("numbers")}
_ALONE = {value: row["alone"] for value, row in _ROWS.items()}
_STEMS = {row["alone"]: row["stem"] for row in _ROWS.values()}
_MULTIPLIERS = {row["alone"]: row["multiplier"] or row["stem"] for row in _ROWS.values()}
_SCALES = sorted((value for value in _ROWS if value >= 100), reverse=True)
# Without separators, a longer run of digits is an account or a card, and no amount.
_MOST_DIGITS = 9


def cardinal(number: int) -> str:
    """Returns a number in words."""
    return _ALONE.get(number) or _composed(number)


def _composed(number: int) -> str:
    scale = next((scale for scale in _SCALES if number >= scale), 0)
    if not scale:
        head = _ALONE[number // 10 * 10]
        rest = number % 10
    else:
        count, rest = divmod(number, scale)
        times = _ALONE[1] if (count, scale) == (1, 100) else _with_last(cardinal(count), _MULTIPLIERS)
        head = f"{times} {_ALONE[scale]}"
    if not rest:
        return head
    # Only a hundred or a thousand that stands alone goes without its "one".
    return f"{stem(head)} {_composed(rest) if rest in _SCALES else cardinal(rest)}"


def _with_last(words: str, forms: dict[str, str]) -> str:
    start, space, last = words.rpartition(" ")
    return start + space + forms.get(last, last)


def stem(words: str) -> str:
    """Returns the form that a number's words take before a word that they count."""
    return _with_last(words, _STEMS)


def ordinal_stem(words: str) -> str:
    """Returns the form of a number's words to which an ordinal's ending is added."""
    start, space, last = words.rpartition(" ")
    is_one = last == _ALONE[1] and start.rpartition(" ")[2] not in _STEMS.values()
    return start + space + WORDS["first"] if is_one else stem(words)


def joined(*parts: str) -> str:
    """Joins the parts of a decimal, a time or a price with "and"."""
    return f"{WORDS['and']} ".join(parts)


def one_by_one(digits: str) -> str:
    """Reads each digit by itself."""
    return joined(*(_ALONE[int(digit)] for digit in digits))


def number(written: str) -> str:
    """Reads digits, perhaps with a sign, separators and a decimal point."""
    if written[0] in "+-−":
        return f"{WORDS['plus' if written[0] == '+' else 'minus']} {number(written[1:])}"
    whole, _, fraction = written.partition(".")
    # People write 05 for five, and 007 for a name.
    is_code = "," not in whole and (len(whole) > _MOST_DIGITS or (len(whole) > 2 and whole[0] == "0"))
    words = one_by_one(whole) if is_code else cardinal(int(whole.replace(",", "") or 0))
    return joined(words, f"{WORDS['point']} {one_by_one(fraction)}") if fraction else words
