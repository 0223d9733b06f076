"""Two heads, each of which learns from half of the clips, so that every clip has one that never saw it.

A head memorises the wrong texts that it learns from. Importing this imports torch.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from operator import length_hint
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from safetensors.torch import load_file, save

from sinhala_assets.files import Progress, write_chunks
from sinhala_assets.listen.align import FRAMES_A_SECOND
from sinhala_assets.listen.head import Head, train_head
from sinhala_assets.listen.hearing import Hearing, compare_with_text
from sinhala_assets.listen.phonemes import PHONEMES
from sinhala_assets.weights.source import Floats

T = TypeVar("T")
R = TypeVar("R")
_FEWEST_STEPS = 500
_MOST_STEPS = 1400
_AHEAD = 8
# A head that met a phoneme less often than this cannot be trusted to hear it.
_FEWEST_MEETINGS = 20


@contextmanager
def _workers() -> Iterator[ThreadPoolExecutor]:
    """Two threads with half of the cores each. Small matrices gain little from more cores at once."""
    before = torch.get_num_threads()
    pool = ThreadPoolExecutor(2)
    torch.set_num_threads(max(1, min(4, before // 2)))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)


def in_parallel(label: str, work: Callable[[T], R], items: Iterable[T], count: int = 0) -> Iterator[R]:
    """Takes only a few items ahead, so they may be a stream. Then `count` is about how many there are."""
    progress = Progress(label, count or length_hint(items))
    running = deque[Future[R]]()
    with _workers() as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > _AHEAD:
                progress.advance(1)
                yield running.popleft().result()
        yield from (future.result() for future in running)


class Listener:
    def __init__(self, heads: list[Head]) -> None:
        self._heads = torch.nn.ModuleList(heads).requires_grad_(False)

    @classmethod
    def learn(cls, halves: list[list[tuple[Any, str]]], device: Any, steps: int = 0) -> Self:
        """Trains a head on each half's pairs of frames and phonemes. By default, a step for each second."""
        seconds = max(sum(len(frames) for frames, _ in half) for half in halves) // FRAMES_A_SECOND
        steps = steps or min(max(seconds, _FEWEST_STEPS), _MOST_STEPS)
        stop = threading.Event()
        progress = Progress("Learning the speech", steps * len(halves))

        def on_step() -> None:
            if stop.is_set():
                raise CancelledError
            progress.advance(1)

        def train(seed: int) -> Head:
            return train_head(halves[seed], steps, seed, device, on_step)

        with _workers() as pool:
            try:
                return cls(list(pool.map(train, range(len(halves)))))
            finally:
                # Ctrl-C reaches only this thread.
                stop.set()

    @classmethod
    def load(cls, path: Path, device: Any) -> Self:
        """Reads the heads that `write` stored."""
        state = load_file(path)
        listener = cls([Head(len(state["0.mean"])) for _ in range(2)])
        # A stored listener may lack `met`.
        listener._heads.to(device).load_state_dict(listener._heads.state_dict() | state)
        return listener

    def write(self, path: Path) -> str:
        """Stores both heads, and returns the file's sha256."""
        tensors = {name: values.cpu() for name, values in self._heads.state_dict().items()}
        return write_chunks(path, [save(tensors)])

    def scores(self, frames: Any, head: int) -> Floats:
        """Returns one head's log-probabilities, as [frame, class]."""
        chosen = self._heads[head]
        scores: Floats = chosen(frames.to(chosen.mean.device).float()).cpu().numpy()
        return scores

    def hear(self, frames: Any, text: str, head: int) -> Hearing:
        """Compares what one head hears in a clip's frames with its text."""
        met = zip(PHONEMES, self._heads[head].met.tolist(), strict=True)
        unfamiliar = [phoneme for phoneme, count in met if count < _FEWEST_MEETINGS]
        return compare_with_text(self.scores(frames, head), text, unfamiliar)
