"""Logs a training's losses, shows its progress, and watches for divergence."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from sinhala_assets.records import write_record
from sinhala_assets.train import checkpoints
from sinhala_assets.train.checkpoints import Divergence, Loss
from sinhala_assets.train.divergence import DivergenceDetector
from sinhala_assets.train.launcher import PROGRESS

_SAME_LOSS = 1e-3


def report_progress(line: str) -> None:
    """Sends a line to the process that started the trainer, for the user to see."""
    # Whoever started us may be gone, and the checkpoint must still be made.
    with suppress(BrokenPipeError):
        print(PROGRESS + line, flush=True)


class Journal:
    """`validate` gives the validation loss of the weights as they are, or None if no clip is held out."""

    def __init__(self, folder: Path, start: int, updates: int, validate: Callable[[], float | None]) -> None:
        self._folder = folder
        self._updates = updates
        self._validate = validate
        self._detector = DivergenceDetector()
        self._shown_at = 0.0
        self._timed_from: tuple[int, float] | None = None
        # Updates after the last checkpoint are about to be done again.
        kept = [entry for entry in checkpoints.read_losses(folder) if start and entry.update <= start]
        kept = self._comparable(kept, start)
        checkpoints.write_losses(folder, kept)
        for entry in kept:
            self._detector.check(entry)
        if all(entry.validation is None for entry in kept):
            self.add(Loss(start), validate=True)

    def _comparable(self, losses: list[Loss], start: int) -> list[Loss]:
        """Scales earlier validation losses to today's, in case they were measured with other noise."""
        then = next((entry.validation for entry in losses if entry.update == start), None)
        now = self._validate() if then else None
        if not then or not now or not abs(now / then - 1) > _SAME_LOSS:
            return losses
        report_progress(
            f"The validation loss is now {now:.4f}, not {then:.4f}. Earlier ones are scaled to match"
        )
        return [
            replace(entry, validation=entry.validation and entry.validation * now / then) for entry in losses
        ]

    def add(self, entry: Loss, validate: bool) -> bool:
        """Logs an update. Returns whether the training has diverged."""
        update = entry.update
        entry = replace(entry, validation=self._validate() if validate else None)
        with (self._folder / checkpoints.LOSSES).open("a") as file:
            file.write(entry.as_line())
        now = time.monotonic()
        if validate or now > self._shown_at + 5:
            figures = [
                f"{name} {value:.4f}" for name, value in vars(entry).items() if isinstance(value, float)
            ]
            if self._timed_from:
                first, then = self._timed_from
                left = (now - then) / (update - first) * (self._updates - update)
                figures.append(f"{timedelta(seconds=round(left))} left")
            report_progress(", ".join([f"Update {update} of {self._updates}", *figures]))
            self._shown_at = now
        # The first update is slow, with its workers to start.
        if entry.loss is not None and not self._timed_from:
            self._timed_from = update, now
        if sign := self._detector.check(entry):
            write_record(self._folder / checkpoints.DIVERGED, Divergence(update, sign))
        return bool(sign)
