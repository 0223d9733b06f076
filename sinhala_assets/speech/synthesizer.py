"""What `Voice` needs of a model: the way from one part's words to samples."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from sinhala_assets.options import SpeechOptions
from sinhala_assets.text.parts import Part
from sinhala_assets.weights.source import Floats


class Synthesizer(Protocol):
    """Threads may share one."""

    # Seconds over which two parts of one sentence overlap.
    cross_fade: float
    # The characters in the first part of a quick start, or 0 if a short part would gain nothing.
    opening: int

    def warm_up(self) -> None:
        """Does now what would slow the first speech: loading the model, and a first run of it."""

    def files(self) -> list[Path]:
        """Lists the files that it reads, which no output may replace."""

    def check(self, options: SpeechOptions) -> None:
        """Refuses the options that this model does not have."""

    def can_say(self, character: str) -> bool:
        """Says whether the model knows a character. Others are left out of the text."""

    def longest_part(self, speed: float) -> int:
        """Returns the most characters that a part may have."""

    def seconds_for(self, text: str, speed: float) -> float:
        """Estimates how long a part takes to say."""

    def synthesize(
        self, parts: Sequence[Part], options: SpeechOptions, cancel: threading.Event | None
    ) -> Iterator[Floats]:
        """Yields each part's samples at SAMPLE_RATE. Raises CancelledError soon after `cancel` is set."""
