"""f5-tts's Trainer, made to stop at an exact update, save atomically and record its losses.

Run as a program on a file of arguments, alone or under `accelerate launch`. Importing this imports f5-tts.
"""

import json
import os
import random
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from f5_tts.model import Trainer
from f5_tts.model import trainer as f5_trainer
from f5_tts.model.dataset import DynamicBatchSampler, collate_fn
from f5_tts.model.utils import get_tokenizer
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import SequentialSampler
from tqdm import tqdm

from sinhala_assets.f5.architecture import load_architecture
from sinhala_assets.f5.bridge import build_model
from sinhala_assets.f5.clips import ClipDataset
from sinhala_assets.f5.launcher import LAST, LOSSES, TrainerArguments, read_losses
from sinhala_assets.files import sync, write_text

_MOST_CLIPS_A_BATCH = 64


class _Finished(Exception):
    pass


def held_out_loss(model: Any, batches: Iterable[dict[str, Any]], seed: int = 0) -> float:
    """f5-tts's own loss, with the text and audio never dropped and the same noise at every call."""
    before = model.audio_drop_prob, model.cond_drop_prob, model.training, random.getstate()
    model.audio_drop_prob = model.cond_drop_prob = 0.0
    model.eval()
    total = clips = 0.0
    with torch.no_grad(), torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(seed)
        for batch in batches:
            mel, lengths = (
                batch["mel"].permute(0, 2, 1).to(model.device),
                batch["mel_lengths"].to(model.device),
            )
            total += len(mel) * model(mel, text=batch["text"], lens=lengths)[0].item()
            clips += len(mel)
    model.audio_drop_prob, model.cond_drop_prob = before[:2]
    model.train(before[2])
    random.setstate(before[3])
    return total / clips


def batches_of(clips: Any, frames: int) -> list[list[int]]:
    return list(DynamicBatchSampler(SequentialSampler(clips), frames, _MOST_CLIPS_A_BATCH))


class FineTuner(Trainer):  # type: ignore[misc]
    """The loop is f5-tts's. It calls `load_checkpoint` once, and `save_checkpoint` after every update."""

    def __init__(self, model: Any, args: TrainerArguments, validation: list[dict[str, Any]]) -> None:
        super().__init__(
            model,
            epochs=args.updates,  # an upper bound: an epoch has at least one update
            learning_rate=args.learning_rate,
            num_warmup_updates=args.warmup,
            checkpoint_path=args.folder,
            last_per_updates=1,
            save_per_updates=sys.maxsize,
            batch_size_type="frame",
            batch_size_per_gpu=args.batch_frames,
            max_samples=_MOST_CLIPS_A_BATCH,
            logger=None,
            # At the usual 10, a short run's EMA would miss its last updates.
            ema_kwargs={"update_every": 1 if args.updates <= 1000 else 10},
        )
        self._args, self._validation, self._folder = args, validation, Path(args.folder)
        self._loss = torch.zeros(())
        self._shown_at = 0.0
        self.model.register_forward_hook(lambda _, __, out: setattr(self, "_loss", out[0].detach()))

    def fit(self, clips: Any) -> None:
        if len(batches_of(clips, self._args.batch_frames)) < self.accelerator.num_processes:
            raise SystemExit("There are fewer batches than processes: set processes = 1, or add clips")
        with suppress(_Finished):
            self.train(
                clips,
                num_workers=max(1, min(8, (os.cpu_count() or 1) // 2)),
                resumable_with_seed=self._args.seed,
            )
        self.accelerator.end_training()

    def load_checkpoint(self) -> int:
        # The Trainer's schedule spans whole epochs. Ours has the same shape, over the exact updates.
        self.scheduler: LambdaLR | None = None
        start, args = int(super().load_checkpoint()), self._args
        for group in self.optimizer.param_groups:
            group["initial_lr"] = args.learning_rate
        self.scheduler = LambdaLR(self.optimizer.optimizer, lambda step: args.rate_factor(start + step))
        count = self.accelerator.num_processes
        seed = args.seed + start * count + self.accelerator.process_index
        torch.manual_seed(seed)
        random.seed(seed)
        if self.is_main:
            # Updates after the last save are about to be done again.
            kept = [entry for entry in read_losses(self._folder) if start and entry["update"] <= start]
            write_text(self._folder / LOSSES, "".join(json.dumps(entry) + "\n" for entry in kept))
            where = self.accelerator.device.type + (f", {count} processes" if count > 1 else "")
            print(f"> {'Resuming' if start else 'Starting'} at update {start} on {where}")
            if not start:
                self._record({"update": 0}, validate=True)
        if start >= args.updates:
            raise _Finished
        return start

    def save_checkpoint(self, update: int, last: bool = False) -> None:
        if not self._loss.isfinite():
            raise SystemExit(f"The loss is not finite at update {update}: lower learning_rate")
        done = update >= self._args.updates
        if self.is_main:
            due = done or update % max(1, min(self._args.save_every, self._args.updates // 10)) == 0
            self._record({"update": update, "loss": self._loss.item()}, validate=due)
        if done or update % self._args.save_every == 0:
            # The Trainer writes in place, so a kill would cost the only checkpoint.
            self.checkpoint_path = str(self._folder / "saving")
            super().save_checkpoint(update, last=True)
            self.checkpoint_path = str(self._folder)
            if self.is_main:
                sync(self._folder / "saving" / LAST)
                (self._folder / "saving" / LAST).replace(self._folder / LAST)
        if done:
            raise _Finished

    def _record(self, entry: dict[str, float], validate: bool) -> None:
        if validate and self._validation:
            entry["validation"] = held_out_loss(self.ema_model.ema_model, self._validation)
        with (self._folder / LOSSES).open("a") as file:
            file.write(json.dumps(entry) + "\n")
        if validate or time.monotonic() > self._shown_at + 5:
            self._shown_at = time.monotonic()
            figures = "".join(f", {key} {value:.4f}" for key, value in entry.items() if key != "update")
            print(f"> Update {entry['update']} of {self._args.updates}{figures}", flush=True)


def main(args: TrainerArguments) -> None:
    # The Trainer's bar counts epochs that will never run, and has no switch.
    f5_trainer.tqdm = lambda steps, **_: tqdm(steps, disable=True)
    vocab_map, tokens = get_tokenizer(args.vocab, "custom")
    validation = []
    if (folder := Path(args.dataset, "validation")).exists():
        clips = ClipDataset(folder)
        validation = [collate_fn([clips[i] for i in batch]) for batch in batches_of(clips, args.batch_frames)]
    model = build_model(load_architecture(args.architecture), tokens, vocab_map)
    FineTuner(model, args, validation).fit(ClipDataset(Path(args.dataset)))


if __name__ == "__main__":
    main(TrainerArguments(**json.loads(Path(sys.argv[1]).read_bytes())))
