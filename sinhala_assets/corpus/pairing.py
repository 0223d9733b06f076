"""Whether texts are in step with their clips. A clip's duration follows its own text's length closely."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from sinhala_assets.corpus.clip_list import EXCLUDED
from sinhala_assets.corpus.utterance import AuditTable
from sinhala_assets.errors import short_names
from sinhala_assets.text.parts import letters

Values = NDArray[np.float64]
_WIDEST_OFFSET = 50
_FEWEST_ROWS, _WINDOW_ROWS, _ROWS_TO_BLOCK = 8, 10, 30
# The log of how much likelier one pairing must be than another, beyond what trying many would give by chance.
_EVIDENCE = 7
# The share of rows that may fit no text, and the closest that real speech follows its length.
_OUTLIERS, _LEAST_SPREAD = 0.05, 0.07
# How widely the log of a reader's pace varies between clips, at most.
_SPREAD_OF_PACE = 0.15
# Any utterance takes as long to start and end as this many letters do.
_EDGE_LETTERS = 4
_WORD_LENGTH = 16
_NO_FIT = (
    "the clips' lengths fit their texts' at no offset, so the rows may be in another order than the clips"
)


class Pairing(StrEnum):
    IN_STEP = "in step"
    OUT_OF_STEP = "out of step"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class PairingResult:
    verdict: Pairing
    message: str


def length_of(spoken: str) -> int:
    return letters(spoken) + _EDGE_LETTERS


def pairing_by_length(table: AuditTable) -> PairingResult:
    """`table` has every row in order, since an offset counts the dropped ones too."""
    table = table.reset_index(drop=True)
    heard = (table["speaking"] > 0) & (table["fault"] == "") & (table["reason"] != EXCLUDED)
    if heard.sum() < _FEWEST_ROWS:
        return PairingResult(
            Pairing.CANNOT_TELL, f"{heard.sum()} clips are too few to compare their lengths with their texts'"
        )
    lengths = table["spoken"].map(length_of).astype(float)
    if lengths[heard].median() < _WORD_LENGTH:
        return PairingResult(Pairing.CANNOT_TELL, "the texts are single words, whose lengths say little")
    texts, clips = lengths.map(math.log), table["speaking"].where(heard).map(math.log)
    # Takes each speaker's pace out, in a way that no pairing alters.
    pace = clips.groupby(table["speaker"]).transform("median") - texts.where(heard).groupby(
        table["speaker"]
    ).transform("median")
    pace = pace.where(
        heard.groupby(table["speaker"]).transform("sum") >= _FEWEST_ROWS,
        clips.median() - texts[heard].median(),
    )
    x, y = texts.to_numpy(), (clips - pace).to_numpy()
    offsets = [
        k for size in range(1, min(_WIDEST_OFFSET, len(x) - _FEWEST_ROWS) + 1) for k in (size, -size)
    ] or [1, -1]
    spread = _spread(x, y, [0, *offsets])
    own, slips, doubts = _fit(x, y, 0, spread), [], []
    for offset in offsets:
        other = _fit(x, y, offset, spread)
        first, last, gain = _best_stretch(other - own)
        # More rows give more chances of a fit by luck, and a wide slip is rarer than a narrow one.
        needed = _EVIDENCE + math.log(len(x) * abs(offset) ** 3)
        if gain > needed and other[first:last].sum() > needed / 3 and last - first >= _FEWEST_ROWS:
            slips.append((first, last, offset, gain))
        elif gain > needed - _EVIDENCE / 2 and other[first:last].sum() > needed / 4:
            doubts.append((first, last, offset, gain))
    if slips:
        return PairingResult(Pairing.OUT_OF_STEP, describe_slips(table, slips))
    first, last, misfit = _best_stretch(-own)
    if misfit > _EVIDENCE + math.log(len(x)) and _are_unrelated(x[first:last], y[first:last]):
        cause = f"{_lines(table, first, last)}, {_NO_FIT}"
        return PairingResult(
            Pairing.OUT_OF_STEP if heard[first:last].sum() >= _ROWS_TO_BLOCK else Pairing.CANNOT_TELL, cause
        )
    if doubts:
        return PairingResult(
            Pairing.CANNOT_TELL, f"there are weak signs that {describe_slips(table, doubts)}"
        )
    if min((own - _fit(x, y, offset, spread)).sum() for offset in (1, -1)) > _EVIDENCE and own.sum() > 0:
        return PairingResult(
            Pairing.IN_STEP, f"the lengths of {heard.sum()} clips follow their own texts, and no others"
        )
    if heard.sum() >= _ROWS_TO_BLOCK and _are_unrelated(x, y):
        return PairingResult(Pairing.OUT_OF_STEP, _NO_FIT)
    return PairingResult(
        Pairing.CANNOT_TELL,
        "neighbouring texts are too alike in length, or the clips do not follow them closely",
    )


def _are_unrelated(x: Values, y: Values) -> bool:
    """Says whether the clips' lengths follow the texts' far less than a reader's pace would allow.

    It goes by rank, so that a change of pace is no sign.
    """
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if len(x) < _FEWEST_ROWS or min(x.std(), y.std()) < _LEAST_SPREAD:
        return False
    expected = x.std() / math.hypot(x.std(), _SPREAD_OF_PACE)
    found = np.corrcoef(x.argsort().argsort(), y.argsort().argsort())[0, 1]
    # Fisher's z, in standard errors.
    return bool(
        found < min(0.3, expected / 2)
        and (np.arctanh(expected) - np.arctanh(found)) * math.sqrt(len(x) - 3) > 4
    )


def _residuals(x: Values, y: Values, offset: int) -> Values:
    """Of each clip against the text `offset` rows further on; NaN where there is none."""
    padded = np.pad(x, abs(offset), constant_values=np.nan)
    return y - padded[abs(offset) + offset :][: len(y)]


def _spread(x: Values, y: Values, offsets: list[int]) -> float:
    """How closely clips follow their texts, with each stretch of rows paired as suits it best."""
    rows = np.flatnonzero(~np.isnan(y))
    size = min(_WINDOW_ROWS, len(rows))
    windows = rows[: len(rows) // size * size].reshape(-1, size)
    best = np.full(len(windows), np.inf)
    for offset in offsets:
        errors = np.sort(np.nan_to_num(_residuals(x, y, offset)[windows], nan=1) ** 2)
        best = np.minimum(best, errors[:, :-1].mean(axis=1))
    # The best of many, without its worst row, is closer than the truth.
    return max(_LEAST_SPREAD, 1.4 * math.sqrt(np.median(best)))


def _fit(x: Values, y: Values, offset: int, spread: float) -> Values:
    """For each clip, the log of how much likelier its length is with that text than with any."""

    def density(values: Values, width: float) -> Values:
        return np.exp(-0.5 * np.minimum((values / width) ** 2, 200)) / width

    any_text = density(y - np.nanmean(y), max(spread, float(np.nanstd(y))))
    ratio = np.minimum(density(_residuals(x, y, offset), spread) / any_text, 30)
    return np.nan_to_num(np.log(_OUTLIERS + (1 - _OUTLIERS) * ratio))


def _best_stretch(gains: Values) -> tuple[int, int, float]:
    totals = np.concatenate([[0], np.cumsum(gains)])
    last = int(np.argmax(totals - np.minimum.accumulate(totals)))
    first = int(np.argmin(totals[: last + 1]))
    return first, last, float(totals[last] - totals[first])


def describe_slips(table: AuditTable, slips: list[tuple[int, int, int, float]]) -> str:
    """The earliest slip. A weaker one within a stronger one's rows is its echo."""
    real = [s for s in slips if not any(o[3] > s[3] and o[0] <= (s[0] + s[1]) // 2 < o[1] for o in slips)]
    first, last, offset, _ = min(real)
    rows = f"{abs(offset)} row{'s' if abs(offset) > 1 else ''} {'below' if offset > 0 else 'above'}"
    more = f"; {len(real) - 1} more such stretches follow" if len(real) > 1 else ""
    return f"{_lines(table, first, last)}, each clip fits the text {rows} its own (offset {offset:+d}){more}"


def _lines(table: AuditTable, first: int, last: int) -> str:
    start, end = table.iloc[first], table.iloc[last - 1]
    names = short_names(table["file"].unique())
    other_file = "" if end["file"] == start["file"] else f"{names[end['file']]} "
    return f"from about {names[start['file']]} line {start['line']} to {other_file}line {end['line']}"
