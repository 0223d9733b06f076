"""Finds, on the user's own weights and clips, the fastest way to train that agrees with float32 and fits.

Importing this imports f5-tts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import torch

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.model.device import is_out_of_memory
from sinhala_assets.model.precision import faster_than_float32, tensor_floats, time_of
from sinhala_assets.train.batches import Batch, ClipDataset, batches_of, epochs_of, load_batch, longest_of
from sinhala_assets.train.launcher import LESS_MEMORY, TrainerArguments
from sinhala_assets.train.loss import FlowLoss, Method

# Against float32 on the same batches. From batch to batch, gradients differ by about their whole size.
_CHECKED_BATCHES = 2
_MOST_LOSS_ERROR = 0.005
_MOST_GRADIENT_ERROR = 0.1
# Small gradients vanish in fp16, unless the loss is multiplied by this first.
FIRST_SCALE = 4096.0
# GradScaler waits 2,000 updates, which is much of a fine-tune. An overflow costs only one update done twice.
_GROWTH_INTERVAL = 200
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)
# Memory that is kept free in a trial, for fragmentation, as a share of the weights.
_SPARE_MEMORY = 0.5
# Compiling takes a minute or two, and saves about a quarter.
_FEWEST_SECONDS_TO_COMPILE = 600
_LEAST_GAIN = 1.05


class Setup(NamedTuple):
    method: Method
    batch_frames: int
    accumulate: int


class LossScale:
    """The factor on an fp16 loss. As in torch's GradScaler, it halves on overflow and grows again."""

    def __init__(self) -> None:
        self.value = FIRST_SCALE
        self._calm_updates = 0

    def update(self, overflowed: bool) -> None:
        """Adjusts the factor after an update."""
        self._calm_updates = 0 if overflowed else self._calm_updates + 1
        if overflowed:
            self.value = max(1, self.value / 2)
        elif self._calm_updates % _GROWTH_INTERVAL == 0:
            self.value *= 2


def backward(loss: FlowLoss, batch: Batch, method: Method, weight: float, generator: Any = None) -> Any:
    """Adds the gradient of the loss times `weight`, and returns the loss."""
    with tensor_floats(method.precision != "fp32"):
        value = loss(batch, method, generator)
        (value * weight).backward()
    return value.detach()


def candidates(device: Any, width: int) -> list[str]:
    """Dtypes to try, the best first. fp16 overflows sooner, so it is only for a GPU with no bf16."""
    dtypes = ["bf16", "fp16", "tf32"] if device.type == "cuda" else ["bf16"]
    faster = faster_than_float32(dtypes, width, device)
    return [name for name in ("bf16" if "bf16" in faster else "fp16", "tf32") if name in faster]


class Tuner:
    """`on_all` says whether something is true in every process, so that all choose alike."""

    def __init__(
        self,
        loss: FlowLoss,
        clips: ClipDataset,
        args: TrainerArguments,
        report: Callable[[str], None],
        on_all: Callable[[bool], bool],
    ) -> None:
        self._loss = loss
        self._clips = clips
        self._args = args
        self._report = report
        self._on_all = on_all
        self._device = loss.model.device
        self._exact: list[tuple[float, list[Any]]] = []

    def choose(self, updates_left: int, has_moments: bool) -> Setup:
        """Picks the dtype, the batch size, checkpointing and compiling."""
        args = self._args
        dit = self._loss.model.transformer
        precision = args.precision
        if precision == "auto":
            faster = candidates(self._device, dit.dim)
            tried = (name for name in ("bf16", "fp16", "tf32") if self._on_all(name in faster))
            precision = next((name for name in tried if self._agrees(Method(name, True), name)), "fp32")
        method = Method(precision, args.checkpoint_activations or bool(dit.checkpoint_activations))
        setup = Setup(method, args.batch_frames, args.accumulate)
        if args.tune:
            with self._memory_set_aside(has_moments):
                setup = self._fitted(setup)
                if self._compiling_pays(setup, updates_left):
                    setup = setup._replace(method=setup.method._replace(compiled=True))
        return setup

    def _load(self, batch: list[int]) -> Batch:
        return load_batch(self._clips, batch, self._loss.model.vocab_char_map).to(self._device)

    def _gradients(self, method: Method) -> Iterator[tuple[float, list[Any]]]:
        """On the smallest batches that there can be, with fixed noise and no dropout."""
        scale = FIRST_SCALE if method.precision == "fp16" else 1
        for batch in islice(epochs_of(batches_of(self._clips, 0), self._args.seed), _CHECKED_BATCHES):
            self._loss.eval().zero_grad()
            try:
                generator = torch.Generator().manual_seed(0)
                value = backward(self._loss, self._load(batch), method, scale, generator)
                yield float(value), [own.grad.cpu() / scale for own in self._loss.parameters()]
            finally:
                self._loss.train().zero_grad()

    def _agrees(self, method: Method, name: str) -> bool:
        self._exact = self._exact or list(self._gradients(Method(checkpointing=True)))
        errors = []
        for (value, gradients), (exact, wanted) in zip(self._gradients(method), self._exact, strict=True):
            difference = torch._foreach_sub(gradients, wanted)
            errors.append((abs(value / exact - 1), _norm(difference) / _norm(wanted)))
        loss, gradient = torch.tensor(errors).amax(dim=0).tolist()
        agrees = self._on_all(loss <= _MOST_LOSS_ERROR and gradient <= _MOST_GRADIENT_ERROR)
        verdict = "agrees with float32" if agrees else "is too far from float32, and is not used"
        figures = f"loss within {loss:.2%}, gradient within {gradient:.1%}"
        self._report(f"On these weights, {name} {verdict}: {figures}")
        return agrees

    @contextmanager
    def _memory_set_aside(self, has_moments: bool) -> Iterator[None]:
        """Takes the memory that training needs beside a batch: Adam's moments, and a copy for the ranks."""
        moments = 0 if has_moments else 0.5 if self._args.adam_8bit else 2
        shares = _SPARE_MEMORY + moments + torch.distributed.is_initialized()
        weights = sum(own.numel() for own in self._loss.parameters())
        taken = torch.empty(int(shares * weights), device=self._device)
        try:
            yield
        finally:
            del taken
            self._loss.zero_grad()
            torch.cuda.empty_cache()

    def _fitted(self, setup: Setup) -> Setup:
        """Smaller batches cost less than checkpointing does, so they are tried first."""
        longest = longest_of(self._clips)
        sizes = {}
        for split in _SPLITS if self._args.may_split else (1,):
            frames = max(setup.batch_frames // split, longest)
            sizes[frames] = max(1, round(setup.accumulate * setup.batch_frames / frames))
        for checkpointing in sorted({setup.method.checkpointing, True}):
            for frames, accumulate in sizes.items():
                tried = Setup(setup.method._replace(checkpointing=checkpointing), frames, accumulate)
                if self._fits(tried):
                    return tried
        raise CircumstanceError(self._args.folder, "the longest batch does not fit in memory", LESS_MEMORY)

    def _fits(self, setup: Setup) -> bool:
        """Tries the batch with the longest clip, and then the one with the most frames once it is padded."""
        batches = batches_of(self._clips, setup.batch_frames)
        largest = max(batches, key=lambda batch: len(batch) * self._clips.get_frame_len(batch[-1]))
        try:
            for batch in (batches[-1], largest):
                backward(self._loss, self._load(batch), setup.method, 1)
            fits = True
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            fits = False
        torch.cuda.empty_cache()
        return self._on_all(fits)

    def _compiling_pays(self, setup: Setup, updates_left: int) -> bool:
        batches = batches_of(self._clips, setup.batch_frames)
        compiled = setup.method._replace(compiled=True)
        batch = self._load(batches[len(batches) // 2])
        plain = time_of(lambda: backward(self._loss, batch, setup.method, 1), self._device, 2)
        if not self._on_all(plain * setup.accumulate * updates_left > _FEWEST_SECONDS_TO_COMPILE):
            return False
        self._report("Compiling the blocks, which takes a minute or two")
        try:
            gain = plain / time_of(lambda: backward(self._loss, batch, compiled, 1), self._device, 2)
        except Exception as error:  # the compiler, its C compiler and Triton each raise their own kinds
            self._report(f"The blocks are not compiled: {printable(str(error), 200)}")
            gain = 0
        return self._on_all(gain > _LEAST_GAIN) and self._agrees(compiled, "the compiled model")


def _norm(tensors: list[Any]) -> float:
    return float(torch.nn.utils.get_total_norm(tensors)) + 1e-30
