"""`check`. On two local files it imports nothing beyond the standard library's quickest modules."""

import json
from argparse import Namespace

from sinhala_assets.weights.header import Layout, read_header
from sinhala_assets.weights.layout import Comparison


def _layout(location: str) -> Layout:
    if location.startswith("hf://"):
        from sinhala_assets.hub import Hub, parse_address

        return Hub().header(Hub().file(*parse_address(location))).layout
    return read_header(location).layout


def check(arguments: Namespace) -> int:
    comparison = Comparison(_layout(arguments.converted), _layout(arguments.reference))
    decodes, lines, decoding = _decode(arguments) if arguments.source else (True, [], {})
    ok = comparison.matches and decodes
    if arguments.json:
        print(json.dumps({"ok": ok, **comparison.as_json(), **decoding}))
    else:
        print("\n".join(comparison.lines() + lines))
    return 0 if ok else 1


def _decode(arguments: Namespace) -> tuple[bool, list[str], dict[str, object]]:
    from sinhala_assets.weights.fidelity import GROUP_LIMIT, measure, stored_flavour
    from sinhala_assets.weights.formats import open_weights
    from sinhala_assets.weights.pack import natural_flavour

    source = open_weights(arguments.source)
    # The kernel that runs the reference decides which flavour is right.
    local = not arguments.reference.startswith("hf://")
    flavour = arguments.flavour or (local and stored_flavour(open_weights(arguments.reference)))
    found = measure(open_weights(arguments.converted), source, flavour or natural_flavour(source))
    lines = [f"decode: {problem}" for problem in found.problems[:20]]
    if len(found.problems) > 20:
        lines.append(f"decode: ... and {len(found.problems) - 20} more")
    verdict = "DOES NOT DECODE to the source" if found.problems else "decodes to the source"
    lines.append(
        f"{verdict} as {found.flavour}: worst group error {found.worst_group:.3f}, limit {GROUP_LIMIT}"
    )
    return not found.problems, lines, {"decode": {"ok": not found.problems, **vars(found)}}
