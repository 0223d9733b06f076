"""`check`: compares two q4nx files. For two local headers it imports almost nothing, so it starts quickly."""

import json
import sys
from argparse import Namespace

from sinhala_assets.weights.header import Layout, read_header
from sinhala_assets.weights.layout import Comparison

INCOMPLETE = 3


def _layout(location: str) -> Layout:
    if location.startswith("hf://"):
        from sinhala_assets.hub.client import Hub, parse_address

        return Hub().header(Hub().file(*parse_address(location))).layout
    return read_header(location).layout


def main(arguments: Namespace) -> int:
    """Prints the comparison, and returns 0 only for a match."""
    comparison = Comparison(_layout(arguments.converted), _layout(arguments.reference))
    lines = comparison.lines()
    document = comparison.as_json()
    status = 0 if comparison.matches else 1
    if arguments.source or arguments.encoding or arguments.flavour or arguments.order:
        from sinhala_assets.hub.q4nx import read_side
        from sinhala_assets.weights.q4nx.pair import verify_tiles

        sides = read_side(arguments.converted), read_side(arguments.reference)
        found = verify_tiles(*sides, arguments.source, arguments.flavour, arguments.order)
        lines += found.lines()
        document["encoding"] = {"ok": found.agrees, "result": found.encoding}
        if decoded := found.fidelity:
            intact = not (decoded.problems or decoded.not_checked)
            document["decode"] = {"ok": intact, **vars(decoded)}
        status = status or (1 if found.failed else INCOMPLETE if decoded and decoded.not_checked else 0)
    elif comparison.matches and any(dtype == "I8" for dtype, _ in comparison.converted.values()):
        hint = "Only headers were compared. --encoding compares the tiles' flavour and order."
        print(hint, file=sys.stderr)
    print(json.dumps({"ok": status == 0, **document}) if arguments.json else "\n".join(lines))
    return status
