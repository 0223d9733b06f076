"""The one record of an utterance, from its transcript's row to its verdict."""

from dataclasses import dataclass, field
from enum import StrEnum

from sinhala_assets.audio.measure import Measurement
from sinhala_assets.errors import short_names
from sinhala_assets.listen.hearing import Hearing
from sinhala_assets.verdicts import Finding, Reason, Status, in_words

UNKNOWN_SPEAKER = "unknown"


class Choice(StrEnum):
    """What the user decided on the review page."""

    NONE = ""
    KEEP = "keep"
    DROP = "drop"


@dataclass(slots=True)
class Utterance:
    """Parsing fills the fields down to `end`, finding its segment the next two, and the audit the rest."""

    file: str
    line: int
    text: str
    # The row's other cells, one of which may name its clip.
    cells: list[str]
    id: str = ""
    speaker: str = ""
    # Its span in a longer recording, in seconds.
    start: float | None = None
    end: float | None = None
    # The user's file, and the one to read. They differ where the audio had to be unpacked or decoded.
    clip: str = ""
    audio: str = ""
    decision: Choice = Choice.NONE
    # The transcript's own text, where the user has corrected it.
    corrected_from: str | None = None
    spoken: str = ""
    # How many of its Latin words have a reading that is guessed.
    guessed: int = 0
    measured: Measurement = field(default=Measurement())
    hearing: Hearing | None = None
    # Which words of `spoken` it does not say, as the first and the one after the last.
    doubted: tuple[int, int] = (0, 0)
    letters_a_second: float | None = None
    status: Status = Status.KEPT
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_dropped(self) -> bool:
        """Whether it is left out of training."""
        return self.status == Status.DROPPED

    @property
    def cause(self) -> Reason | None:
        """The reason of its first finding, which is the one that decided its status."""
        return self.findings[0].reason if self.findings else None

    @property
    def reason(self) -> str:
        """Its findings in words."""
        return in_words(self.findings)

    def place_of(self, other: "Utterance") -> str:
        """Says where another row is, with its file and its id if those are not this row's."""
        file = "" if other.file == self.file else short_names([self.file, other.file])[other.file] + " "
        name = "" if other.id == self.id else f" ({other.id})"
        return f"{file}line {other.line}{name}"

    def drop(self, reason: Reason, **data: object) -> None:
        """Leaves it out of training. The first reason to drop it is the only one that stays."""
        if not self.is_dropped:
            self.status = Status.DROPPED
            self.findings = [Finding(reason, data)]

    def flag(self, reason: Reason, **data: object) -> None:
        """Adds a doubt, unless it is dropped."""
        if not self.is_dropped:
            self.status = Status.FLAGGED
            self.findings = [*self.findings, Finding(reason, data)]
