"""Reads the reference: the clip whose voice and pace are copied."""

from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.audio.activity import find_activity, trimmed
from sinhala_assets.audio.io import SAMPLE_RATE, SHORTEST, read_clip, resample
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.text.parts import letter_count
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.weights.source import Floats

LONGEST_REFERENCE = 15
_LONGEST_WITH_SILENCE = 120
_MARGIN = 0.05
# f5-tts samples at most about 22 s at a time, the reference included.
_WINDOW_SECONDS = 22
# Silence after the reference, and the time that any utterance takes to start and to end.
GAP_SECONDS = 0.1
_EDGE_SECONDS = 0.3
# A text of under so many letters is said more slowly, and one word gets up to this much more time.
_SHORT_TEXT = 12
_MORE_SECONDS = 0.4
# Letters a second. Read Sinhala runs at about 7 to 14 with its pauses; the demo's tones at 25.
_USUAL_PACE = 12.0
_SLOWEST = 3
_FASTEST = 35


@dataclass(frozen=True)
class Reference:
    """`samples` are at SAMPLE_RATE, and trimmed to the speech. `pace` is in letters a second."""

    samples: Floats
    text: str
    pace: float

    @property
    def seconds(self) -> float:
        """The length of the trimmed clip."""
        return len(self.samples) / SAMPLE_RATE

    def seconds_for(self, text: str, speed: float) -> float:
        """Estimates how long a text takes. f5-tts's own estimate counts bytes, and slows very short texts."""
        more = _MORE_SECONDS * max(0, 1 - letter_count(text) / _SHORT_TEXT)
        return (letter_count(text) / self.pace + _EDGE_SECONDS + more) / speed

    def most_letters(self, speed: float) -> int:
        """Returns how many letters fit in one sampling beside it."""
        left = _WINDOW_SECONDS - self.seconds - GAP_SECONDS
        return max(8, int((left * speed - _EDGE_SECONDS) * self.pace))


def read_reference(clip: Path, text: str) -> Reference:
    """Reads and trims a reference clip. `text` is what it says, with numbers in words."""
    samples = resample(*read_clip(clip, _LONGEST_WITH_SILENCE))
    activity = find_activity(samples, SAMPLE_RATE)
    if not SHORTEST - 2 * _MARGIN <= activity.end - activity.start <= LONGEST_REFERENCE:
        seconds = activity.end - activity.start
        cause = f"outside {SHORTEST}-{LONGEST_REFERENCE} s, with {seconds:.1f} s of speech"
        raise UserError(clip, cause, "Give a clip of one whole sentence")
    if not letter_count(text):
        raise UserError("the reference's text", "is empty", f"Give the words that {clip} says")
    pace = letter_count(text) / activity.speaking
    going_on = f"Speaking at {_USUAL_PACE:g} letters a second"
    if 2 * sum(bool(has_sinhala(c)) for c in text) < letter_count(text):
        log.warning("The reference's text is not in Sinhala script, so it tells no pace. %s.", going_on)
        pace = _USUAL_PACE
    elif not _SLOWEST <= pace <= _FASTEST:
        fact = f"{clip} would say its text at {pace:.1f} letters a second"
        log.warning("%s. Is it the right text? %s.", fact, going_on)
        pace = _USUAL_PACE
    return Reference(trimmed(samples, SAMPLE_RATE, activity.start, activity.end, _MARGIN), text, pace)
