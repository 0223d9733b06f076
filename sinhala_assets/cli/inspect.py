"""`inspect`: lists the tensors of a weight source."""

import json
import math
from argparse import Namespace
from collections import defaultdict

from sinhala_assets.errors import printable
from sinhala_assets.weights.formats import open_weights


def _print_table(rows: list[tuple[str, ...]], numeric_from: int) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (c.rjust(widths[i]) if i >= numeric_from else c.ljust(widths[i]) for i, c in enumerate(row))
        print("  ".join(cells))


def main(arguments: Namespace) -> int:
    """Prints each tensor, and the totals by dtype."""
    weights = open_weights(arguments.path)
    layout = weights.layout()
    if arguments.json:
        tensors = {name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in layout.items()}
        print(json.dumps({"format": weights.format, "tensors": tensors}))
        return 0
    rows = [
        (printable(n), dtype, str(list(shape)), f"{weights.nbytes(n):,}")
        for n, (dtype, shape) in layout.items()
    ]
    _print_table([("tensor", "dtype", "shape", "bytes"), *rows], 3)
    by_dtype = defaultdict(list)
    for name, (dtype, _) in layout.items():
        by_dtype[dtype].append(name)
    totals = []
    for label, names in [*sorted(by_dtype.items()), ("total", list(layout))]:
        elements = sum(math.prod(weights.shape(name)) for name in names)
        totals.append((label, f"{len(names):,}", f"{elements:,}", f"{sum(map(weights.nbytes, names)):,}"))
    print(f"\nformat: {weights.format}")
    _print_table([("dtype", "tensors", "elements", "bytes"), *totals], 1)
    return 0
