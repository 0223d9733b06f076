"""Starts the trainer in a process of its own, or in several through accelerate, and follows it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.f5.bridge import require_torchaudio
from sinhala_assets.files import log, write_json

LAST = "model_last.pt"
LOSSES = "losses.jsonl"


@dataclass(frozen=True)
class TrainerArguments:
    """`folder` holds the starting checkpoint as pretrained_*, and gets what the trainer writes."""

    folder: str
    architecture: str
    vocab: str
    dataset: str
    updates: int
    learning_rate: float
    batch_frames: int
    save_every: int
    seed: int

    @property
    def warmup(self) -> int:
        """A tenth of the run. f5-tts's own 20,000 updates are longer than most fine-tunes."""
        return max(1, min(self.updates // 10, 2000))

    def rate_factor(self, done: int) -> float:
        """A linear rise, then a linear fall; no update of the run has a rate of zero."""
        return max(
            0.0, min((done + 1) / self.warmup, (self.updates - done) / (self.updates - self.warmup + 1))
        )


def read_losses(folder: Path) -> list[dict[str, float]]:
    path = folder / LOSSES
    # A kill can cut the last line short.
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def train(args: TrainerArguments, processes: int, lock: int) -> None:
    """`processes` of 0 means one for each GPU. The trainer inherits `lock`, in case it outlives us."""
    require_torchaudio()
    import torch

    folder = Path(args.folder)
    write_json(folder / "job.json", asdict(args))
    processes = processes or max(1, torch.cuda.device_count())
    command = [sys.executable, "-m", "sinhala_assets.f5.trainer", str(folder / "job.json")]
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "TQDM_DISABLE": "1", "WANDB_MODE": "disabled"}
    if processes > 1:
        # accelerate finds the processes that torch's launcher starts, on GPUs or on the CPU.
        launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command[2:2] = [*launcher, f"--nproc-per-node={processes}", "-m"]
        if not torch.cuda.is_available():
            environment["ACCELERATE_USE_CPU"] = "true"
    last = ""
    with (
        (folder / "trainer.log").open("a", buffering=1, encoding="utf-8") as record,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL,
            env=environment, pass_fds=[lock], encoding="utf-8", errors="replace",
        ) as child,
    ):  # fmt: skip
        try:
            for line in child.stdout or ():
                record.write(line)
                if line.startswith("> "):
                    log.info(line[2:].rstrip())
                last = line.strip() or last
        except BaseException:
            with suppress(ProcessLookupError):
                child.terminate()
            raise
    if child.returncode:
        killed = child.returncode == -signal.SIGKILL
        cause = "it was killed, perhaps for want of memory" if killed else printable(last).rstrip(".")
        remedy = "Start the fine-tune again to resume; if memory ran out, lower `batch_frames`"
        raise CircumstanceError(folder / "trainer.log", f"training stopped: {cause}", remedy)
