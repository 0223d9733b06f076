"""A small CTC network that turns frames of features into phonemes, and its training."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from statistics import median
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sinhala_assets.listen.phonemes import PHONEMES

_WIDTH = 160
_DILATIONS = (1, 2, 1)
_CLASSES = len(PHONEMES) + 1
_FRAMES_A_STEP = 1500
_FLAT_START_STEPS = 60
_FLAT_START_FRAMES = 10
_FLAT_START_WEIGHT = 4
_ADAM_RATE = 4e-3
_MUON_RATE = 0.02
_MUON_DECAY = 0.2
_DROPPED_FEATURES = 0.35
_DROPPED_STATES = 0.25
# A clip whose loss for each phoneme is above both limits probably has a wrong text, and is not learnt from.
_WRONG_LOSS = 1.5
_WRONG_RATIO = 2.5


class Head(nn.Module):  # type: ignore[misc]
    """It works on pairs of frames, which halves its cost. Class 0 is CTC's blank, and n + 1 is phoneme n."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        # How often it met each phoneme while it learnt.
        self.register_buffer("met", torch.full((len(PHONEMES),), torch.inf))
        self.first = nn.Linear(2 * features, _WIDTH)
        self.blocks = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in _DILATIONS)
        self.last = nn.Linear(_WIDTH, 2 * _CLASSES)

    def forward(self, frames: Any, drop: Callable[[Any, float], Any] = lambda values, _: values) -> Any:
        """Maps an even number of frames as [frame, feature] to log-probabilities as [frame, class]."""
        pairs = ((frames - self.mean) / self.spread).reshape(len(frames) // 2, -1)
        states = self.first(drop(pairs, _DROPPED_FEATURES))
        for block, reach in zip(self.blocks, _DILATIONS, strict=True):
            # A convolution of width 3, as one matrix product, which is quicker on a CPU.
            padded = functional.pad(functional.layer_norm(states, (_WIDTH,)), (0, 0, reach, reach))
            around = torch.cat([padded[: -2 * reach], padded[reach:-reach], padded[2 * reach :]], dim=1)
            states = states + drop(functional.relu(block(around)), _DROPPED_STATES)
        return self.last(functional.layer_norm(states, (_WIDTH,))).view(-1, _CLASSES).log_softmax(dim=1)


def train_head(
    clips: list[tuple[Any, str]], steps: int, seed: int, device: Any, on_step: Callable[[], None]
) -> Head:
    """Learns from pairs of frames and phonemes. Its own generator makes it repeatable in any thread."""
    generator = torch.Generator().manual_seed(seed)
    head = _new_head([frames for frames, _ in clips], generator)
    taught = "".join(phonemes for _, phonemes in clips)
    head.met[:] = torch.tensor([taught.count(phoneme) for phoneme in PHONEMES])
    head.to(device)
    noise = torch.rand(4 * _FRAMES_A_STEP * max(_WIDTH, len(head.mean)), generator=generator).to(device)

    def drop(values: Any, share: float) -> Any:
        # Drawing new noise for each step would take as long as the step.
        start = int(torch.randint(len(noise) - values.numel(), (), generator=generator))
        return values * (noise[start : start + values.numel()].view_as(values) > share) / (1 - share)

    momenta = {layer.weight: torch.zeros_like(layer.weight) for layer in (head.first, *head.blocks)}
    adam = torch.optim.AdamW([values for values in head.parameters() if values not in momenta], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, _ADAM_RATE, total_steps=steps, pct_start=0.15)
    recent: deque[float] = deque(maxlen=60)
    for step, batch in enumerate(islice(_batches(clips, generator), steps)):
        lengths = [len(frames) for frames, _ in batch]
        sizes = [len(phonemes) for _, phonemes in batch]
        # The clips are joined end to end, so nothing is spent on padding. CTC is repeatable only on the CPU.
        scores = head(torch.cat([frames for frames, _ in batch]).to(device).float(), drop).cpu()
        targets = torch.tensor([PHONEMES.index(phoneme) + 1 for _, phonemes in batch for phoneme in phonemes])
        padded = nn.utils.rnn.pad_sequence(scores.split(lengths))
        totals = functional.ctc_loss(padded, targets, lengths, sizes, reduction="none", zero_infinity=True)
        losses = totals / torch.tensor(sizes)
        recent.extend(losses.tolist())
        head.zero_grad()
        loss = (losses * (losses < max(_WRONG_LOSS, _WRONG_RATIO * median(recent)))).mean()
        if step < _FLAT_START_STEPS:
            loss = loss + _flat_start_loss(scores, lengths, targets.split(sizes))
        loss.backward()
        nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        for weight, momentum in momenta.items():
            rate = _MUON_RATE * schedule.get_last_lr()[0] / _ADAM_RATE
            _muon_step(weight.data, weight.grad, momentum, rate)
        adam.step()
        schedule.step()
        on_step()
    return head


def _flat_start_loss(scores: Any, lengths: list[int], targets: list[Any]) -> Any:
    """Teaches each clip's phonemes as evenly spaced. With CTC alone, a head may never find where they are."""
    wanted = []
    for length, classes in zip(lengths, targets, strict=True):
        distances = torch.linspace(0, length, len(classes) + 2)[1:-1] - torch.arange(length)[:, None]
        nearness = (-(distances / _FLAT_START_FRAMES).square() / 2).softmax(dim=1)
        wanted.append(nearness @ functional.one_hot(classes - 1, len(PHONEMES)).float())
    return _FLAT_START_WEIGHT * functional.cross_entropy(scores[:, 1:], torch.cat(wanted))


def _batches(clips: list[tuple[Any, str]], generator: Any) -> Iterator[list[tuple[Any, str]]]:
    """Each time at another pace and from another first frame, so that a few clips teach as much as many."""
    batch = []
    while True:
        for at in torch.randperm(len(clips), generator=generator).tolist():
            frames, phonemes = clips[at]
            phase, pace = torch.rand(2, generator=generator).tolist()
            picked = torch.arange(2 * phase, len(frames) - 1, 0.85 + 0.3 * pace).long()
            batch.append((frames[picked[: len(picked) // 2 * 2]], phonemes))
            if sum(len(frames) for frames, _ in batch) >= _FRAMES_A_STEP:
                yield batch
                batch = []


def _muon_step(weight: Any, gradient: Any, momentum: Any, rate: float) -> None:
    """Muon learns in far fewer steps than Adam. torch's own works in bfloat16, which most CPUs emulate."""
    update = gradient.lerp(momentum.lerp_(gradient, 0.1), 0.9)
    update = update / (update.norm() + 1e-7)
    for _ in range(4):
        square = update @ update.T
        update = 3.4445 * update + (2.0315 * square @ square - 4.775 * square) @ update
    weight.mul_(1 - rate * _MUON_DECAY).sub_(update, alpha=rate)


def _new_head(clips: list[Any], generator: Any) -> Head:
    sample = torch.cat([frames[::8] for frames in clips]).float()
    head = Head(sample.shape[1])
    head.mean[:] = sample.mean(dim=0)
    head.spread[:] = sample.std(dim=0) + 1e-3
    for values in head.parameters():
        limit = values.shape[1] ** -0.5 if values.ndim == 2 else 0
        nn.init.uniform_(values, -limit, limit, generator)
    return head
