"""The trainer as a program. It listens for a stop before it imports f5-tts, which is slow."""

import json
import os
import signal
import sys
import threading
from datetime import timedelta
from pathlib import Path

from sinhala_assets.errors import UserError, explained
from sinhala_assets.records import read_record
from sinhala_assets.train.launcher import FAILURE, MEETING_PLACE, STOPPED_EARLY, TrainerArguments


def _join_the_others(meeting: str) -> None:
    import torch

    rank = int(os.environ["RANK"])
    count = int(os.environ["WORLD_SIZE"])
    if has_gpu := torch.cuda.is_available():
        torch.cuda.set_device(rank)
    # The others wait while the first saves, which may be to a slow disk.
    backend = "nccl" if has_gpu else "gloo"
    torch.distributed.init_process_group(backend, meeting, timedelta(hours=2), count, rank)


def main(job: Path) -> None:
    """Trains on the arguments in `job`, and stops on a signal or when its input closes."""
    stop = threading.Event()
    loaded = threading.Event()

    def ask_to_stop(*_: object) -> None:
        stop.set()
        if not loaded.is_set():
            os._exit(STOPPED_EARLY)

    def watch_input() -> None:
        os.read(0, 1)
        ask_to_stop()

    signal.signal(signal.SIGTERM, ask_to_stop)
    signal.signal(signal.SIGINT, ask_to_stop)
    threading.Thread(target=watch_input, daemon=True).start()
    from sinhala_assets.train import trainer

    if meeting := os.environ.get(MEETING_PLACE):
        _join_the_others(meeting)
    loaded.set()
    try:
        trainer.main(read_record(job, TrainerArguments), stop)
    except (UserError, OSError) as caught:
        sys.exit(FAILURE + json.dumps(explained(caught).args))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
