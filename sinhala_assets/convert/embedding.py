"""The new text embedding. Each row's source is decided first, and the table is built from that record."""

import hashlib
from dataclasses import dataclass

import numpy as np

from sinhala_assets.text.vocab import donors
from sinhala_assets.weights.source import Floats


@dataclass(frozen=True)
class Row:
    """`token` is None for row 0, the filler. `source` is trained, donor, sampled or reset."""

    token: str | None
    source: str
    base_rows: tuple[int, ...] = ()
    donors: tuple[str, ...] = ()


def plan_rows(tokens: list[str], base_tokens: list[str], mode: str) -> list[Row]:
    """Decides where each token's row comes from. `mode` is the setting `embedding`."""
    if mode == "reset":
        return [Row(token, "reset") for token in (None, *tokens)]
    row_of = {token: index + 1 for index, token in enumerate(base_tokens)}
    rows = [Row(None, "trained", (0,))]
    for token in tokens:
        if token in row_of:
            rows.append(Row(token, "trained", (row_of[token],)))
        elif mode == "related" and (letters := donors(token, row_of)):
            rows.append(Row(token, "donor", tuple(row_of[letter] for letter in letters), tuple(letters)))
        else:
            rows.append(Row(token, "sampled"))
    return rows


def build_table(rows: list[Row], trained: Floats, seed: int) -> Floats:
    """Copies, averages or draws each row, as it was planned."""
    mean = trained[1:].mean(axis=0, dtype=np.float64)
    spread = trained[1:].std(axis=0, dtype=np.float64)
    table = np.empty((len(rows), trained.shape[1]), np.float32)
    # numpy promises never to change this generator's stream.
    generator = np.random.RandomState()
    for index, row in enumerate(rows):
        if len(row.base_rows) == 1:
            table[index] = trained[row.base_rows[0]]
        elif row.base_rows:
            table[index] = trained[list(row.base_rows)].mean(axis=0, dtype=np.float64)
        else:
            # Seeded by token, so a row does not change when the vocab grows.
            generator.seed(np.frombuffer(hashlib.sha256(ascii((seed, row.token)).encode()).digest(), "<u4"))
            noise = generator.standard_normal(trained.shape[1])
            table[index] = noise if row.source == "reset" else mean + spread * noise
    return table
