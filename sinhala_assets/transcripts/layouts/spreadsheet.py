"""The one sheet of an .xlsx that has Sinhala."""

import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sinhala_assets.errors import UserError, printable
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts.table import Cells, Table

MAX_SHEET_BYTES = 1 << 30
# Excel's own limit, and ours.
_MOST_ROWS = 1 << 20
_MOST_COLUMNS = 1000
_SAVE_AGAIN = "Save it again as .xlsx, or as CSV in UTF-8"


def read_spreadsheet(path: Path) -> Table:
    """Reads the cells' values, and never their formulas."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            rows = _read(file, path)
        except UserError:
            raise
        except Exception:  # zipfile, zlib, the XML parser and openpyxl each raise many kinds
            cause = "is no readable .xlsx: it is damaged, or another zip"
            raise UserError(path, cause, _SAVE_AGAIN) from None
    return Table("spreadsheet", lambda: iter(rows))


def _read(file: BinaryIO, path: Path) -> list[Cells]:
    import openpyxl

    if sum(record.file_size for record in zipfile.ZipFile(file).infolist()) > MAX_SHEET_BYTES:
        raise UserError(path, "unpacks to over the limit of 1 GiB", "Save it as CSV in UTF-8")
    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {sheet.title: list(_rows(sheet, path)) for sheet in book.worksheets}
    filled = [name for name, rows in sheets.items() if any(has_sinhala("".join(cells)) for _, cells in rows)]
    if len(filled) > 1:
        names = ", ".join(map(printable, filled))
        raise UserError(path, f"has Sinhala on several sheets ({names})", "Save each as its own file")
    return sheets[filled[0] if filled else book.worksheets[0].title]


def _rows(sheet: Any, path: Path) -> Iterator[Cells]:
    sheet.reset_dimensions()
    # openpyxl makes up every empty row before the next one that is there.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _MOST_ROWS:
            raise UserError(path, f"has a row past the limit of {_MOST_ROWS:,}", _SAVE_AGAIN)
        if values:
            yield number, ["" if value is None else str(value) for value in values[:_MOST_COLUMNS]]
