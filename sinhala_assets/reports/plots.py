"""Plots as SVG. Labels stay text, so that the reader's browser shapes Sinhala with its own fonts."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

_BARS_A_LINE = 24
_STYLE: Any = {
    "svg.fonttype": "none", "svg.hashsalt": "sinhala-assets", "text.parse_math": False,
    "axes.spines.top": False, "axes.spines.right": False,
    "font.sans-serif": ["Noto Sans", "Noto Sans Sinhala", "Iskoola Pota", "Sinhala Sangam MN", "DejaVu Sans"],
}  # fmt: skip


@contextmanager
def _drawing(svg: io.StringIO, title: str, height: float) -> Iterator[Any]:
    # Slow to import, and a run with nothing changed draws nothing.
    import matplotlib.figure

    # It warns of letters that its own fonts lack.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = matplotlib.figure.Figure((7.9, height))
        figure.suptitle(title, y=1 - 0.1 / height)
        figure.subplots_adjust(0.08, 0.45 / height, 0.99, 1 - 0.55 / height, hspace=0.6)
        yield figure
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def bars(title: str, values: Mapping[str, float], label_size: int = 8) -> str:
    """Bars on one scale, wrapped into lines so that every label stays legible."""
    items = list(values.items())
    svg = io.StringIO()
    parts = [items[start : start + _BARS_A_LINE] for start in range(0, len(items), _BARS_A_LINE)] or [[]]
    with _drawing(svg, title, 0.8 + 1.4 * len(parts)) as figure:
        rows = figure.subplots(len(parts), sharey=True, squeeze=False).flat
        for axes, part in zip(rows, parts, strict=True):
            drawn = axes.bar([label for label, _ in part], [value for _, value in part])
            axes.bar_label(drawn, fmt=lambda value: f"{value:.0f}" if value >= 10 else f"{value:.2g}", size=7)
            axes.set_xlim(-0.6, len(parts[0]) - 0.4)
            axes.tick_params("x", labelsize=label_size, length=0)
    return svg.getvalue()


def lines(title: str, series: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Plots a line for each named series of points."""
    svg = io.StringIO()
    with _drawing(svg, title, 3) as figure:
        axes = figure.subplots()
        for name, points in series.items():
            axes.plot([x for x, _ in points], [y for _, y in points], label=name)
        axes.legend()
    return svg.getvalue()
