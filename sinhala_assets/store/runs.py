"""The runs that work in a data folder: what their steps share, and whether their processes live."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from sinhala_assets.files import is_locked, locked
from sinhala_assets.records import find_record, write_record
from sinhala_assets.store.schema import RunState

Liveness = Literal["alive", "killed", "idle"]


class Runs:
    def __init__(self, state: Path) -> None:
        self._folder = state / "runs"
        self._lock = state / "marks.lock"

    def read(self, run_id: str) -> RunState:
        """Returns a run's state, which is empty at first."""
        return find_record(self._folder / f"{run_id}.json", RunState) or RunState()

    @contextmanager
    def editing(self, run_id: str) -> Iterator[RunState]:
        """Yields a run's state under a lock, and then stores it."""
        with locked(self._lock):
            state = self.read(run_id)
            yield state
            write_record(self._folder / f"{run_id}.json", state)

    @contextmanager
    def alive(self, run_id: str) -> Iterator[None]:
        """Marks this process as working for a run. A kill or a crash leaves the mark behind, unlocked."""
        mark = self._folder / f"{run_id}.{uuid.uuid4().hex[:8]}.alive"
        with ExitStack() as stack:
            # So that nobody sees the mark between its creation and its lock.
            with locked(self._lock):
                stack.enter_context(locked(mark))
            yield
            mark.unlink(missing_ok=True)

    def liveness(self) -> dict[str, Liveness]:
        """Says whether each run with files here lives. An idle one is over, or between two processes."""
        states: dict[str, Liveness] = {path.stem: "idle" for path in self._folder.glob("*.json")}
        with locked(self._lock):
            for mark in self._folder.glob("*.alive"):
                run_id = mark.name.split(".")[0]
                if is_locked(mark):
                    states[run_id] = "alive"
                elif mark.exists() and states.get(run_id) != "alive":
                    states[run_id] = "killed"
        return states

    def forget(self, run_id: str) -> None:
        """Deletes a run's state and marks, which lets its builds be pruned."""
        for path in self._folder.glob(f"*{run_id}.*"):
            path.unlink(missing_ok=True)
