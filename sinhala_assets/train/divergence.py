"""Detects from its losses that a training has diverged."""

import math
from collections import deque
from statistics import median

from sinhala_assets.train.checkpoints import Loss

# One batch's loss varies widely with its noise, so it takes several, and a wide margin.
_RECENT = 7
_TRAINING_RISE = 4
_VALIDATION_RISE = 1.5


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
                return (
                    f"the validation loss rose from {self._lowest_validation:.4g} to {entry.validation:.4g}"
                )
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
