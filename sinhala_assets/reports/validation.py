"""The q4nx validation report: its record, its plot and its three files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

from sinhala_assets.files import write_json, write_text
from sinhala_assets.records import Contents
from sinhala_assets.reports.pages import render
from sinhala_assets.reports.plots import bars
from sinhala_assets.sheets import write_csv
from sinhala_assets.weights.formats import local_files
from sinhala_assets.weights.header import nbytes
from sinhala_assets.weights.layout import Comparison, describe
from sinhala_assets.weights.q4nx.pair import Side, TileFindings, other_bytes, verify_tiles

NO_RUNTIME = "No NPU runtime loads an F5 q4nx today: FastFlowLM has no F5-TTS kernel."
WHAT_A_MATCH_PROVES = (
    "A match proves that both files are well formed and hold the same tensors, dtypes, shapes and data size. "
    "It does not prove that the encodings agree, that the model runs, or that it is any good: signed and "
    "unsigned codes, band orders and transposed matrices all have the same header."
)
WHAT_TILES_PROVE = (
    "A match proves that both files are well formed and hold the same tensors, dtypes, shapes and data size, "
    "and the summary says what is known of their flavour and order. Only a source can show that the weights "
    "are right. Nothing here proves that the model runs, or that it is any good."
)


class Status(StrEnum):
    MATCH = "match"
    MISSING = "missing"
    UNEXPECTED = "unexpected"
    DIFFERS = "differs"
    OTHER_ENCODING = "other encoding"
    DOES_NOT_DECODE = "does not decode"
    OTHER_WEIGHTS = "other weights"
    NOT_CHECKED = "not checked"
    NOT_COMPARED = "not compared"


_NO_FAULT = (Status.MATCH, Status.OTHER_WEIGHTS)
_WEIGHTS = "weights: "


@dataclass
class TensorRow:
    tensor: str
    status: Status
    dtype: str | None = None
    shape: str | None = None
    bytes: int | None = None
    reference: str | None = None
    decode_error: float | None = None


@dataclass(frozen=True)
class Report:
    """report.json. `malformed` says, for each side that could not be read, why not."""

    converted: str
    reference: str
    ok: bool
    malformed: dict[str, str]
    comparison: dict[str, Any] | None
    summary: list[str]
    notes: list[str]
    tensors: list[TensorRow]

    @property
    def other_weights(self) -> int:
        """The tensors that are laid out as the reference's and hold other values, as a fine-tune's would."""
        return sum(row.status == Status.OTHER_WEIGHTS for row in self.tensors)

    @property
    def verdict(self) -> str:
        """The one line at the top of the report."""
        counts = Counter(row.status for row in self.tensors if row.status not in _NO_FAULT)
        if self.malformed:
            return f"FAILED: the {' and the '.join(self.malformed)} file cannot be read"
        if self.ok:
            layout = f"all {len(self.tensors)} tensors have the reference's names, dtypes and shapes"
            weights = [line.removeprefix(_WEIGHTS) for line in self.summary if line.startswith(_WEIGHTS)]
            return ". ".join([f"{'SAME LAYOUT' if self.other_weights else 'PASSED'}: {layout}", *weights])
        word = "INCOMPLETE" if set(counts) == {Status.NOT_CHECKED} else "FAILED"
        kinds = ", ".join(f"{status}: {count}" for status, count in counts.items())
        return f"{word}: {counts.total()} of {len(self.tensors)} tensors ({kinds or 'there are none'})"


def _statuses(comparison: Comparison, tiles: TileFindings | None) -> dict[str, Status]:
    """The status of each tensor that does not match. Of several, the one that explains the others stays."""
    decoded = tiles and tiles.fidelity
    found = {
        Status.NOT_CHECKED: decoded.skipped if decoded else [],
        Status.DOES_NOT_DECODE: decoded.wrong if decoded else [],
        Status.OTHER_ENCODING: tiles.other_encoding if tiles else [],
        Status.DIFFERS: comparison.differs,
        Status.UNEXPECTED: comparison.unexpected,
        Status.MISSING: comparison.missing,
    }
    return {name: status for status, names in found.items() for name in names}


def _tensor_rows(
    comparison: Comparison, status: dict[str, Status], errors: dict[str, float], compared: bool
) -> list[TensorRow]:
    """One for each tensor of either side, those that do not match first."""
    ours = comparison.converted
    theirs = comparison.reference
    rows = []
    for name in sorted({*ours, *theirs, *status}, key=lambda name: (name not in status, name)):
        row = TensorRow(name, status.get(name, Status.MATCH) if compared else Status.NOT_COMPARED)
        rows.append(row)
        if name in ours:
            row.dtype = ours[name][0]
            row.shape = str(list(ours[name][1]))
            row.bytes = nbytes(*ours[name])
        if name in theirs:
            row.reference = describe(theirs[name])
        if name in errors:
            row.decode_error = round(errors[name], 5)
    return rows


def _error_plot(report: Report) -> str:
    """Empty where no tiled matrix was decoded."""
    tiled = [row for row in report.tensors if row.dtype == "I8" and row.decode_error is not None]
    if not tiled:
        return ""
    import pandas as pd

    table = pd.DataFrame(tiled)
    layers = table["tensor"].str.extract(r"(?:blocks|layers|blk)\.(\d+)")[0].fillna("-1").astype(int)
    means = table.groupby(layers)["decode_error"].mean()
    percents = {str(layer).replace("-1", "other"): 100 * error for layer, error in means.items()}
    return bars("Decode error of tiled matrices by layer (mean relative L2, %)", percents)


def svg_in(document: str) -> str:
    """Returns the plot in an SVG file or a report's page, or '' if there is none."""
    found = re.search("<svg.*</svg>", document, re.DOTALL)
    return found[0] if found else ""


def _write_files(folder: Path, report: Report, title: str, source: str | None) -> dict[str, str]:
    """Returns each file's sha256."""
    rows = [vars(row) for row in report.tensors]
    plot = svg_in(_error_plot(report))
    columns = [f.name for f in fields(TensorRow) if not rows or any(row[f.name] is not None for row in rows)]
    page = render("validation.html", report=report, columns=columns, plot=plot, title=title, source=source)
    cells = ([row[column] for column in columns] for row in rows)
    return {
        "report.json": write_json(folder / "report.json", asdict(report)),
        "report.html": write_text(folder / "report.html", page),
        "tensors.csv": write_csv(folder / "tensors.csv", columns, cells),
    }


def local_pair_files(pair: dict[str, Any]) -> list[Path]:
    """Lists the files of a pair and of its source that are on this machine."""
    files = [Path(pair[side]) for side in ("converted", "reference")]
    files += local_files(Path(pair["source"])) if "source" in pair else []
    return [file for file in files if file.exists()]


def _compare_weights(converted: Side, reference: Side, is_decoded: bool) -> tuple[list[str], str]:
    """Returns the tensors whose bytes differ between two files of one layout, and a sentence on it."""
    differing = other_bytes(converted, reference)
    if differing is None:
        found = "Their weights were not compared, since one is on the Hub and they are not the same file"
    elif differing:
        found = f"The weights of {len(differing)} differ from the reference's"
    else:
        return [], "Their weights are the same, byte for byte"
    if is_decoded:
        return [], f"{found}, and all decode to the source"
    return differing or [], f"{found}. Give `source` to see whether they are right"


def faults_of(converted: Side, reference: Side) -> dict[str, str]:
    """Says, for each side that could not be read, why not."""
    faults = {"converted": converted.fault, "reference": reference.fault}
    return {name: fault for name, fault in faults.items() if fault}


def write_comparison(
    folder: Path,
    converted: Side,
    reference: Side,
    source: str | None = None,
    errors: dict[str, float] | None = None,
    notes: Sequence[str] = (),
    is_a_pair: bool = False,
) -> Contents:
    """Compares two sides, and writes the report. For a user's pair, it also compares their weights."""
    comparison = Comparison(converted.layout, reference.layout)
    faults = faults_of(converted, reference)
    ok = comparison.matches and not faults
    summary = list(faults.values()) or comparison.lines()
    tiles = None
    if converted.header and reference.header:
        tiles = verify_tiles(converted, reference, source)
        ok = ok and not tiles.failed and not (tiles.fidelity and tiles.fidelity.not_checked)
        summary += tiles.lines()
        errors = tiles.fidelity.errors if tiles.fidelity else errors
    statuses = _statuses(comparison, tiles)
    if is_a_pair and ok:
        differing, sentence = _compare_weights(converted, reference, bool(source))
        statuses |= dict.fromkeys(differing, Status.OTHER_WEIGHTS)
        summary.append(_WEIGHTS + sentence)
    report = Report(
        converted=converted.location,
        reference=reference.location,
        ok=ok,
        malformed=faults,
        comparison=None if faults else comparison.as_json(),
        summary=summary,
        notes=[WHAT_TILES_PROVE if reference.header else WHAT_A_MATCH_PROVES, *notes],
        tensors=_tensor_rows(comparison, statuses, errors or {}, compared=not faults),
    )
    title = "q4nx pair report" if is_a_pair else "q4nx validation report"
    return Contents("report.json", _write_files(folder, report, title, source))
