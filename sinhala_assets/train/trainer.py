"""f5-tts's Trainer, made to stop at an exact update or when asked, save atomically and record its losses.

Importing this imports f5-tts.
"""

import io
import os
import random
import re
import shutil
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from datetime import timedelta
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import torch
from f5_tts.model import Trainer
from f5_tts.model import trainer as f5_trainer
from f5_tts.model.utils import get_tokenizer
from safetensors.torch import load_file
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from tqdm import tqdm

from sinhala_assets.corpus.arrow import read_split
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import sync
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.f5 import build_model
from sinhala_assets.records import write_record
from sinhala_assets.train import saves
from sinhala_assets.train.clip_dataset import ClipDataset
from sinhala_assets.train.divergence import DivergenceDetector
from sinhala_assets.train.launcher import LESS_MEMORY, PROGRESS, TrainerArguments
from sinhala_assets.train.loss import Batch, batches_of, held_out_loss, load_batches
from sinhala_assets.train.saves import Divergence, Loss
from sinhala_assets.weights.torch_file import DTYPE_NAMES
from sinhala_assets.weights.writers import write_safetensors


class _Finished(Exception):
    pass


class Epochs:
    """The whole run's batches, each epoch in a new order.

    To the Trainer this is one epoch. Its own sampler repeats an order and drops each epoch's last batches.
    """

    def __init__(self, batches: list[list[int]], length: int, seed: int) -> None:
        self._batches, self._length, self._seed = batches, length, seed

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[int]]:
        orders = (random.Random(f"{self._seed} {epoch}") for epoch in count())
        epochs = (order.sample(self._batches, len(self._batches)) for order in orders)
        return islice(chain.from_iterable(epochs), self._length)


def _report_progress(line: str) -> None:
    # Whoever started us may be gone, and the save must still be made.
    with suppress(BrokenPipeError):
        print(PROGRESS + line, flush=True)


def _ignore_external_sigterm(_worker: int) -> None:
    """Keeps a data worker alive when Slurm or systemd signals every process, so that the save can end."""

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()


class FineTuner(Trainer):  # type: ignore[misc]
    """The loop is f5-tts's. It calls `load_checkpoint` once, and `save_checkpoint` after every update."""

    def __init__(
        self, model: Any, args: TrainerArguments, validation: list[Batch], stop: threading.Event
    ) -> None:
        super().__init__(
            model,
            epochs=1,
            learning_rate=args.learning_rate,
            num_warmup_updates=args.warmup,
            checkpoint_path=str(Path(args.folder, "saving")),
            last_per_updates=1,
            save_per_updates=sys.maxsize,
            batch_size_type="frame",
            grad_accumulation_steps=args.accumulate,
            logger=None,
            accelerate_kwargs={"mixed_precision": "no" if args.precision == "fp32" else args.precision},
            bnb_optimizer=args.adam_8bit,
            # The decay counts every update, so at the usual 10 the EMA would lag ten times too far.
            ema_kwargs={"update_every": 1},
        )
        self._args, self._validation, self._stop, self._folder = args, validation, stop, Path(args.folder)
        self._detector, self._shown_at = DivergenceDetector(), 0.0
        self._losses: list[Any] = []
        self._timed_from: tuple[int, float] | None = None
        self.model.register_forward_hook(lambda _, __, out: self._losses.append(out[0].detach().float()))

    def fit(self, clips: ClipDataset) -> None:
        args = self._args
        length = (args.updates + 1) * args.accumulate * self.accelerator.num_processes
        epochs = Epochs(batches_of(clips, args.batch_frames), length, args.seed)
        f5_trainer.DynamicBatchSampler = lambda *_, **__: epochs
        f5_trainer.DataLoader = partial(DataLoader, worker_init_fn=_ignore_external_sigterm)
        # The Trainer's bar has no switch.
        f5_trainer.tqdm = lambda steps, **_: tqdm(steps, disable=True)
        # With accumulation, the Trainer steps the schedule before the optimizer has stepped.
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        with suppress(_Finished):
            workers = max(1, min(8, (os.cpu_count() or 1) // 2))
            self.train(clips, num_workers=workers, resumable_with_seed=args.seed)
        self.accelerator.end_training()

    def load_checkpoint(self) -> int:
        """Loads the given weights. The Trainer's own would take any file that it finds, or none."""
        args = self._args
        start = self._load(Path(args.weights)) if args.weights else 0
        for group in self.optimizer.param_groups:
            group["initial_lr"] = args.learning_rate
        # The Trainer's schedule has the same shape, over whole epochs. It steps once for each batch.
        self.scheduler = LambdaLR(
            self.optimizer.optimizer, lambda step: args.rate_factor(start + step // args.accumulate)
        )
        processes = self.accelerator.num_processes
        seed = args.seed + start * processes + self.accelerator.process_index
        torch.manual_seed(seed)
        random.seed(seed)
        if self.is_main:
            # Updates after the last save are about to be done again.
            kept = [entry for entry in saves.read_losses(self._folder) if start and entry.update <= start]
            saves.write_losses(self._folder, kept)
            for entry in kept:
                self._detector.check(entry)
            where = self.accelerator.device.type + (f", {processes} processes" if processes > 1 else "")
            _report_progress(f"{'Resuming' if start else 'Starting'} at update {start} on {where}")
            if all(entry.validation is None for entry in kept):
                self._record(start, None, validate=True)
        if start >= args.updates:
            raise _Finished
        return start

    def _load(self, path: Path) -> int:
        state = torch.load(path, "cpu", weights_only=True) if path.suffix == ".pt" else {}
        ema = state.get("ema_model_state_dict") or load_file(path)
        weights = {
            name.removeprefix("ema_model."): w for name, w in ema.items() if name.startswith("ema_model.")
        }
        self.accelerator.unwrap_model(self.model).load_state_dict(state.get("model_state_dict", weights))
        if self.is_main:
            self.ema_model.load_state_dict(ema)
        if optimizer := state.get("optimizer_state_dict"):
            # Only torch's own AdamW has this option, and neither can use the other's moments.
            if ("fused" in optimizer["param_groups"][0]) != self._args.adam_8bit:
                self.optimizer.load_state_dict(optimizer)
            elif self.is_main:
                _report_progress("The optimizer is of another kind than before, and starts afresh")
        return int(ema["step"])

    def save_checkpoint(self, update: int, last: bool = False) -> None:
        args = self._args
        loss, stopped = self._mean(torch.stack(self._losses).mean().item(), self._stop.is_set())
        self._losses.clear()
        ending = bool(stopped) or update >= args.updates
        saving = ending or update % args.save_every == 0
        sign = None
        if self.is_main:
            sign = self._record(update, loss, validate=saving or update % max(1, args.updates // 10) == 0)
        if sign:
            write_record(self._folder / saves.DIVERGED, Divergence(update, sign))
        if any(self._mean(bool(sign))):
            raise _Finished
        if saving:
            self._save(update)
        if ending:
            raise _Finished

    def _mean(self, *values: float) -> list[float]:
        """Averages values across ranks. Every rank must call it."""
        own = torch.tensor(values, dtype=torch.float32, device=self.accelerator.device)
        return list(self.accelerator.reduce(own, "mean").tolist())

    def _save(self, update: int) -> None:
        """Saves the weights, then the whole state. The state is written aside and moved into place."""
        unfinished = Path(self.checkpoint_path, saves.TRAINER_STATE)
        try:
            if self.is_main:
                ema = self.ema_model.state_dict()
                layout = {
                    name: (DTYPE_NAMES[tensor.dtype], tuple(tensor.shape)) for name, tensor in ema.items()
                }
                path = saves.save_path(self._folder, update)
                sha256 = write_safetensors(
                    path, layout, lambda n: [ema[n].cpu().numpy().tobytes()], {"format": "pt"}
                )
                saves.add_save(self._folder, update, sha256, self._args.keep_saves, self._args.record)
            with redirect_stdout(io.StringIO()):
                super().save_checkpoint(update, last=True)
            if self.is_main:
                sync(unfinished)
                unfinished.replace(self._folder / saves.TRAINER_STATE)
                _report_progress(f"Saved at update {update}")
        except (UserError, OSError, RuntimeError) as error:
            if not self.is_main or _is_out_of_memory(error):
                raise
            free = shutil.disk_usage(self._folder).free
            unfinished.unlink(missing_ok=True)
            cause = f"could not be saved at update {update}, with {free / 1e9:.2g} GB of the disk free"
            remedy = "Free some disk space, then start it again to resume from the last intact save"
            raise CircumstanceError(self._folder / saves.TRAINER_STATE, cause, remedy) from None

    def _record(self, update: int, loss: float | None, validate: bool) -> str | None:
        """Logs an update's losses. Returns any sign of divergence."""
        is_measured = validate and bool(self._validation)
        entry = Loss(
            update, loss, held_out_loss(self.ema_model.ema_model, self._validation) if is_measured else None
        )
        with (self._folder / saves.LOSSES).open("a") as file:
            file.write(entry.as_line())
        now = time.monotonic()
        if validate or now > self._shown_at + 5:
            figures = [
                f"{name} {value:.4f}" for name, value in vars(entry).items() if isinstance(value, float)
            ]
            if self._timed_from:
                first, then = self._timed_from
                left = (now - then) / (update - first) * (self._args.updates - update)
                figures.append(f"{timedelta(seconds=round(left))} left")
            _report_progress(", ".join([f"Update {update} of {self._args.updates}", *figures]))
            self._shown_at = now
        # The first update is slow, with its workers to start.
        if loss is not None and not self._timed_from:
            self._timed_from = update, now
        return self._detector.check(entry)


def _is_out_of_memory(error: BaseException) -> bool:
    said = re.search("out of memory|can't allocate memory|ALLOC_FAILED", str(error))
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(said)


def main(args: TrainerArguments, stop: threading.Event | None = None) -> None:
    """Once `stop` is set, it saves and returns after the next update."""
    try:
        vocab_map, tokens = get_tokenizer(args.vocab, "custom")
        held_out = read_split(Path(args.held_out)) if args.held_out else []
        validation = load_batches(Path(args.held_out), args.validation_frames) if held_out else []
        model = build_model(load_architecture(args.architecture), tokens, vocab_map)
        model.transformer.checkpoint_activations = (
            args.checkpoint_activations or model.transformer.checkpoint_activations
        )
        clips = ClipDataset(Path(args.dataset), without=[example.text for example in held_out])
        FineTuner(model, args, validation, stop or threading.Event()).fit(clips)
    except (MemoryError, RuntimeError) as error:
        if _is_out_of_memory(error):
            raise CircumstanceError(args.folder, "training ran out of memory", LESS_MEMORY) from None
        raise
