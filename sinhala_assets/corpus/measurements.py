"""Measures a corpus's clips, and remembers each measurement while its file stays the same."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, fields
from pathlib import Path

from sinhala_assets.audio.measure import MEASURE_VERSION, Measurement, measure
from sinhala_assets.corpus.utterance import Utterance, read_table, write_table
from sinhala_assets.files import Progress, log, sha256_json, stamp

WORKERS = min(4, os.cpu_count() or 1)


def measurement_key(row: Utterance) -> str:
    return sha256_json([MEASURE_VERSION, row.audio, stamp(Path(row.audio)), row.start, row.end])[:24]


def measure_all(rows: list[Utterance], wanted: list[Utterance], memory: Path) -> None:
    """Measures the `wanted` among the rows, unless they are known. Ctrl-C loses no measurement."""
    import pandas as pd

    names, known = [field.name for field in fields(Measurement)], {}
    with suppress(OSError, ValueError, LookupError):
        stored = read_table(memory)[["key", *names]].astype(object)
        for key, *values in stored.where(stored.notna(), None).itertuples(index=False):
            known[key] = Measurement(*values)
    keys = {id(row): measurement_key(row) for row in rows if row.audio}
    new = {keys[id(row)]: row for row in wanted if keys[id(row)] not in known}
    log.info("Measuring %d clips; %d are known", len(new), len(wanted) - len(new))
    try:
        known.update(zip(new, _in_parallel(list(new.values())), strict=True))
    finally:
        if new:
            kept = [(key, *astuple(known[key])) for key in set(keys.values()) & known.keys()]
            write_table(memory, pd.DataFrame(kept, columns=["key", *names]))
    for row in wanted:
        row.measured = known[keys[id(row)]]


def _in_parallel(rows: list[Utterance]) -> Iterator[Measurement]:
    progress = Progress("Measuring clips", len(rows))
    with ThreadPoolExecutor(WORKERS) as pool:
        for at in range(0, len(rows), 100):
            yield from pool.map(lambda row: measure(Path(row.audio), row.start, row.end), rows[at : at + 100])
            progress.advance(100)
