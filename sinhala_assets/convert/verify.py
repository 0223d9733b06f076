"""Verifies a written checkpoint against its source. It shares no code with the plan that wrote it."""

import re

import numpy as np

from sinhala_assets.weights.source import WeightSource

_EMBEDDING = "text_embed.text_embed.weight"


def _by_role(weights: WeightSource) -> dict[str, str]:
    roles = {}
    for name in weights.names():
        bare = ".".join(part for part in name.split(".") if part not in ("_orig_mod", "module"))
        if found := re.search(r"(?:^|\.)transformer\.(.+)", bare):
            roles[found[1].replace("grn.weight", "grn.gamma").replace("grn.bias", "grn.beta")] = name
    return roles


def changed_weights(
    written: WeightSource, source: WeightSource, tokens: list[str], kept_tokens: list[str] | None
) -> list[str]:
    """Lists each weight that was lost or changed. `kept_tokens` is the base vocab, or None after a reset."""
    ours = _by_role(written)
    theirs = _by_role(source)
    faults = [f"{theirs[role]} is lost" for role in theirs.keys() - ours.keys()]
    faults += [f"{ours[role]} is not in the source" for role in ours.keys() - theirs.keys()]
    for role in sorted(ours.keys() & theirs.keys()):
        name = ours[role]
        if role == _EMBEDDING:
            faults += _changed_rows(written, name, source, theirs[role], tokens, kept_tokens)
        elif (written.dtype(name), written.shape(name)) != ("F32", source.shape(theirs[role])):
            faults.append(f"{name} has another dtype or shape")
        else:
            chunks = written.float32_chunks(name), source.float32_chunks(theirs[role])
            for got, wanted in zip(*chunks, strict=True):
                if not np.isfinite(got).all():
                    faults.append(f"{name} is not finite")
                elif not np.array_equal(got.view(np.uint32), wanted.view(np.uint32)):
                    faults.append(f"{name} differs from the source")
    faults += [f"{n} is not 0" for n in ("initted", "step") if not written.exists(n) or any(written.raw(n))]
    return list(dict.fromkeys(faults))


def _changed_rows(
    written: WeightSource,
    name: str,
    source: WeightSource,
    source_name: str,
    tokens: list[str],
    kept_tokens: list[str] | None,
) -> list[str]:
    table = written.load_float32(name)
    trained = source.load_float32(source_name)
    if table.shape != (len(tokens) + 1, trained.shape[1]):
        return [f"{name} does not have one row for each token"]
    if not np.isfinite(table).all():
        return [f"{name} is not finite"]
    if kept_tokens is None:
        return []
    was_at = {token: row for row, token in enumerate([None, *kept_tokens])}
    return [
        f"{name} row {row} is not its token's trained row"
        for row, token in enumerate([None, *tokens])
        if token in was_at and table[row].tobytes() != trained[was_at[token]].tobytes()
    ]
