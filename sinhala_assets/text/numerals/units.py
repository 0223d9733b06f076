"""The units, currencies and scales that go with a number, by how they are written."""

from sinhala_assets.text.wordlists import WORDS, any_of, context, readings, word_table

_IN_ANY_CASE = ("km", "kg", "ml", "cl", "kB", "kW", "kV", "Hz", "GB", "MB", "TB")
_POWERS = {
    "square": ("{}²", "{}2", "sq {}", "sq. {}", "sq.{}", "sq{}"),
    "cubic": ("{}³", "{}3", "cu {}", "cu. {}", "cu.{}"),
}


def _units() -> dict[str, str]:
    units = readings("units")
    for sign, said in list(units.items()):
        # In capitals, a unit of one or two small letters is more often a name, as MS and HA are.
        cases = [sign.lower()] + [sign.upper(), sign.capitalize()] * (len(sign) > 2 or sign in _IN_ANY_CASE)
        units = dict.fromkeys(cases if len(sign) > 1 else (), said) | units
    for row in (row for row in word_table("units") if row["length"]):
        for sign in row["written"].split():
            for power, forms in _POWERS.items():
                units |= {form.format(sign): f"{WORDS[power]} {row['said']}" for form in forms}
    return units


UNITS = _units()
CURRENCIES = {sign: row for row in word_table("money") for sign in row["written"].split()}
SCALES = readings("scales")
MONEY_SCALES = SCALES | readings("scales", "after money")
MEASURES = any_of([*UNITS.values(), *context("measured"), *(row["said"] for row in CURRENCIES.values())])
CURRENCY = any_of(CURRENCIES)
