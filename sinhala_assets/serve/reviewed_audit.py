"""An audit's rows, the worst first, with the decisions that have been made on them."""

from typing import Any, NamedTuple

from sinhala_assets.audio.io import LONGEST
from sinhala_assets.audit.decision_file import MOST_CHARACTERS, Review, read_reviews, write_reviews
from sinhala_assets.audit.review import Placement, RowFinder
from sinhala_assets.audit.table import read_table
from sinhala_assets.errors import UserError, short_names
from sinhala_assets.files import locked, stamp
from sinhala_assets.reports.audit_page import unusualness
from sinhala_assets.store import Build, Store
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.text.verbalize import LEGACY_REMEDY, Reader
from sinhala_assets.transcripts.utterance import Choice
from sinhala_assets.verdicts import LEFT_OUT_BY_CHOICE, Reason, Status

_CANNOT_OVERRULE = {
    Reason.EXCLUDED: "Delete it from your clip list",
    Reason.ANOTHER_SPEAKER: "Change the setting `speaker`",
}


class Shown(NamedTuple):
    """What a page shows of a row's decision."""

    decision: Choice
    correction: str


class ChangedError(UserError):
    """A decision would erase one that its maker has not seen."""


class ReviewedAudit:
    """In `rows`, `text` is the transcript's own, and `audited` is the one that the audit heard."""

    def __init__(self, store: Store, build: Build) -> None:
        self._store = store
        self.key = build.key
        table = read_table(build.path)
        # What cannot be heard, or was left out on purpose, is no work for a reviewer.
        rank = table["status"].map({Status.DROPPED: 0, Status.FLAGGED: 1, Status.KEPT: 3})
        rank = rank.mask(table["audio"] == "", 2).mask(table["cause"].isin(LEFT_OUT_BY_CHOICE), 4)
        table = table.assign(
            rank=rank,
            unusualness=-unusualness(table),
            kinds=table["findings"].map(lambda reasons: [reason.label for reason in reasons]),
            audited=table["text"],
            text=table["corrected_from"].fillna(table["text"]),
        )
        self.rows: list[Any] = list(table.sort_values(["rank", "unusualness"], kind="stable").itertuples())
        # The places in `rows`, in the order of the transcripts and of the long recordings.
        self.as_read = sorted(range(len(self.rows)), key=lambda at: self.rows[at].Index)
        self.files = short_names(table["file"].unique())
        self._finder = RowFinder(self.rows, store)
        self._known: tuple[object, list[tuple[Review, Placement]]] = None, []

    def decisions(self) -> dict[int, Review]:
        """Returns the decisions as the file has them now, by their rows' places in `rows`."""
        return {at: review for review, placed in self._reviews() if review.decision for at in placed.rows}

    def earlier_takes(self) -> dict[int, Review]:
        """Returns the decisions on rows that have been recorded again since."""
        reviews = [(review, placed) for review, placed in self._reviews() if review.decision]
        return {at: review for review, placed in reviews for at in placed.recorded_again}

    def _reviews(self) -> list[tuple[Review, Placement]]:
        now = stamp(self._store.decisions)
        if now != self._known[0]:
            self._known = now, [(review, self._finder.find(review)) for review in read_reviews(self._store)]
        return self._known[1]

    def state_of(self, at: int) -> Shown:
        """Returns the decision that a row has now."""
        review = self.decisions().get(at)
        return Shown(review.decision, review.correction) if review else Shown(Choice.NONE, "")

    def decide(self, at: int, decision: Choice, correction: str | None, seen: Shown | None = None) -> None:
        """Replaces a row's decision. With no `decision`, the audit's verdict holds again.

        With no `correction`, an earlier one stays. Raises ChangedError unless the row is as it was `seen`.
        """
        row = self.rows[at]
        with locked(self._store.state / "corpus/decisions.lock"):
            now = self.state_of(at)
            if seen and seen != now:
                raise ChangedError(row.id, "was decided on in another tab or in the file", "Decide again")
            correction = " ".join((now.correction if correction is None else correction).split())
            if not decision or correction == " ".join(row.text.split()):
                correction = ""
            if decision:
                _require_possible(row, decision, correction)
            notes: dict[str, str] = {}
            reviews = []
            for review, placed in self._reviews():
                if at in placed.rows:
                    notes |= review.notes
                else:
                    reviews.append((review, placed))
            if decision or any(notes.values()):
                new = self._finder.review_of(at, decision, correction)._replace(notes=notes)
                reviews.append((new, self._finder.find(new)))
            write_reviews(self._store, (review for review, _ in reviews))
            self._known = stamp(self._store.decisions), reviews


def _require_possible(row: Any, decision: Choice, correction: str) -> None:
    if not row.audio:
        raise UserError(row.id, "has no clip to decide on", "Fix its row in the transcript")
    if correction:
        reader = Reader()
        spoken = reader.read(normalize(correction[:MOST_CHARACTERS]))
        if len(correction) > MOST_CHARACTERS or not sentence_key(spoken):
            cause = f"needs a text with words, of {MOST_CHARACTERS:,} characters at most"
            raise UserError(row.id, cause, "Correct it")
        if reader.legacy:
            raise UserError(row.id, "would have a text in a legacy FM font", LEGACY_REMEDY)
    if decision != Choice.KEEP:
        return
    if row.cause in _CANNOT_OVERRULE:
        raise UserError(row.id, f"cannot be kept ({row.reason})", _CANNOT_OVERRULE[row.cause])
    if row.fault or row.duration > LONGEST:
        cause = f"cannot be trained on ({row.fault or row.reason})"
        raise UserError(row.id, cause, "Cut it, or record it again")
    if not (correction or (row.speaking and row.text)):
        raise UserError(row.id, f"cannot be kept as it is ({row.reason})", "Correct its text")
