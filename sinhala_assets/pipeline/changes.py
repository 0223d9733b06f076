"""What differs between two snapshots."""

from collections import Counter

from sinhala_assets.errors import UserError
from sinhala_assets.pipeline.display import Cell, Metadata, Rows
from sinhala_assets.pipeline.origin import BASE_VOCAB
from sinhala_assets.store import Build
from sinhala_assets.text.tokens import spell
from sinhala_assets.text.vocab import inspect_vocab
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.layout import Comparison, describe


def what_changed(before: Build, after: Build) -> Metadata:
    try:
        changes = _tensor_changes(before, after) + _token_changes(before, after)
    except (UserError, FileNotFoundError) as error:
        return {"what changed": f"The snapshots cannot be compared. {error}"}
    tally = Counter(kind for kind, _, _ in changes)
    summary = ", ".join(f"{kind}: {count}" for kind, count in tally.items()) or "no tensor and no token"
    rows: list[dict[str, Cell]] = [
        {"change": kind, "name": name, "detail": more} for kind, name, more in changes
    ]
    return {"what changed": f"Since the last published snapshot, {summary}", "changes": Rows(rows)}


def _tensor_changes(before: Build, after: Build) -> list[tuple[str, str, str]]:
    old, new = open_weights(before.path), open_weights(after.path)
    comparison = Comparison(new.layout(), old.layout())
    was, now = comparison.reference, comparison.converted
    changes = [("tensor added", name, describe(now[name])) for name in comparison.unexpected]
    changes += [("tensor removed", name, describe(was[name])) for name in comparison.missing]
    changes += [
        ("tensor reshaped", n, f"{describe(was[n])} to {describe(now[n])}") for n in comparison.differs
    ]
    for name in now:
        # A list, not any(): reading to the end gives the pages back.
        if was.get(name) == now[name] and True in [
            bytes(a) != bytes(b) for a, b in zip(old.chunks(name), new.chunks(name), strict=True)
        ]:
            changes.append(("tensor altered", name, ""))
    return changes


def _token_changes(before: Build, after: Build) -> list[tuple[str, str, str]]:
    was, now = (
        {token: index for index, token in enumerate(inspect_vocab(build.folder / BASE_VOCAB).tokens)}
        if BASE_VOCAB in build.hashes
        else {}
        for build in (before, after)
    )
    changes = [("token added", spell(token), f"index {at}") for token, at in now.items() if token not in was]
    changes += [
        ("token removed", spell(token), f"index {at}") for token, at in was.items() if token not in now
    ]
    moved = [token for token, at in now.items() if was.get(token, at) != at]
    return changes + [("token moved", spell(token), f"index {was[token]} to {now[token]}") for token in moved]
