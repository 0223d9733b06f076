"""One pass over a corpus: the tokens that it needs, and what its owner should look at."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sinhala_assets.errors import first_few
from sinhala_assets.files import log
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.normalize import misplaced_sign, repair, spot_of_repair
from sinhala_assets.text.tokens import SINHALA, f5_tokens
from sinhala_assets.transcripts.corpus import Corpus

RARE_BELOW = 5
REPORT_COLUMNS = ("kind", "file", "line", "text", "note")
_EXAMPLES = 10
# No modern text needs these, so their absence is no finding.
_ARCHAIC = set("\u0d81\u0d8e\u0d8f\u0d90\u0da6\u0ddf\u0df3\u0df4") | set(map(chr, range(0x0DE6, 0x0DF0)))
_has_digit = re.compile(r"\d").search
_has_latin = re.compile("[A-Za-z]").search


@dataclass(frozen=True)
class Excerpt:
    file: str
    line: int
    text: str
    note: str


@dataclass
class Tally:
    """How many rows are of some kind, and the first few."""

    rows: int = 0
    examples: list[Excerpt] = field(default_factory=list)


@dataclass
class FileRead:
    file: str
    layout: str
    rows: int = 0


@dataclass
class Survey:
    rows: int = 0
    files: list[FileRead] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    repairs: dict[str, Tally] = field(default_factory=dict)
    findings: dict[str, Tally] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    rare: list[str] = field(default_factory=list)


def survey_corpus(corpus: Corpus, report: Callable[[list[object]], None] | None = None) -> Survey:
    """Counts a corpus's tokens, repairs and findings. `report` is given each of those, as REPORT_COLUMNS."""
    survey = Survey()
    counts: Counter[str] = Counter()
    names: list[str] = []
    # Hashes and packed places, not texts: a million rows must fit in memory.
    first_seen: dict[int, int] = {}

    def note(kinds: dict[str, Tally], kind: str, file: str, line: int, text: str, remark: str = "") -> None:
        tally = kinds.setdefault(kind, Tally())
        tally.rows += 1
        if len(tally.examples) < _EXAMPLES:
            start = max(0, spot_in(text, kind) - 100)
            tally.examples.append(Excerpt(file, line, text[start : start + 200], remark[:200]))
        if report:
            report([kind, file, line, text, remark])

    for row in corpus.utterances:
        file = row.file
        line = row.line
        if not names or names[-1] != file:
            names.append(file)
        text, kinds = repair(row.text)
        survey.rows += 1
        if survey.rows % 200_000 == 0:
            log.info("Reading transcripts: %d rows", survey.rows)
        counts.update(f5_tokens(text))
        for kind in kinds:
            note(survey.repairs, kind, file, line, row.text, f"became {text}")
        if _has_digit(text):
            note(survey.findings, "digits", file, line, text)
        if _has_latin(text):
            legacy = legacy_text_in(text)
            note(survey.findings, "legacy FM font" if legacy else "Latin text", file, line, text)
        if misplaced_sign(text):
            note(survey.findings, "misplaced sign", file, line, text)
        place = (len(names) - 1) << 32 | line
        first = first_seen.setdefault(hash(text), place)
        if first != place:
            remark = f"same as {names[first >> 32]} line {first & 0xFFFFFFFF}"
            note(survey.findings, "duplicate", file, line, text, remark)
    for read in corpus.files:
        file = read.file
        survey.files.append(FileRead(file, read.layout, read.rows))
        for line in read.skipped:
            note(survey.findings, "no utterance", file, line, "", "a title, a comment, or an empty text cell")
    for file in corpus.left_out:
        note(survey.findings, "file with no Sinhala", file, 1, "", "left out")
    if corpus.left_out:
        log.warning("Left out, as they have no Sinhala: %s", first_few(corpus.left_out))
    survey.counts = dict(counts.most_common())
    if survey.rows:
        survey.absent, survey.rare = absent_and_rare(survey.counts)
    return survey


def spot_in(text: str, kind: str) -> int:
    """Finds where a row needs a kind of repair, or has a kind of finding."""
    searches = {"digits": _has_digit, "Latin text": _has_latin, "misplaced sign": misplaced_sign}
    if kind in searches:
        found = searches[kind](text)
        return found.start() if found else 0
    return spot_of_repair(text, kind)


def absent_and_rare(counts: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """Returns the modern letters that were not counted, and those counted only a few times."""
    modern = [letter for letter in SINHALA if letter not in _ARCHAIC]
    return [c for c in modern if c not in counts], [c for c in modern if 0 < counts.get(c, 0) < RARE_BELOW]
