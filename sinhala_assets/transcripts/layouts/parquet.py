"""Parquet, as Hugging Face stores a dataset, with or without its audio inside."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sinhala_assets.errors import UserError, printable
from sinhala_assets.transcripts.layouts.table import Cells, Table

# The key of the column that has a row's number, where the row holds its audio.
EMBEDDED = "(embedded audio)"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        try:
            # Small buffers, since one row group may hold hours of audio.
            yield ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            cause = f"is no readable Parquet file ({printable(str(error).strip(), 100)})"
            raise UserError(path, cause, "Download or write it again") from None


def _audio_column(file: Any) -> str | None:
    paths = [file.schema.column(place).path for place in range(len(file.schema))]
    return next((path for path in paths if path.endswith(".bytes")), None)


def read_parquet(path: Path) -> Table:
    """Reads the plain columns, and leaves any audio in the file."""
    with _opened(path) as file:
        columns = [file.schema.column(place) for place in range(len(file.schema))]
        audio = _audio_column(file)
        plain = [c.path for c in columns if c.path != audio and not c.max_repetition_level]

    def rows() -> Iterator[Cells]:
        with _opened(path) as file:
            for number, record in enumerate(_records(file, plain, 1000), 1):
                cells = ["" if record.get(key) is None else str(record[key]) for key in plain]
                yield number, [*cells, str(number)] if audio else cells

    return Table("Parquet", rows, keys=[*plain, EMBEDDED] if audio else plain)


def _records(file: Any, columns: list[str], at_once: int) -> Iterator[dict[str, Any]]:
    import pyarrow

    for batch in file.iter_batches(at_once, columns=columns):
        yield from pyarrow.Table.from_batches([batch]).flatten().to_pylist()


def embedded_audio(path: Path) -> Iterator[bytes | None]:
    """Yields each row's audio file, with only a few in memory at a time."""
    with _opened(path) as file:
        column = str(_audio_column(file))
        yield from (record[column] for record in _records(file, [column], 16))
