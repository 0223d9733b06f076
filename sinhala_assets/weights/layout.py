"""Compares two layouts, in the words and order of flm-q4nx-check."""

from sinhala_assets.errors import printable
from sinhala_assets.weights.header import Layout, Shape, nbytes

_MOST_LINES = 20


def describe(entry: tuple[str, Shape]) -> str:
    return f"{entry[0]} {list(entry[1])}"


def data_bytes(layout: Layout) -> int:
    return sum(nbytes(*entry) for entry in layout.values())


class Comparison:
    def __init__(self, converted: Layout, reference: Layout) -> None:
        self.converted, self.reference = converted, reference
        self.missing = sorted(reference.keys() - converted.keys())
        self.unexpected = sorted(converted.keys() - reference.keys())
        self.differs = sorted(n for n, entry in converted.items() if reference.get(n, entry) != entry)
        # Two empty files agree, and prove nothing.
        self.matches = bool(converted) and not (self.missing or self.unexpected or self.differs)

    def differences(self, most: int = _MOST_LINES) -> list[str]:
        lines = []
        for kind in ("missing", "unexpected", "differs"):
            names = getattr(self, kind)
            for name in names[:most]:
                line = f"{kind}: {printable(name)}"
                if kind == "differs":
                    line += f": {describe(self.converted[name])}, reference {describe(self.reference[name])}"
                lines.append(line)
            if len(names) > most:
                lines.append(f"{kind}: ... and {len(names) - most} more")
        return lines

    def lines(self) -> list[str]:
        if self.matches:
            verdict = "structure matches the reference"
        else:
            verdict = "STRUCTURE DIFFERS" + (" from the reference" if self.converted else ": no tensors")
        return [
            *self.differences(),
            f"tensors: {len(self.converted)} converted, {len(self.reference)} reference; "
            f"{len(self.missing)} missing, {len(self.unexpected)} unexpected, {len(self.differs)} differ",
            f"data bytes: {data_bytes(self.converted)} converted, {data_bytes(self.reference)} reference",
            verdict,
        ]

    def as_json(self) -> dict[str, object]:
        sides = {"converted": self.converted, "reference": self.reference}

        def both(name: str) -> dict[str, object]:
            return {side: {"dtype": of[name][0], "shape": list(of[name][1])} for side, of in sides.items()}

        return {
            "matches": self.matches,
            "missing": self.missing,
            "unexpected": self.unexpected,
            "differs": [{"name": name, **both(name)} for name in self.differs],
            "tensors": {side: len(layout) for side, layout in sides.items()},
            "data_bytes": {side: data_bytes(layout) for side, layout in sides.items()},
        }
