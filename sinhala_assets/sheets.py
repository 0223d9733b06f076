"""CSV files for people to open in a spreadsheet."""

import codecs
import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sinhala_assets.files import atomic_output, sha256_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _is_like_a_formula(cell: str) -> bool:
    return cell.lstrip("'").startswith(_FORMULA_STARTS)


@contextmanager
def csv_output(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[object]], None]]:
    """Yields a function that adds a row. A spreadsheet needs the BOM, and would run a cell as a formula."""

    def add(row: Iterable[object]) -> None:
        writer.writerow(f"'{c}" if isinstance(c, str) and _is_like_a_formula(c) else c for c in row)

    with atomic_output(path) as output:
        writer = csv.writer(codecs.getwriter("utf-8-sig")(output, "backslashreplace"))  # type: ignore[arg-type]
        add(header)
        yield add


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Writes a table atomically, and returns the file's sha256."""
    with csv_output(path, header) as add:
        for row in rows:
            add(row)
    return sha256_file(path)


def unescaped(cell: str) -> str:
    """Removes the mark that kept a cell from being run as a formula."""
    return cell[1:] if cell.startswith("'") and _is_like_a_formula(cell) else cell


def read_csv(path: Path) -> list[dict[str, str]]:
    """Reads a file that `write_csv` wrote."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{name: unescaped(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
