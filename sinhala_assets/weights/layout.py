"""Compares two layouts, in the words and order of flm-q4nx-check."""

from sinhala_assets.errors import printable
from sinhala_assets.weights.header import Layout, Shape, nbytes

_MOST_LINES = 20


def describe(entry: tuple[str, Shape]) -> str:
    """Writes a tensor's dtype and shape."""
    return f"{entry[0]} {list(entry[1])}"


def data_bytes(layout: Layout) -> int:
    """Returns the size of all the tensors' data."""
    return sum(nbytes(*entry) for entry in layout.values())


class Comparison:
    def __init__(self, converted: Layout, reference: Layout) -> None:
        self.converted = converted
        self.reference = reference
        self.missing = sorted(reference.keys() - converted.keys())
        self.unexpected = sorted(converted.keys() - reference.keys())
        self.differs = sorted(n for n, entry in converted.items() if reference.get(n, entry) != entry)
        # Two empty files agree, and prove nothing.
        self.matches = bool(converted) and not (self.missing or self.unexpected or self.differs)

    def differences(self, most: int = _MOST_LINES) -> list[str]:
        """Describes the first few tensors of each kind of difference."""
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
        """Returns the comparison as `check` prints it."""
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
        """Returns the comparison as `check --json` prints it."""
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
