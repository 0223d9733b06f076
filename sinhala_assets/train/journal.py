"""The log of a training's losses: writing it with progress, reading it, and telling divergence from it."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path
from statistics import median

from pydantic import TypeAdapter

from sinhala_assets.files import log, write_text
from sinhala_assets.records import write_record
from sinhala_assets.train.launcher import PROGRESS

LOSSES = "losses.jsonl"
DIVERGED = "diverged.json"
# One batch's loss varies widely with its noise, so it takes several, and a wide margin.
_RECENT = 7
_TRAINING_RISE = 4
_VALIDATION_RISE = 1.5
_SAME_LOSS = 1e-3


@dataclass(frozen=True)
class Loss:
    update: int
    loss: float | None = None
    validation: float | None = None
    # Whether it was done again in float32.
    redone: bool | None = None

    def as_line(self) -> str:
        """Writes it as a line of the loss log."""
        return json.dumps({key: value for key, value in asdict(self).items() if value is not None}) + "\n"


@dataclass(frozen=True)
class Divergence:
    update: int
    sign: str


def read_losses(folder: Path, warn: bool = False) -> list[Loss]:
    """Reads the loss log, without any line that is damaged or cut short."""
    path = folder / LOSSES
    losses = []
    adapter = TypeAdapter(Loss)
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            losses.append(adapter.validate_python(json.loads(line)))
        except ValueError:
            if warn:
                log.warning("%s line %d is damaged, and is left out.", path, number)
    return losses


def write_losses(folder: Path, losses: Iterable[Loss]) -> None:
    """Replaces the loss log."""
    write_text(folder / LOSSES, "".join(loss.as_line() for loss in losses))


def validation_losses(folder: Path) -> dict[int, float]:
    """Returns the validation loss at each update that has one."""
    return {loss.update: loss.validation for loss in read_losses(folder) if loss.validation is not None}


class DivergenceDetector:
    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_RECENT)
        self._lowest_training = self._lowest_validation = math.inf

    def check(self, entry: Loss) -> str | None:
        """Returns what is wrong, if anything. Call it with every entry, in order."""
        if not all(math.isfinite(value) for value in (entry.loss, entry.validation) if value is not None):
            return "the loss is not finite"
        if entry.validation is not None:
            if entry.validation > _VALIDATION_RISE * self._lowest_validation:
                rise = f"from {self._lowest_validation:.4g} to {entry.validation:.4g}"
                return f"the validation loss rose {rise}"
            self._lowest_validation = min(self._lowest_validation, entry.validation)
        if entry.loss is not None:
            self._recent.append(entry.loss)
            now = median(self._recent)
            if len(self._recent) > 2 and now > _TRAINING_RISE * self._lowest_training:
                return f"the training loss rose from {self._lowest_training:.4g} to {now:.4g}"
            # Until there are enough, the first stands for them all.
            if len(self._recent) in (1, _RECENT):
                self._lowest_training = min(self._lowest_training, now)
        return None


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
        kept = [entry for entry in read_losses(folder) if start and entry.update <= start]
        kept = self._comparable(kept, start)
        write_losses(folder, kept)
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
        change = f"The validation loss is now {now:.4f}, not {then:.4f}"
        report_progress(f"{change}. Earlier ones are scaled to match")
        return [replace(one, validation=one.validation and one.validation * now / then) for one in losses]

    def add(self, entry: Loss, validate: bool) -> bool:
        """Logs an update. Returns whether the training has diverged."""
        update = entry.update
        entry = replace(entry, validation=self._validate() if validate else None)
        with (self._folder / LOSSES).open("a") as file:
            file.write(entry.as_line())
        now = time.monotonic()
        if validate or now > self._shown_at + 5:
            values = {"loss": entry.loss, "validation": entry.validation}
            figures = [f"{name} {value:.4f}" for name, value in values.items() if value is not None]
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
            write_record(self._folder / DIVERGED, Divergence(update, sign))
        return bool(sign)
