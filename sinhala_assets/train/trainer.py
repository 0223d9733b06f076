"""The training loop, over f5-tts's model, ema-pytorch and accelerate. Importing this imports f5-tts."""

import math
import random
import threading
import time
from collections import deque
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import torch
from accelerate import Accelerator
from f5_tts.model.utils import get_tokenizer

from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.errors import CircumstanceError
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.device import describe_device, is_out_of_memory, prepared
from sinhala_assets.model.f5 import build_model
from sinhala_assets.train.backup import back_up
from sinhala_assets.train.batches import Batch, ClipDataset, batches_of, epochs_of, load_batches, loading
from sinhala_assets.train.checkpoints import OUT_OF_TIME
from sinhala_assets.train.journal import Journal, Loss, report_progress
from sinhala_assets.train.launcher import LESS_MEMORY, TrainerArguments
from sinhala_assets.train.loss import FlowLoss, Method, held_out_loss
from sinhala_assets.train.state import TrainerState
from sinhala_assets.train.tuning import LossScale, Setup, Tuner, backward

# With so many updates done again within so many, `auto` gives its dtype up.
_MOST_REDONE = 5
_REDONE_WITHIN = 50


class Trainer:
    def __init__(self, args: TrainerArguments) -> None:
        self._args = args
        self._accelerator = Accelerator(mixed_precision="no")
        self._vocab, tokens = get_tokenizer(args.vocab, "custom")
        model = build_model(load_architecture(args.architecture), tokens, self._vocab)
        model.to(prepared(self._accelerator.device))
        self._state = TrainerState(model, args, self._accelerator.is_main_process)
        self._loss = FlowLoss(model)
        held_out = read_split(Path(args.held_out)) if args.held_out else []
        folder = Path(args.held_out)
        self._validation = load_batches(folder, args.validation_frames, self._vocab) if held_out else []
        self._clips = ClipDataset(Path(args.dataset), without=[example.text for example in held_out])
        self._method = Method()
        self._scale = LossScale()
        self._redone = deque[int](maxlen=_MOST_REDONE)

    def train(self, stop: threading.Event) -> None:
        """Trains to the last update. Once `stop` is set, it saves and returns after the next one."""
        args = self._args
        accelerator = self._accelerator
        state = self._state
        processes = accelerator.num_processes
        rank = accelerator.process_index
        start = state.load(Path(args.weights), self._report) if args.weights else 0
        where = describe_device(accelerator.device) + (f", {processes} processes" if processes > 1 else "")
        self._report(f"{'Resuming' if start else 'Starting'} at update {start} on {where}")
        journal = Journal(Path(args.folder), start, args.updates, self._validate) if state.ema else None
        if start >= args.updates:
            return
        setup = self._set_up(start)
        each = setup.accumulate * processes
        epochs = epochs_of(batches_of(self._clips, setup.batch_frames), args.seed)
        order = islice(epochs, start * each + rank, args.updates * each, processes)
        batches = loading(self._clips, order, self._vocab, accelerator.device, processes)
        seed = args.seed + start * processes + rank
        torch.manual_seed(seed)
        random.seed(seed)
        for update in range(start + 1, args.updates + 1):
            began = time.time()
            own = [batch.to(accelerator.device) for batch in islice(batches, setup.accumulate)]
            entry = self._update(update, own)
            seconds = time.time() - began
            is_last = update == args.updates or not self._goes_on(stop, seconds)
            saving = is_last or update % args.save_every == 0
            validating = saving or update % max(1, args.updates // 10) == 0
            if not self._on_all(not (journal and journal.add(entry, validating))):
                break
            if saving and journal:
                state.save(update)
                self._report(f"Saved at update {update}")
                if args.backup:
                    back_up(Path(args.folder).parent, Path(args.backup))
                    self._report(f"Backed up to {args.backup}")
            # A checkpoint may itself have used the time up, and then there is none for another.
            if is_last or (saving and not self._goes_on(stop, seconds)):
                break
        accelerator.wait_for_everyone()

    def _goes_on(self, stop: threading.Event, seconds: float) -> bool:
        """Says whether every rank may begin another update, which takes so many seconds."""
        has_time = self._args.deadline is None or time.time() + seconds < self._args.deadline
        if not has_time:
            Path(self._args.folder, OUT_OF_TIME).touch()
        return self._on_all(has_time and not stop.is_set())

    def _set_up(self, start: int) -> Setup:
        tuner = Tuner(self._loss, self._clips, self._args, self._report, self._on_all)
        setup = tuner.choose(self._args.updates - start, has_moments=bool(self._state.optimizer.state))
        self._method = setup.method
        self._loss = self._accelerator.prepare(self._loss)
        extras = ["checkpointing"] * setup.method.checkpointing + ["compiled"] * setup.method.compiled
        sizes = f"{setup.batch_frames:,} frames a batch, {setup.accumulate} accumulated"
        self._report(", ".join([f"Training in {setup.method.precision}", sizes, *extras]))
        return setup

    def _update(self, update: int, batches: list[Batch]) -> Loss:
        args = self._args
        state = self._state
        entry = Loss(update, self._compute_gradients(batches, self._method))
        precision = self._method.precision
        if not math.isfinite(entry.loss or 0) and precision != "fp32":
            self._report(f"Update {update} was not finite in {precision}, and is done again in float32")
            # With checkpointing, since the batch was chosen to fit in fewer bits.
            entry = Loss(update, self._compute_gradients(batches, Method(checkpointing=True)), redone=True)
            self._redone.append(update)
            is_often = len(self._redone) == _MOST_REDONE and update - self._redone[0] < _REDONE_WITHIN
            if is_often and args.precision == "auto":
                self._report(f"Training goes on in float32, since {precision} fails too often")
                self._method = Method(checkpointing=True)
        self._scale.update(overflowed=bool(entry.redone))
        for group in state.optimizer.param_groups:
            group["lr"] = args.learning_rate * args.rate_factor(update - 1)
        state.optimizer.step()
        if state.ema:
            state.ema.update()
        return entry

    def _compute_gradients(self, batches: list[Batch], method: Method) -> float:
        """Leaves the clipped gradients in the model. Returns the loss, or NaN if they are not finite."""
        self._loss.zero_grad()
        scale = self._scale.value if method.precision == "fp16" else 1
        losses = []
        for batch in batches:
            with nullcontext() if batch is batches[-1] else self._accelerator.no_sync(self._loss):
                losses.append(backward(self._loss, batch, method, scale / len(batches)))
        gradients = [own.grad for own in self._loss.parameters()]
        norm = torch.nn.utils.get_total_norm(gradients) / scale
        torch._foreach_mul_(gradients, (1 / (norm + 1e-6)).clamp(max=1) / scale)
        # The one wait for the device in an update.
        return float(self._accelerator.reduce(torch.stack(losses).mean() + 0 * norm, "mean"))

    def _validate(self) -> float | None:
        ema = self._state.ema
        return held_out_loss(ema.ema_model, self._validation) if ema and self._validation else None

    def _on_all(self, is_true: bool) -> bool:
        """Says whether it is true on every rank. Every rank must call it."""
        if self._accelerator.num_processes == 1:
            return is_true
        against = torch.tensor(float(not is_true), device=self._accelerator.device)
        return not self._accelerator.reduce(against, "sum")

    def _report(self, line: str) -> None:
        if self._accelerator.is_main_process:
            report_progress(line)


def main(args: TrainerArguments, stop: threading.Event | None = None) -> None:
    """Trains, and gives running out of memory a remedy."""
    try:
        Trainer(args).train(stop or threading.Event())
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise CircumstanceError(args.folder, "training ran out of memory", LESS_MEMORY) from None
        raise
