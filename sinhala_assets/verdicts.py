"""What can be found about a clip. Code decides by `Reason` and `Status`, and only pages use the words."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import Any


class Status(StrEnum):
    """A flagged clip is trained on, as a kept one is."""

    KEPT = "kept"
    FLAGGED = "flagged"
    DROPPED = "dropped"


class Reason(Enum):
    """Tables store its name. Its value is a label, and after a colon the words for a finding's data."""

    MISSING = "missing"
    AMBIGUOUS_NAME = "several clips have this name"
    PATH_NOT_UTF8 = "its path is not UTF-8"
    CLIP_REUSED = "clip already used by another row: {other}"

    UNSCRIPTED = "not in the script: {start} to {end}"
    UNREAD = "not read: it would be at {time}"
    TOO_LITTLE_TO_CUT = (
        "too little speech to cut it: that needs {needed} minutes in all, and there are {minutes:.1f}"
    )
    TOO_UNCLEAR_TO_CUT = "too little speech to cut it: {share:.0%} of its phonemes are still misheard"
    OTHER_SCRIPT = "does not follow its script: its sentences were not found in it"

    UNREADABLE = "unreadable"
    NOT_FINITE = "unreadable: it has samples that are not numbers"
    IMPOSSIBLE_FORMAT = "unreadable: it claims {channels} channels at {rate} Hz"
    OUTSIDE_RECORDING = "outside its recording: it starts at {start:.1f} s of {seconds:.1f} s"
    WRONG_LENGTH = "outside 0.3-30 s: it has {seconds:.2f} s"
    SILENT = "silent: its peak is at {level:.0f} dBFS"
    ONLY_NOISE = "only noise: its level varies by {swing:.1f} dB"
    TRUNCATED = "truncated: {share:.0%} of it is not in the file"
    CLIPPED = "clipped: {share:.1%} of its samples"
    NOISY = "noisy: speech is {snr:.0f} dB above the noise"
    QUIET = "quiet: speech is at {level:.0f} dBFS"
    NARROW_BAND = "narrow band: little above {kilohertz:.1f} kHz"
    CUT_OFF = "cut off: it {edge} at {level:+.0f} dB from its speech level"

    NO_TEXT = "no text"
    LEGACY_FONT = "legacy FM font: convert the row to Unicode"
    OTHER_WORDS = "does not say its text: for '{written}' it has {instead}"
    OTHER_TEXT = "does not say its text: it says something else"
    REPEATED_TEXT = "repeated text: {count} clips in a row have it, from line {line}"
    TOO_FAST = "too fast: {rate:.1f} letters a second, {ratio:.2f} of its speaker's pace"
    TOO_SLOW = "too slow: {rate:.1f} letters a second, {ratio:.2f} of its speaker's pace"
    NUMBERS = "numbers expanded: the speaker may have read them otherwise"
    LATIN_WORDS = "Latin words: {count} with a guessed reading"
    DUPLICATE = "duplicate: the same audio and text as {other}"
    SAME_AUDIO = "duplicate: the same audio as {other}, with another text"
    SOUNDS_THE_SAME = "duplicate: it sounds the same as {other}"

    ANOTHER_SPEAKER = "another speaker"
    EXCLUDED = "excluded by your list"
    DROPPED_IN_REVIEW = "dropped in your review"
    KEPT_BY_LIST = "kept by your list"
    KEPT_IN_REVIEW = "kept in your review"

    @property
    def label(self) -> str:
        """The name under which pages count and filter it. Several reasons may share one."""
        return self.value.partition(":")[0]


DROPPED_BY_USER = (Reason.EXCLUDED, Reason.DROPPED_IN_REVIEW)
KEPT_BY_USER = (Reason.KEPT_BY_LIST, Reason.KEPT_IN_REVIEW)
# These are no fault of the recordings.
LEFT_OUT_BY_CHOICE = (Reason.ANOTHER_SPEAKER, *DROPPED_BY_USER)
MISMATCHES = (Reason.OTHER_WORDS, Reason.OTHER_TEXT)
SCRIPT_GAPS = (Reason.UNSCRIPTED, Reason.UNREAD)
NOT_CUT = (Reason.TOO_LITTLE_TO_CUT, Reason.TOO_UNCLEAR_TO_CUT, Reason.OTHER_SCRIPT)


@dataclass(frozen=True)
class Finding:
    """A reason with its figures. `str` gives its words."""

    reason: Reason
    data: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.reason.value.format(**self.data)


def in_words(findings: list[Finding]) -> str:
    """Words a row's findings. What the user overruled follows their decision after a colon."""
    if findings and findings[0].reason in KEPT_BY_USER:
        return f"{findings[0]}: {in_words(findings[1:])}"
    return "; ".join(map(str, findings))
