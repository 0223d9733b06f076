"""Tables and plots for an asset's metadata. Users' text goes into them as text, never as markup."""

import base64
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from sinhala_assets.files import write_text

Cell = str | int | float | None
MOST_TABLE_ROWS = 400
_WIDTH, _HEIGHT, _LEFT, _TOP = 760, 180, 60, 36
_COLOURS = ("#4f43dd", "#d9480f")


@dataclass(frozen=True)
class Rows:
    rows: Sequence[Mapping[str, Cell]]


@dataclass(frozen=True)
class Plot:
    """SVG, so that the reader's browser shapes Sinhala with its own fonts."""

    svg: str

    def as_markdown(self) -> str:
        return f"![plot](data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()})"


Metadata = dict[str, str | int | float | bool | Path | Rows | Plot]


def _text(x: float, y: float, text: str, anchor: str = "middle", size: int = 12, fill: str = "#222") -> str:
    shown = escape("".join(c if c.isprintable() else "?" for c in text))
    style = f'text-anchor="{anchor}" font-size="{size}" fill="{fill}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{shown}</text>'


def _plot(title: str, height: float, parts: list[str]) -> Plot:
    size = f'width="{_WIDTH}" height="{height:.0f}" viewBox="0 0 {_WIDTH} {height:.0f}"'
    fonts = "'Noto Sans', 'Noto Sans Sinhala', 'Iskoola Pota', 'Sinhala Sangam MN', sans-serif"
    frame = '<rect width="100%" height="100%" fill="#fff"/>' + _text(12, 20, title, "start", 14)
    return Plot(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{fonts}">{frame}{"".join(parts)}</svg>'
    )


def bars(title: str, values: Mapping[str, float], label_size: int = 11) -> Plot:
    """Labelled bars on one scale, wrapped into lines so that every label stays legible."""
    top = max(values.values(), default=0) or 1
    step = max(36, 7 * max(map(len, values), default=0))
    across = (_WIDTH - 24) // step
    parts = []
    for number, (label, value) in enumerate(values.items()):
        x, floor = 12 + number % across * step, _TOP + 90 + number // across * 125
        height = 75 * value / top
        box = f'x="{x + 3}" y="{floor - height:.1f}" width="{step - 6}" height="{height:.1f}"'
        figure = (
            f"{value / 1000:.0f}k" if value >= 10_000 else f"{value:.0f}" if value >= 10 else f"{value:.2g}"
        )
        parts += [
            f'<rect {box} fill="{_COLOURS[0]}"/>',
            _text(x + step / 2, floor - height - 4, figure, size=10),
        ]
        parts.append(_text(x + step / 2, floor + label_size + 4, label, size=label_size))
    return _plot(title, _TOP + 125 * -(-len(values) // across), parts)


def lines(title: str, series: Mapping[str, Sequence[tuple[float, float]]]) -> Plot:
    xs, ys = zip(*(point for points in series.values() for point in points), strict=True)
    low, span = min(ys), (max(ys) - min(ys)) or 1
    wide, floor = _WIDTH - _LEFT - 24, _TOP + _HEIGHT
    parts = [f'<path d="M{_LEFT} {_TOP}V{floor}h{wide}" fill="none" stroke="#888"/>']
    for share in (0, 0.5, 1):
        parts.append(_text(_LEFT - 6, floor - share * _HEIGHT + 4, f"{low + share * span:.3g}", "end"))
        parts.append(_text(_LEFT + share * wide, floor + 16, f"{share * max(xs):g}"))
    for number, (name, points) in enumerate(series.items()):
        spots = (
            f"{_LEFT + x / (max(xs) or 1) * wide:.1f},{floor - (y - low) / span * _HEIGHT:.1f}"
            for x, y in points
        )
        parts.append(
            f'<polyline points="{" ".join(spots)}" fill="none" stroke="{_COLOURS[number]}" stroke-width="2"/>'
        )
        parts.append(_text(_WIDTH - 24 - 90 * number, 20, name, "end", fill=_COLOURS[number]))
    return _plot(title, floor + 28, parts)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, and needs a BOM to read UTF-8."""

    def inert(cell: object) -> object:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
            else cell
        )

    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(inert, row) for row in rows)])
    return write_text(path, "\ufeff" + text.getvalue())
