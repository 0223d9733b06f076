"""`inspect` and `pack`."""

import json
import math
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from sinhala_assets.errors import printable
from sinhala_assets.files import refuse_overwrite
from sinhala_assets.weights import pack as packer
from sinhala_assets.weights.formats import open_weights


def _print_table(rows: list[tuple[str, ...]], numeric_from: int) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (c.rjust(widths[i]) if i >= numeric_from else c.ljust(widths[i]) for i, c in enumerate(row))
        print("  ".join(cells))


def inspect(arguments: Namespace) -> int:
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
    totals = [
        (
            label,
            f"{len(names):,}",
            f"{sum(math.prod(layout[n][1]) for n in names):,}",
            f"{sum(map(weights.nbytes, names)):,}",
        )
        for label, names in [*sorted(by_dtype.items()), ("total", list(layout))]
    ]
    print(f"\nformat: {weights.format}")
    _print_table([("dtype", "tensors", "elements", "bytes"), *totals], 1)
    return 0


def pack(arguments: Namespace) -> int:
    weights, output = open_weights(arguments.input), Path(arguments.output)
    refuse_overwrite(output, weights.files)
    flavour = arguments.flavour or packer.natural_flavour(weights)
    sha256 = packer.pack(weights, output, flavour, arguments.order)
    tiled = sum(packer.is_tiled(name, *entry) for name, entry in weights.layout().items())
    how = f"{flavour} in {arguments.order}"
    print(f"Wrote {output}: {tiled} of {len(weights.names())} tensors tiled as {how}, sha256 {sha256}")
    if any("transformer_blocks." in name and "ema_model." in name for name in weights.names()):
        print("No NPU runtime loads an F5 q4nx today.")
    return 0
