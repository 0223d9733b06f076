"""Tells whether a corpus's texts are in step with its clips, or so many are not that it is at fault."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne

from sinhala_assets.audit.listening import ListenerManifest, Skill
from sinhala_assets.audit.table import AuditTable
from sinhala_assets.errors import counted, first_few, short_names
from sinhala_assets.listen.hearing import SAME_TEXT_BELOW
from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.text.parts import letter_count
from sinhala_assets.verdicts import DROPPED_BY_USER, KEPT_BY_USER, MISMATCHES, Reason

_WIDEST_OFFSET = 50
# Shares of the speech, of all clips, and of one transcript's or speaker's clips.
_MOST_WITH_OTHER_SCRIPTS = 0.1
_MOST_MISMATCHES = 1 / 3
_MOST_IN_A_GROUP = 0.5
_SMALLEST_GROUP = 8
_SHORTEST_SLIP = 4
# Over so many rows, the lengths of clips correlate with their own texts' above the first figure.
_WINDOW_ROWS = 20
_FOLLOWS = 0.85
_DOES_NOT_FOLLOW = 0.5


class Pairing(StrEnum):
    """How the texts stand to the clips."""

    IN_STEP = "in step"
    OUT_OF_STEP = "out of step"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class PairingResult:
    """A verdict, and the evidence for it in words."""

    verdict: Pairing
    message: str


class _Slip(NamedTuple):
    """Rows whose clips fit the texts that are `offset` rows further on."""

    first: int
    last: int
    offset: int


def check_pairing(table: AuditTable, listener: ListenerManifest) -> PairingResult:
    """Judges a corpus by what the listener heard. With no listener, it is never found in step."""
    strays = table[table["cause"] == Reason.OTHER_SCRIPT]
    if strays["duration"].sum() > _MOST_WITH_OTHER_SCRIPTS * table["duration"].sum():
        names = first_few([*short_names(strays["clip"]).values()])
        return PairingResult(Pairing.OUT_OF_STEP, f"the sentences of its script were not found in {names}")
    if listener.skill == Skill.LEARNT:
        return _pairing_by_ear(table)
    slip = slip_by_length(table)
    if listener.skill == Skill.TEXTS_UNRELATED:
        message = "no text could be learnt from its clip"
        return PairingResult(Pairing.OUT_OF_STEP, f"{message}: {slip}" if slip else message)
    if slip:
        return PairingResult(Pairing.OUT_OF_STEP, slip)
    return PairingResult(Pairing.CANNOT_TELL, "the listener has not learnt this speech, so no clip was heard")


def _pairing_by_ear(table: AuditTable) -> PairingResult:
    heard = table[table["misfit"].notna() & ~table["cause"].isin(DROPPED_BY_USER)]
    is_mismatch = heard["findings"].map(lambda reasons: any(reason in MISMATCHES for reason in reasons))
    is_overruled = is_mismatch & heard["cause"].isin(KEPT_BY_USER)
    heard = heard[~is_overruled]
    wrong = heard["cause"].isin(MISMATCHES)
    slip = _slip_by_ear(table, list(heard.index[wrong]))
    groups = {"": wrong} if wrong.mean() > _MOST_MISMATCHES else {}
    names = short_names(table["file"].unique())
    for labels in (" of " + heard["file"].map(names), " of the speaker " + heard["speaker"]):
        for whose, own in wrong.groupby(labels):
            if len(own) >= _SMALLEST_GROUP and own.mean() > _MOST_IN_A_GROUP:
                groups[str(whose)] = own
    if groups:
        whose, own = next(iter(groups.items()))
        message = f"{own.sum()} of the {len(own)} clips{whose} do not say their texts{slip}"
        return PairingResult(Pairing.OUT_OF_STEP, message)
    message = f"{(~wrong).sum()} clips say their texts, and {wrong.sum()} that do not are dropped{slip}"
    if is_overruled.any():
        message += f". You kept {counted(int(is_overruled.sum()), 'clip')} that the listener would drop"
    return PairingResult(Pairing.IN_STEP, message)


def _slip_by_ear(table: AuditTable, wrong: list[int]) -> str:
    """Looks for an offset at which several of the wrong clips say another row's text."""
    texts = [listener_phonemes(text) for text in table["spoken"]]
    rows_at = defaultdict(list)
    for at in wrong:
        start = max(0, at - _WIDEST_OFFSET)
        near = dict(enumerate(texts[start : at + _WIDEST_OFFSET + 1], start))
        said = listener_phonemes(table["heard"][at])
        best = extractOne(said, near, scorer=Levenshtein.normalized_distance, score_cutoff=SAME_TEXT_BELOW)
        if best and best[2] != at:
            rows_at[best[2] - at].append(at)
    slips = [_Slip(own[0], own[-1], offset) for offset, own in rows_at.items() if len(own) >= _SHORTEST_SLIP]
    return f": {_describe(table, min(slips))}" if slips else ""


def slip_by_length(table: AuditTable) -> str:
    """Describes the rows whose lengths follow other texts than their own, if there are any."""
    is_measured = (table["speaking"] > 0) & ~table["cause"].isin(DROPPED_BY_USER)
    clips = table["speaking"].where(is_measured)
    texts = table["spoken"].map(letter_count).astype(float)
    # Takes each speaker's pace out, in a way that no pairing alters.
    clips = clips / clips.groupby(table["speaker"]).transform("median")
    windows = clips.rolling(_WINDOW_ROWS, min_periods=_WINDOW_ROWS * 3 // 4)
    is_astray = windows.corr(texts) < _DOES_NOT_FOLLOW
    offsets = range(-_WIDEST_OFFSET, _WIDEST_OFFSET + 1)
    ends = {offset: is_astray & (windows.corr(texts.shift(-offset)) > _FOLLOWS) for offset in offsets}
    offset = max(offsets, key=lambda offset: (ends[offset].sum(), -abs(offset)))
    found = table.index[ends[offset]]
    # One window of very many may fit by chance.
    if len(found) < _SHORTEST_SLIP:
        return ""
    return _describe(table, _Slip(max(0, found[0] - _WINDOW_ROWS + 1), found[-1], offset))


def _describe(table: AuditTable, slip: _Slip) -> str:
    first = table.iloc[slip.first]
    last = table.iloc[slip.last]
    names = short_names(table["file"].unique())
    other_file = "" if last["file"] == first["file"] else f"{names[last['file']]} "
    lines = f"from about {names[first['file']]} line {first['line']} to {other_file}line {last['line']}"
    rows = f"{counted(abs(slip.offset), 'row')} {'below' if slip.offset > 0 else 'above'}"
    return f"{lines}, each clip fits the text {rows} its own (offset {slip.offset:+d})"
