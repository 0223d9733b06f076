"""Starts the trainer in a process of its own, or one for each GPU, and follows it."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.files import log
from sinhala_assets.model.device import Gpu
from sinhala_assets.store import FinetuneRecord

# How the trainer marks a line for the user, and a failure that it can explain.
PROGRESS = "> "
FAILURE = "! "
# The variable that tells several processes where to meet, and the status of one that stopped before it began.
MEETING_PLACE = "SINHALA_ASSETS_MEETING_PLACE"
STOPPED_EARLY = 75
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
    # Whether to fit the device's memory by trial and to try compiling, and whether batches may then be split.
    tune: bool = False
    may_split: bool = False
    # It saves and ends rather than begin an update that would end after this time.
    deadline: float | None = None
    # The fine-tune's own folder in the setting `backup`.
    backup: str = ""

    @property
    def warmup(self) -> int:
        """The number of updates over which the learning rate rises."""
        return warmup_of(self.updates)

    def rate_factor(self, done: int) -> float:
        """Returns the share of the peak learning rate: a linear rise, then a linear fall, and never zero."""
        falling = (self.updates - done) / (self.updates - self.warmup + 1)
        return max(0.0, min((done + 1) / self.warmup, falling))


def warmup_of(updates: int) -> int:
    """Returns the number of warm-up updates: a tenth of the run. f5-tts's 20,000 exceed most fine-tunes."""
    return max(1, min(updates // 10, 2000))


def train(
    job: Path, processes: int, lock: int, on_progress: Callable[[], None], gpus: Sequence[Gpu] = ()
) -> None:
    """Runs the trainer on the arguments in `job`. Each process holds `lock` and the GPUs' locks.

    The trainer saves and ends when its input closes, so it also saves if this process is killed. torchrun
    would pass on no lock, leave its workers running, and cut a checkpoint short after 30 s.
    """
    command = [sys.executable, "-P", "-m", "sinhala_assets.train.trainer_process", str(job)]
    follower = _Follower(job.with_name("trainer.log"))
    kills = _kills_for_memory()
    with TemporaryDirectory() as meeting, _pipe() as (orders, stop), _pipe() as (lines, output):
        # Each in a session of its own, where Ctrl-C does not reach the workers that load its clips.
        children = [
            subprocess.Popen(
                command,
                stdin=orders,
                stdout=output,
                stderr=output,
                start_new_session=True,
                pass_fds=[lock, *(gpu.lock for gpu in gpus)],
                env=_environment(rank, processes, gpus, meeting),
            )
            for rank in range(processes)
        ]
        output.close()
        codes: list[int] = []
        watchers = [threading.Thread(target=_watch, args=(child, children, codes)) for child in children]
        for watcher in watchers:
            watcher.start()
        try:
            follower.follow(lines, on_progress)
        except BaseException:
            try:
                stop.close()
                advice = {"in_a_terminal": " Ctrl-C again stops at once."}
                log.info("Stopping after this update, and saving.", extra=advice)
                follower.follow(lines, lambda: None)
            except BaseException:
                _kill(children)
            raise
        finally:
            for watcher in watchers:
                watcher.join()
    if not codes or codes[0] == STOPPED_EARLY:
        return
    if follower.failure:
        raise follower.failure
    if kills != _kills_for_memory():
        raise CircumstanceError(follower.path, "training was killed for want of memory", LESS_MEMORY)
    cause = "it was killed" if codes[0] < 0 else printable(follower.last).rstrip(".")
    raise CircumstanceError(follower.path, f"training stopped: {cause}", "Start it again to resume")


@contextmanager
def _pipe() -> Iterator[tuple[TextIO, TextIO]]:
    reading, writing = os.pipe()
    with open(reading, encoding="utf-8", errors="replace") as reader, open(writing, "w") as writer:
        yield reader, writer


def _environment(rank: int, processes: int, gpus: Sequence[Gpu], meeting: str) -> dict[str, str]:
    own = {"PYTHONUNBUFFERED": "1", "TQDM_DISABLE": "1", "WANDB_MODE": "disabled"}
    # Batches of many shapes would otherwise leave the GPU's memory in pieces.
    defaults = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    names = ",".join(gpu.name for gpu in gpus)
    own |= {"CUDA_VISIBLE_DEVICES": names} if gpus else {"ACCELERATE_USE_CPU": "true"}
    if processes > 1:
        own |= dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank))
        own |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(processes))
        # They meet in a file and talk over loopback. accelerate asks for an address, and does not use it.
        own |= {MEETING_PLACE: f"file://{meeting}/ranks", "MASTER_ADDR": "127.0.0.1"}
        threads = str(max(1, (os.cpu_count() or 1) // processes))
        defaults |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": threads}
    return defaults | os.environ | own


def _watch(
    child: "subprocess.Popen[bytes]", children: list["subprocess.Popen[bytes]"], codes: list[int]
) -> None:
    """Notes a process's failure, and ends the others, which would wait for it for ever."""
    if code := child.wait():
        codes.append(code)
        _kill(children)


def _kill(children: list["subprocess.Popen[bytes]"]) -> None:
    for child in children:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


class _Follower:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last = ""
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
                arguments, _ = json.JSONDecoder().raw_decode(line, len(FAILURE))
                self.failure = self.failure or CircumstanceError(*arguments)
            # The first error is the cause. Other processes fail because of it.
            elif line.strip() and not re.match(r"\S*(Error|Exception): ", self.last):
                self.last = re.sub(r"^\[rank\d+\]: ", "", line).strip()


def _kills_for_memory() -> list[str]:
    """Reads the kernel's count of out-of-memory kills, since SIGKILL does not tell who sent it."""
    with suppress(OSError):
        return re.findall(r"oom_kill \d+", Path("/proc/vmstat").read_text())
    return []
