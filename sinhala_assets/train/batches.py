"""Loads clips, groups them into batches, and orders those. Importing this imports f5-tts."""

import io
import json
import os
import random
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import redirect_stderr
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from datasets import Dataset
from f5_tts.model.dataset import CustomDataset, DynamicBatchSampler
from f5_tts.model.utils import list_str_to_idx
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, SequentialSampler

from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.dataset.arrow import clip_in, read_split
from sinhala_assets.model.architecture import MEL_SPEC
from sinhala_assets.text.parts import sentence_key

_MOST_CLIPS_A_BATCH = 64


class ClipDataset(CustomDataset):  # type: ignore[misc]
    """f5-tts's dataset, with its one use of FFmpeg replaced. `without` are sentences to leave out."""

    def __init__(self, folder: Path, without: Iterable[str] = ()) -> None:
        # f5-tts's load_dataset looks inside the virtual environment, and its option for a path crashes.
        self._folder = folder
        rows = Dataset.from_file(str(folder / "raw.arrow"))
        durations = json.loads((folder / "duration.json").read_bytes())["duration"]
        if unheard := set(map(sentence_key, without)):
            sentences = [sentence_key(example.text) for example in read_split(folder)]
            kept = [at for at, sentence in enumerate(sentences) if sentence not in unheard]
            rows = rows.select(kept, keep_in_memory=True)
            durations = [durations[at] for at in kept]
        super().__init__(rows, durations, **MEL_SPEC)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self.data[index]
        wave = torch.from_numpy(resample(*read_clip(clip_in(self._folder, row["audio_path"]))))[None]
        return {"mel_spec": self.mel_spectrogram(wave).squeeze(0), "text": row["text"]}


class Batch(NamedTuple):
    """`mel` is [clip, frame, band], and `tokens` is padded with -1."""

    mel: Any
    lengths: Any
    tokens: Any

    def to(self, device: Any) -> "Batch":
        """Copies it to a device without waiting."""
        return Batch(*(part.to(device, non_blocking=True) for part in self))


def collate(vocab: dict[str, int], clips: list[dict[str, Any]]) -> Batch:
    """Pads clips into one batch."""
    mels = [clip["mel_spec"].T for clip in clips]
    tokens = list_str_to_idx([clip["text"] for clip in clips], vocab)
    return Batch(pad_sequence(mels, batch_first=True), torch.tensor([*map(len, mels)]), tokens)


def longest_of(clips: ClipDataset) -> int:
    """Returns the frames that a batch needs for the longest clip."""
    return int(max(map(clips.get_frame_len, range(len(clips))))) + 2


def batches_of(clips: ClipDataset, frames: int) -> list[list[int]]:
    """Groups clips of like length, the shortest first. A batch grows to fit the longest clip."""
    with redirect_stderr(io.StringIO()):  # its two progress bars
        most = max(frames, longest_of(clips))
        return list(DynamicBatchSampler(SequentialSampler(clips), most, _MOST_CLIPS_A_BATCH))


def load_batch(clips: ClipDataset, batch: list[int], vocab: dict[str, int]) -> Batch:
    """Loads the clips with these indices."""
    return collate(vocab, [clips[at] for at in batch])


def load_batches(folder: Path, frames: int, vocab: dict[str, int]) -> list[Batch]:
    """Loads a whole split, in batches of so many frames."""
    clips = ClipDataset(folder)
    return [load_batch(clips, batch, vocab) for batch in batches_of(clips, frames)]


def epochs_of(batches: list[list[int]], seed: int) -> Iterator[list[int]]:
    """Yields every batch in each epoch, in a new order, without end."""
    orders = (random.Random(f"{seed} {epoch}") for epoch in count())
    return chain.from_iterable(order.sample(batches, len(batches)) for order in orders)


def loading(
    clips: ClipDataset, order: Iterable[list[int]], vocab: dict[str, int], device: Any, processes: int
) -> Iterator[Batch]:
    """Yields the batches in that order. Worker processes load them while the model trains."""
    loader = DataLoader(
        clips,
        batch_sampler=order,
        collate_fn=partial(collate, vocab),
        num_workers=max(1, min(8, (os.cpu_count() or 1) // 2 // processes)),
        prefetch_factor=4,
        pin_memory=device.type == "cuda",
        worker_init_fn=_ignore_external_sigterm,
        # Or it would take a number from the generator that draws the noise.
        generator=torch.Generator(),
    )
    return iter(cast(Iterable[Batch], loader))


def _ignore_external_sigterm(_worker: int) -> None:
    """Keeps a data worker alive when Slurm or systemd signals every process, so that saving can end."""

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()
