"""The validation report's per-tensor table, plot and page."""

import re
from collections import defaultdict
from html import escape
from statistics import fmean
from typing import TYPE_CHECKING, Any

from sinhala_assets.pipeline.display import Plot, bars
from sinhala_assets.weights.header import nbytes
from sinhala_assets.weights.layout import Comparison, describe

if TYPE_CHECKING:
    import pandas as pd

WHAT_A_MATCH_PROVES = (
    "A match proves that both files are well formed and hold the same tensors, dtypes, shapes and data size. "
    "It does not prove that the encodings agree, that the model runs, or that it is any good: signed and "
    "unsigned codes, band orders and transposed matrices all have the same header."
)
_COLUMNS = ["tensor", "status", "dtype", "shape", "bytes", "reference", "decode_error"]
_STYLE = (
    "body{font:15px system-ui,sans-serif;margin:2rem;color:#222}p{max-width:50rem}"
    "table{border-collapse:collapse;font-size:13px}td,th{border-bottom:1px solid #ddd;padding:3px 10px;"
    "text-align:left}.ok{color:#087f5b}.bad{color:#c92a2a}pre{white-space:pre-wrap}"
)


def tensor_table(comparison: Comparison, errors: dict[str, float], compared: bool) -> "pd.DataFrame":
    """One row for each tensor of either side, those that do not match first."""
    # pandas takes a second to import, and a run with nothing changed has no use for it.
    import pandas as pd

    status = {
        name: kind for kind in ("missing", "unexpected", "differs") for name in getattr(comparison, kind)
    }
    ours, theirs = comparison.converted, comparison.reference
    rows = [
        (
            name,
            status.get(name, "match") if compared else "not compared",
            *(
                (ours[name][0], str(list(ours[name][1])), nbytes(*ours[name]))
                if name in ours
                else (None,) * 3
            ),
            describe(theirs[name]) if name in theirs else None,
            round(errors[name], 5) if name in errors else None,
        )
        for name in sorted(ours.keys() | theirs.keys(), key=lambda name: (name not in status, name))
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"bytes": "Int64", "decode_error": "Float64"})


def error_plot(tensors: list[dict[str, Any]]) -> Plot | None:
    by_layer = defaultdict(list)
    for row in tensors:
        if row["dtype"] == "I8" and row["decode_error"] is not None:
            block = re.search(r"transformer_blocks\.(\d+)", row["tensor"])
            by_layer[int(block[1]) if block else -1].append(100 * row["decode_error"])
    means = {str(layer) if layer >= 0 else "other": fmean(by_layer[layer]) for layer in sorted(by_layer)}
    return bars("Decode error of tiled matrices by layer (mean relative L2, %)", means) if means else None


def as_html(report: dict[str, Any], table: "pd.DataFrame") -> str:
    import pandas as pd

    plot = error_plot(report["tensors"])
    verdict = '<h2 class="ok">Structure matches</h2>' if report["ok"] else '<h2 class="bad">No match</h2>'
    summary = "\n".join(report["summary"])
    with pd.option_context("display.max_colwidth", None):
        rows = table.astype(object).where(table.notna(), "").to_html(index=False, border=0, escape=True)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>q4nx validation report</title><style>{_STYLE}</style>
<h1>q4nx validation report</h1>
<p>Converted: {escape(report["converted"])}<br>Reference: {escape(report["reference"])}</p>
{verdict}<pre>{escape(summary)}</pre>
{"".join(f"<p>{escape(note)}</p>" for note in report["notes"])}
{plot.svg if plot else ""}
{rows}
</html>
"""
