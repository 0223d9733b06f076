"""What differs between two snapshots."""

from typing import NamedTuple

from sinhala_assets.hub.upstream import BASE_VOCAB
from sinhala_assets.store import Build
from sinhala_assets.text.tokens import show_token
from sinhala_assets.text.vocab import inspect_vocab
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.layout import Comparison, describe


class Change(NamedTuple):
    change: str
    name: str
    detail: str = ""


def tensor_changes(before: Build, after: Build) -> list[Change]:
    """Lists the tensors that were added, removed, reshaped or altered."""
    old = open_weights(before.path)
    new = open_weights(after.path)
    comparison = Comparison(new.layout(), old.layout())
    was = comparison.reference
    now = comparison.converted
    changes = [Change("tensor added", name, describe(now[name])) for name in comparison.unexpected]
    changes += [Change("tensor removed", name, describe(was[name])) for name in comparison.missing]
    for name in comparison.differs:
        changes.append(Change("tensor reshaped", name, f"{describe(was[name])} to {describe(now[name])}"))
    alike = [name for name in now if was.get(name) == now[name]]
    changes += [Change("tensor altered", name) for name in alike if not old.has_same_bytes(name, new)]
    return changes


def token_changes(before: Build, after: Build) -> list[Change]:
    """Lists the base vocab's tokens that were added, removed or moved."""
    was = _indices(before)
    now = _indices(after)
    changes = [Change("token added", show_token(t), f"index {now[t]}") for t in now if t not in was]
    changes += [Change("token removed", show_token(t), f"index {was[t]}") for t in was if t not in now]
    moved = [token for token in now if was.get(token, now[token]) != now[token]]
    return changes + [Change("token moved", show_token(t), f"index {was[t]} to {now[t]}") for t in moved]


def _indices(snapshot: Build) -> dict[str, int]:
    tokens = inspect_vocab(snapshot.folder / BASE_VOCAB).tokens if BASE_VOCAB in snapshot.state.files else []
    return {token: index for index, token in enumerate(tokens)}
