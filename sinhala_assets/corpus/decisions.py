"""The user's own list of clips to keep and to exclude."""

import re
from pathlib import Path

from sinhala_assets.corpus.clips import bare
from sinhala_assets.corpus.utterance import Utterance
from sinhala_assets.errors import UserError, printable, some
from sinhala_assets.files import log
from sinhala_assets.text.decoding import read_lines

EXCLUDED = "excluded by your list"
_MOST_BYTES = 64 << 20
_GAP = "\"' \t,;|"
_decision_first = re.compile(f"[{_GAP}]*+(keep|exclude)[{_GAP}:]++(.+)", re.I).fullmatch
_decision_last = re.compile(f"(.+)[{_GAP}](keep|exclude)", re.I).fullmatch


def read_decisions(path: Path) -> dict[str, bool]:
    """Whether to keep, by name. A title or a header above the first decision is passed over."""
    remedy = "Write keep or exclude, a space and a clip's id on each line"
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(path, "is over the limit of 64 MiB", remedy)
    decisions: dict[str, bool] = {}
    titles = []
    for number, line in read_lines(path):
        if not (line := line.partition(" # ")[0].strip(_GAP)) or line.startswith("#"):
            continue
        if found := _decision_first(line):
            word, name = found.groups()
        elif found := _decision_last(line):
            name, word = found.groups()
        elif decisions:
            raise UserError(path, f"line {number} is no decision: {printable(line, 60)}", remedy)
        else:
            titles.append(f"line {number}")
            continue
        keep = word.lower() == "keep"
        if decisions.setdefault(bare(name.strip(_GAP)), keep) != keep:
            raise UserError(
                path, f"line {number} both keeps and excludes {printable(name, 60)}", "Choose one"
            )
    if titles and not decisions:
        raise UserError(path, "has no decision", remedy)
    if titles:
        log.warning("%s: taken for a title: %s", path, some(titles))
    return decisions


def apply_decisions(rows: list[Utterance], decisions: dict[str, bool]) -> list[str]:
    """A name is a row's id, or the end of its clip's path. Returns the names that could not be heeded."""
    unheeded = dict.fromkeys(decisions, "is no row's id or clip")
    for row in rows if decisions else ():
        parts = bare(row.clip).split("/")
        names = [
            name
            for name in (row.id, *("/".join(parts[at:]) for at in range(len(parts))))
            if name in decisions
        ]
        for name in names:
            unheeded.pop(name, None)
        if names and not decisions[names[0]]:
            row.status, row.reason = "dropped", EXCLUDED
        elif names and row.measured.speaking and row.spoken:
            row.status, row.reason = "kept", row.reason and f"kept by your list: {row.reason}"
        elif names:
            unheeded[names[0]] = f"cannot be kept ({row.reason})"
    return [f"{name} {why}" for name, why in unheeded.items()]
