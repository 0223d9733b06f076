"""What a fine-tune will take: frames an update, epochs and disk."""

import math
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.errors import CircumstanceError, UserError, as_time, printable
from sinhala_assets.files import log
from sinhala_assets.model.architecture import MEL_SPEC
from sinhala_assets.settings import Settings
from sinhala_assets.train.checkpoints import TRAINER_STATE

_MEL_FRAMES_A_SECOND: float = MEL_SPEC["target_sample_rate"] / MEL_SPEC["hop_length"]
# That of the one published fine-tune of IndicF5. A small dataset gets less, so that an epoch has this many.
_FRAMES_AN_UPDATE = 19_200
_FEWEST_UPDATES_AN_EPOCH = 20
_USUAL_BATCH_FRAMES = 3200
# The trainer's state has the weights, their EMA and Adam's two moments.
_STATE_IN_WEIGHTS = 4
# Writing 7 GB twice takes about ten minutes on a slow drive.
_MOST_SECONDS_TO_SAVE = 15 * 60
_SHARE_TO_SAVE = 0.25


@dataclass(frozen=True)
class Budget:
    processes: int
    batch_frames: int
    accumulate: int
    tune: bool
    may_split: bool


def seconds_in(time_limit: str) -> float:
    """Reads a time such as 3h, 1h30m or 90s. An empty one is no limit."""
    if not time_limit:
        return math.inf
    if not re.fullmatch(r"(\d{1,6}(\.\d+)?[hms] ?)+", time_limit, re.I):
        remedy = "Give one such as 3h, 1h30m or 90m"
        raise UserError("`time_limit`", f"is {printable(time_limit, 30)}", remedy)
    parts = re.findall(r"([\d.]+)([hms])", time_limit.lower())
    return sum(float(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in parts)


def deadline_of(time_limit: str, started: float) -> float | None:
    """Returns the time after which no update may end, which leaves the rest of the limit for saving."""
    seconds = seconds_in(time_limit)
    return started + seconds - min(_MOST_SECONDS_TO_SAVE, _SHARE_TO_SAVE * seconds) if time_limit else None


def plan_training(
    settings: Settings, durations: list[float], done: int, weight_bytes: int, work: Path, gpus: int = 0
) -> Budget:
    """Chooses the frames of an update, and refuses a run that the disk cannot hold."""
    if settings.precision == "fp16" and not gpus:
        raise CircumstanceError("fp16", "needs a GPU, and torch finds none", "Set `precision` to auto")
    processes = settings.processes or max(1, gpus)
    epoch = sum(durations) * _MEL_FRAMES_A_SECOND
    wanted = min(_FRAMES_AN_UPDATE, epoch / _FEWEST_UPDATES_AN_EPOCH)
    # A GPU starts from a whole update in one batch, and the trainer splits that until it fits.
    may_split = bool(gpus) and not (settings.batch_frames or settings.accumulate)
    batch = settings.batch_frames or (round(wanted / processes) if may_split else _USUAL_BATCH_FRAMES)
    batch = max(batch, math.ceil(max(durations) * _MEL_FRAMES_A_SECOND) + 1)
    accumulate = settings.accumulate or max(1, round(wanted / batch / processes))
    frames = min(batch, epoch) * accumulate * processes
    disk = _disk_needed(settings, settings.updates - done, weight_bytes, work)
    parts = (
        f"{as_time(sum(durations) / 3600)} in {len(durations)} clips",
        f"updates {done + 1} to {settings.updates}",
        f"up to {frames:,.0f} frames an update, in {processes} process{'es' if processes > 1 else ''}",
        f"about {settings.updates * frames / epoch:.1f} epochs in all",
        f"{disk / 1e9:.2g} GB of disk needed",
    )
    log.info("Plan: %s", "; ".join(parts))
    free = shutil.disk_usage(work).free
    if free < disk:
        cause = f"has {free / 1e9:.2g} GB free, and the checkpoints need {disk / 1e9:.2g} GB more"
        raise CircumstanceError(work, cause, "Free some disk space, or lower `keep_saves`")
    return Budget(processes, batch, accumulate, bool(gpus), may_split)


def _disk_needed(settings: Settings, updates: int, weight_bytes: int, work: Path) -> int:
    """Estimates the peak: two states, the last checkpoints, the best one and the one being written."""
    checkpoints = math.ceil(updates / settings.save_every)
    there = len(list(work.glob("saves/*.safetensors")))
    weights = max(1, min(checkpoints, settings.keep_saves + 2 - there))
    states = 1 if checkpoints == 1 or (work / TRAINER_STATE).exists() else 2
    return (weights + 1 + states * _STATE_IN_WEIGHTS) * weight_bytes
