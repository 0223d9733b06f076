"""A step's metadata and log lines, in Dagster's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.files import log
from sinhala_assets.pipeline.display import MOST_TABLE_ROWS, Metadata, Plot, Rows


def to_dagster(metadata: Metadata) -> dict[str, Any]:
    """Text and table cells are shown as they are. Only plots, which hold no user's markup, are Markdown."""
    converted: dict[str, Any] = {}
    # The UI shows tables at full length, so the long ones go last.
    for label, value in sorted(metadata.items(), key=lambda item: len(getattr(item[1], "rows", ()))):
        if isinstance(value, Plot):
            converted[label] = dg.MetadataValue.md(value.as_markdown())
        elif isinstance(value, Rows):
            cut = f" (first {MOST_TABLE_ROWS})" if len(value.rows) > MOST_TABLE_ROWS else ""
            converted[label + cut] = _table(value) if value.rows else "none"
        else:
            converted[label] = dg.MetadataValue.path(value) if isinstance(value, Path) else value
    return converted


def _table(table: Rows) -> dg.TableMetadataValue:
    rows = [
        {key: "" if cell is None else cell for key, cell in row.items()}
        for row in table.rows[:MOST_TABLE_ROWS]
    ]
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)


@contextmanager
def logging_to(run_log: logging.Logger) -> Iterator[None]:
    """Shows the steps' progress and warnings in the run's log."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, record.getMessage())

    handler = Forward()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
