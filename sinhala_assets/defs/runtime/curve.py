"""A fine-tune's loss curve, in its materialization and, while it trains, in observations."""

import math
import time
from contextlib import suppress
from statistics import fmean

import dagster as dg
from sqlalchemy.exc import DBAPIError

from sinhala_assets.defs.runtime.internals import observe_now
from sinhala_assets.defs.runtime.metadata import Metadata, image
from sinhala_assets.names import FINETUNED
from sinhala_assets.reports.plots import lines
from sinhala_assets.train.finetune import Finetune
from sinhala_assets.train.journal import read_losses

_MOST_POINTS = 300
_FIRST_WAIT_SECONDS = 15


def loss_metadata(finetune: Finetune, until: float = math.inf) -> Metadata:
    """Returns a fine-tune's losses and their plot, up to an update."""
    entries = [entry for entry in read_losses(finetune.work) if entry.update <= until]
    losses = [(entry.update, entry.loss) for entry in entries if entry.loss is not None]
    held_out = [(entry.update, entry.validation) for entry in entries if entry.validation is not None]
    metadata: Metadata = {"fine-tune": finetune.name, "log": finetune.work / "trainer.log"}
    if held_out:
        first, last = (round(held_out[at][1], 4) for at in (0, -1))
        metadata |= {"validation loss at the start": first, "validation loss": last}
    if losses:
        step = math.ceil(len(losses) / _MOST_POINTS)
        spans = [losses[at : at + step] for at in range(0, len(losses), step)]
        training = [(span[-1][0], fmean(loss for _, loss in span)) for span in spans]
        curve = lines("Loss by update", {"training": training, "validation": held_out})
        metadata |= {"updates": losses[-1][0], "loss curve": image(curve)}
    return metadata


class LiveCurve:
    """Reports the curve while a fine-tune trains."""

    def __init__(self, context: dg.AssetExecutionContext, finetune: Finetune) -> None:
        self._context = context
        self._finetune = finetune
        self._started = self._due = time.monotonic()

    def show_when_due(self) -> None:
        """Reports the curve, unless it did so only a short while ago."""
        now = time.monotonic()
        if now >= self._due and self.show():
            # Ever more seldom, so that a week's training adds only a few hundred events.
            self._due = now + max(_FIRST_WAIT_SECONDS, (now - self._started) / 30)

    def show(self) -> bool:
        """Reports the curve now. Returns whether there was one to report."""
        # Training matters more than its picture.
        with suppress(DBAPIError, OSError):
            metadata = loss_metadata(self._finetune)
            if "loss curve" in metadata:
                observe_now(self._context, dg.AssetObservation(FINETUNED, metadata=metadata))
                return True
        return False
