"""Google's tests of Sinhala numbers, with their markup rendered as people write it."""

from sinhala_assets.text.wordlists import LETTER_NAMES

CLASSES = ("cardinal", "ordinal", "decimal", "fraction", "date", "time", "money", "measure")
DEPARTURES = {"date": {"ක්‍රි.ව. 1210"}, "money": {"KWD 0.01"}}
_MONTHS = "ජනවාරි පෙබරවාරි මාර්තු අප්‍රේල් මැයි ජුනි ජූලි අගෝස්තු සැප්තැම්බර් ඔක්තෝබර් නොවැම්බර් දෙසැම්බර්"
_ERAS = {"AD": "ක්‍රි.ව. ", "BC": "ක්‍රි.පූ. ", "BE": "බු.ව. ", None: ""}
_SIGNS = {"usd": "$", "lkr": "රු. ", "inr": "₹", "eur": "€", "gbp": "£", "jpy": "¥"}
_SCALES = {"100000": "lakh", "1000000": "million", "10000000": "crore", "1000000000": "billion"}
_UNITS = {
    "milliliter": "ml", "kilogram": "kg", "mole": "mol", "yard": "yd", "centimeter": "cm", "nanosecond": "ns",
    "meter": "m", "kilometer": "km", "gram": "g", "watt": "W", "mile": "mi", "centiliter": "cl",
    "megabyte": "MB", "cubicmeter": "m³",
}  # fmt: skip
# No text holds a cubic petametre or a square centilitre.
_UNREAL = ("cubic petameter", "square centiliter")


def _amount(fields):
    sign = "-" if fields.get("negative") == "1" else ""
    fraction = f".{fields['fractional_part']}" if "fractional_part" in fields else ""
    return sign + fields["integer_part"] + fraction


def _date(fields):
    year, day, month = fields.get("year"), fields.get("day"), int(fields.get("month", 0))
    name, era = _MONTHS.split()[month - 1] if month else None, _ERAS[fields.get("era")]
    if fields["style"] == "1":
        return f"{name} {day}" + (f", {year}" if year else "")
    if day and not era:
        return f"{year}.{month:02}.{int(day):02}"
    return era + " ".join(filter(None, (year, name, day)))


def _money(fields, markup):
    sign = _SIGNS.get(fields["currency"], fields["currency"].upper() + " ")
    if markup.count("currency") == 2:
        return f"{sign}{fields['integer_part']} ශත {fields['fractional_part']}"
    return sign + _amount(fields) + (f" {_SCALES[fields['quantity']]}" if "quantity" in fields else "")


def _measure(fields):
    unit = fields["units"]
    if unit.isascii():
        return f"{_amount(fields)} {_UNITS[unit.replace(' ', '')]}"
    # A prefix is written joined to its unit, and a power apart.
    return f"{unit if unit.startswith(('වර්ග', 'ඝන')) else unit.replace(' ', '')} {_amount(fields)}"


def _render(name, fields, markup):
    if name == "time":
        clock = ":".join(f"{int(fields[key]):02}" for key in ("hours", "minutes", "seconds") if key in fields)
        return f"{clock} {fields.get('zone', '')}".strip()
    if name == "fraction":
        return f"{fields.get('integer_part', '')} {fields['numerator']}/{fields['denominator']}".strip()
    if name == "decimal":
        return _amount(fields) + (f"e{fields['exponent']}" if "exponent" in fields else "")
    if name in ("cardinal", "ordinal"):
        return fields["integer"] + (" වන" if name == "ordinal" else "")
    return (
        _money(fields, markup) if name == "money" else _date(fields) if name == "date" else _measure(fields)
    )


def cases(shared, name):
    """Each distinct written form, with what Google says for it."""
    found = {}
    for line in (shared / f"numbers/{name}.tsv").read_text(encoding="utf-8").splitlines():
        cells = [cell for cell in line.split("\t") if cell]
        if len(cells) < 3 or cells[0] == "MEASURE_UNIT_ONLY" or any(unit in line for unit in _UNREAL):
            continue
        fields = dict(field.split(":", 1) for field in cells[1].split("|") if ":" in field)
        words = (LETTER_NAMES[w[0].upper()] if w.endswith("_letter-en") else w for w in cells[2].split())
        found[_render(name, fields, cells[1])] = " ".join(words).replace(" sil", ",")
    return found.items()
