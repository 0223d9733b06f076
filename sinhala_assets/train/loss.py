"""The loss on held-out clips. Importing this imports f5-tts."""

import io
import math
import random
from collections.abc import Iterable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import torch
from f5_tts.model.dataset import DynamicBatchSampler, collate_fn
from torch.utils.data import SequentialSampler

from sinhala_assets.train.clip_dataset import ClipDataset

MOST_CLIPS_A_BATCH = 64
Batch = dict[str, Any]


def batches_of(clips: ClipDataset, frames: int) -> list[list[int]]:
    """Groups clips of like length into batches. A batch grows to fit the longest clip."""
    longest = max(map(clips.get_frame_len, range(len(clips))))
    frames = max(frames, math.ceil(longest) + 1)
    with redirect_stderr(io.StringIO()):  # its two progress bars
        return list(DynamicBatchSampler(SequentialSampler(clips), frames, MOST_CLIPS_A_BATCH))


def load_batches(folder: Path, frames: int) -> list[Batch]:
    clips = ClipDataset(folder)
    return [collate_fn([clips[at] for at in batch]) for batch in batches_of(clips, frames)]


def with_other_texts(batches: list[Batch], spare: str) -> list[Batch]:
    """Gives each clip the text of another of like length, or `spare` if there is none."""
    texts = [text for batch in batches for text in batch["text"]]

    def other_text(at: int) -> Any:
        nearest = sorted(range(len(texts)), key=lambda other: abs(other - at - 0.4))
        return next((texts[other] for other in nearest if texts[other] != texts[at]), list(spare))

    others = map(other_text, range(len(texts)))
    return [batch | {"text": [next(others) for _ in batch["text"]]} for batch in batches]


def held_out_loss(model: Any, batches: Iterable[Batch], seed: int = 0) -> float:
    """f5-tts's own loss, with the text and audio never dropped and the same noise at every call."""
    before = model.audio_drop_prob, model.cond_drop_prob, model.training, random.getstate()
    model.audio_drop_prob = model.cond_drop_prob = 0.0
    model.eval()
    total = clips = 0.0
    with torch.no_grad(), torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(seed)
        for batch in batches:
            mel = batch["mel"].permute(0, 2, 1).to(model.device)
            loss = model(mel, text=batch["text"], lens=batch["mel_lengths"].to(model.device))[0]
            total += len(mel) * loss.item()
            clips += len(mel)
    model.audio_drop_prob, model.cond_drop_prob = before[:2]
    model.train(before[2])
    random.setstate(before[3])
    return total / clips
