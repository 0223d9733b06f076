"""Starts the trainer in a process of its own, or in several through torch's launcher, and follows it."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.files import log
from sinhala_assets.store import FinetuneRecord

# How the trainer marks a line for the user, and a failure that it can explain.
PROGRESS, FAILURE = "> ", "! "
LESS_MEMORY = (
    "Lower `batch_frames`, or set `checkpoint_activations` or `adam_8bit`, then start it again to resume. "
    "A batch is never smaller than the longest clip"
)


@dataclass(frozen=True)
class TrainerArguments:
    """The trainer's arguments. It writes into `folder`, and `weights` may also be a whole saved state."""

    folder: str
    architecture: str
    vocab: str
    dataset: str
    updates: int
    learning_rate: float
    batch_frames: int
    save_every: int
    seed: int
    weights: str = ""
    held_out: str = ""
    validation_frames: int = 3200
    accumulate: int = 1
    precision: str = "fp32"
    checkpoint_activations: bool = False
    adam_8bit: bool = False
    keep_saves: int = 3
    record: FinetuneRecord = field(default_factory=FinetuneRecord)

    @property
    def warmup(self) -> int:
        return warmup_of(self.updates)

    def rate_factor(self, done: int) -> float:
        """A linear rise, then a linear fall; no update of the run has a rate of zero."""
        return max(
            0.0, min((done + 1) / self.warmup, (self.updates - done) / (self.updates - self.warmup + 1))
        )


def warmup_of(updates: int) -> int:
    """The number of warm-up updates: a tenth of the run. f5-tts's 20,000 exceed most fine-tunes."""
    return max(1, min(updates // 10, 2000))


def train(job: Path, processes: int, lock: int, on_progress: Callable[[], None]) -> None:
    """Runs the trainer on the arguments in `job`, holding `lock`.

    The trainer saves and ends when its input closes, so it also saves if this process is killed.
    """
    import torch

    command = [sys.executable, "-P", "-m", "sinhala_assets.train.trainer_process", str(job)]
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "TQDM_DISABLE": "1", "WANDB_MODE": "disabled"}
    if processes > 1:
        # accelerate finds the processes that torch's launcher starts, on GPUs or on the CPU.
        launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command[3:3] = [*launcher, f"--nproc-per-node={processes}", "-m"]
        if not torch.cuda.is_available():
            environment["ACCELERATE_USE_CPU"] = "true"
    follower, kills = _Follower(job.with_name("trainer.log")), _kills_for_memory()
    # In a session of its own, where Ctrl-C does not reach the workers that load its clips.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment,
        pass_fds=[lock], encoding="utf-8", errors="replace", start_new_session=True,
    ) as child:  # fmt: skip
        assert child.stdin and child.stdout
        try:
            follower.follow(child.stdout, on_progress)
        except BaseException:
            child.stdin.close()
            log.info("Stopping after this update, and saving. Ctrl-C again stops at once.")
            try:
                follower.follow(child.stdout, lambda: None)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
            raise
    if child.returncode and follower.failure:
        raise follower.failure
    if child.returncode and kills != _kills_for_memory():
        raise CircumstanceError(follower.path, "training was killed for want of memory", LESS_MEMORY)
    if child.returncode:
        cause = "it was killed" if child.returncode < 0 else printable(follower.last).rstrip(".")
        raise CircumstanceError(follower.path, f"training stopped: {cause}", "Start it again to resume")


class _Follower:
    def __init__(self, path: Path) -> None:
        self.path, self.last = path, ""
        self.failure: CircumstanceError | None = None

    def follow(self, lines: Iterable[str], on_progress: Callable[[], None]) -> None:
        for line in lines:
            # A full disk is the trainer's to report.
            with suppress(OSError), self.path.open("a", encoding="utf-8") as record:
                record.write(line)
            if line.startswith(PROGRESS):
                log.info(line.removeprefix(PROGRESS).rstrip())
                on_progress()
            elif line.startswith(FAILURE):
                self.failure = self.failure or CircumstanceError(
                    *json.JSONDecoder().raw_decode(line, len(FAILURE))[0]
                )
            # The launcher of several processes ends with a page of its own, below the cause.
            elif line.strip() and not re.match(r"\S*(Error|Exception): ", self.last):
                self.last = re.sub(r"^\[rank\d+\]: ", "", line).strip()


def _kills_for_memory() -> list[str]:
    """Reads the kernel's count of out-of-memory kills, since SIGKILL does not tell who sent it."""
    with suppress(OSError):
        return re.findall(r"oom_kill \d+", Path("/proc/vmstat").read_text())
    return []
