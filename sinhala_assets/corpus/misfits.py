"""Drops the clips that do not say their texts, and tells when so many do not that the corpus is at fault."""

from collections import defaultdict
from statistics import median

from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne

from sinhala_assets.corpus.clip_list import BY_THE_USER
from sinhala_assets.corpus.listening import FITS_BELOW
from sinhala_assets.corpus.pairing import Pairing, PairingResult, describe_slips
from sinhala_assets.corpus.utterance import AuditTable, Utterance, kind_of
from sinhala_assets.errors import counted, short_names
from sinhala_assets.listen.sounds import sounds_of

MISFIT = "does not say its text"
# The limit rises with a speaker's usual misfit, since the listener hears some voices less well.
_BASE_LIMIT, _LIMIT_RATIO, _FEWEST_CLIPS = 15.0, 1.9, 5
_MOST_MISFITS, _MOST_IN_A_GROUP, _SMALLEST_GROUP = 1 / 3, 0.5, 8
_WIDEST_OFFSET, _SHORTEST_SLIP = 50, 4


def drop_misfits(rows: list[Utterance]) -> None:
    hearings = [(row, row.hearing) for row in rows if row.hearing]
    usual: dict[str | None, list[float]] = defaultdict(list)
    for row, hearing in hearings:
        if hearing.error_rate < FITS_BELOW:
            usual[row.speaker].append(hearing.misfit)
            usual[None].append(hearing.misfit)
    limits = {who: _limit(misfits) for who, misfits in usual.items() if len(misfits) >= _FEWEST_CLIPS}
    for row, hearing in hearings:
        if hearing.misfit > limits.get(row.speaker, limits.get(None, _BASE_LIMIT)):
            instead = f"'{hearing.instead}'" if hearing.instead else "nothing"
            where = f"for '{hearing.written.replace(';', '')}' it has {instead}"
            is_local = hearing.written and hearing.error_rate < FITS_BELOW
            row.doubted = hearing.place if is_local else (0, len(row.spoken.split()))
            row.drop(f"{MISFIT}: {where if is_local else 'it says something else'}")


def _limit(misfits: list[float]) -> float:
    """A second round leaves out the clips with one wrong word, which would raise it."""
    first = _BASE_LIMIT + _LIMIT_RATIO * median(misfits)
    return _BASE_LIMIT + _LIMIT_RATIO * median(misfit for misfit in misfits if misfit <= first)


def pairing_by_ear(table: AuditTable) -> PairingResult:
    """Judges a corpus whose clips were heard. The clips that the user decides on do not count."""
    table = table.reset_index(drop=True)
    heard = table[table["misfit"].notna() & ~table["reason"].isin(BY_THE_USER)]
    is_overruled = heard["reason"].str.contains(f": {MISFIT}:", regex=False)
    heard, overruled = heard[~is_overruled], int(is_overruled.sum())
    wrong = heard["reason"].map(kind_of) == MISFIT
    slip, names = _find_slip(table, list(heard.index[wrong])), short_names(table["file"].unique())
    groups = {"": wrong} if wrong.mean() > _MOST_MISFITS else {}
    for labels in (" of " + heard["file"].map(names), " of the speaker " + heard["speaker"]):
        for whose, own in wrong.groupby(labels):
            if len(own) >= _SMALLEST_GROUP and own.mean() > _MOST_IN_A_GROUP:
                groups[str(whose)] = own
    for whose, own in groups.items():
        return PairingResult(
            Pairing.OUT_OF_STEP, f"{own.sum()} of the {len(own)} clips{whose} do not say their texts{slip}"
        )
    message = f"{(~wrong).sum()} clips say their texts, and {wrong.sum()} that do not are dropped{slip}"
    if overruled:
        message += f". You kept {counted(overruled, 'clip')} that the listener would drop"
    return PairingResult(Pairing.IN_STEP, message)


def _find_slip(table: AuditTable, wrong: list[int]) -> str:
    """Looks for an offset at which several of the misfits say another row's text."""
    texts, heard, rows_at = [*map(sounds_of, table["spoken"])], table["heard"], defaultdict(list)
    for at in wrong:
        said = sounds_of(heard[at])
        near = {
            other: texts[other]
            for other in range(max(0, at - _WIDEST_OFFSET), min(len(texts), at + _WIDEST_OFFSET + 1))
        }
        best = extractOne(said, near, scorer=Levenshtein.normalized_distance, score_cutoff=FITS_BELOW)
        if best and best[2] != at:
            rows_at[best[2] - at].append(at)
    slips = [
        (rows[0], rows[-1] + 1, offset, float(len(rows)))
        for offset, rows in rows_at.items()
        if len(rows) >= _SHORTEST_SLIP
    ]
    return f": {describe_slips(table, slips)}" if slips else ""
