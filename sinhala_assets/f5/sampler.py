"""One part of speech at a time from f5-tts's own loader and sampler, and the joins between parts."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sinhala_assets.corpus.audio import SAMPLE_RATE
from sinhala_assets.errors import UserError
from sinhala_assets.f5.architecture import Architecture
from sinhala_assets.f5.bridge import build_model, f5_module
from sinhala_assets.f5.reference import Reference
from sinhala_assets.f5.vocoder import Vocoder
from sinhala_assets.text.parts import letters
from sinhala_assets.weights.source import Floats

# f5-tts samples at most about 22 s at a time, the reference included.
_WINDOW_SECONDS = 22
# Silence after the reference, and the time that any utterance takes to start and to end.
_GAP_SECONDS, _EDGE_SECONDS = 0.1, 0.3
_CROSS_FADE, _FADE = int(0.15 * SAMPLE_RATE), int(0.02 * SAMPLE_RATE)


@dataclass(frozen=True)
class Manner:
    """f5-tts's speed, cfg_strength and nfe_step."""

    speed: float = 1.0
    cfg: float = 2.0
    steps: int = 32
    seed: int = 0

    def __post_init__(self) -> None:
        for name, low, high in (("speed", 0.3, 3), ("cfg", 0, 20), ("steps", 1, 10_000)):
            if not low <= getattr(self, name) <= high:
                raise UserError(
                    f"`{name}`", f"is {getattr(self, name)}", f"Give a number from {low} to {high}"
                )


def seconds_for(text: str, reference: Reference, speed: float) -> float:
    """f5-tts's own estimate counts bytes, and slows a text of under ten bytes to 0.3 of the speed."""
    return (letters(text) / reference.pace + _EDGE_SECONDS) / speed


def most_letters(reference: Reference, speed: float) -> int:
    left = _WINDOW_SECONDS - reference.seconds - _GAP_SECONDS
    return max(8, int((left * speed - _EDGE_SECONDS) * reference.pace))


class Sampler:
    def __init__(
        self, weights: Path, architecture: Architecture, tokens: list[str], vocoder: Vocoder
    ) -> None:
        self._infer, self._weights = f5_module("infer.utils_infer"), weights
        import torch

        with torch.random.fork_rng([]):
            model = build_model(architecture, len(tokens), {token: at for at, token in enumerate(tokens)})
            self._vocoder = vocoder.load().to(self._infer.device)
        # f5-tts's load_model rounds the weights to float16 on a GPU, in which IndicF5 gives noise.
        self.model = self._infer.load_checkpoint(model, str(weights), self._infer.device, dtype=torch.float32)

    def sample(self, reference: Reference, text: str, manner: Manner, number: int) -> Floats:
        import torch

        audio = np.pad(reference.samples, (0, int(_GAP_SECONDS * SAMPLE_RATE)))
        # f5-tts joins the two texts, and adds a space only after ASCII.
        said = reference.text + ("" if reference.text[-1] in ".!?" else ".")
        with torch.random.fork_rng([0] if self.model.device.type == "cuda" else []):
            torch.manual_seed((manner.seed + number) % (1 << 63))
            # Streaming keeps the work in this thread, where Ctrl-C stops it.
            ((wave, _),) = self._infer.infer_batch_process(
                (torch.from_numpy(audio)[None], SAMPLE_RATE), said, [text], self.model, self._vocoder,
                progress=None, nfe_step=manner.steps, cfg_strength=manner.cfg, device=self._infer.device,
                fix_duration=len(audio) / SAMPLE_RATE + seconds_for(text, reference, manner.speed),
                streaming=True, chunk_size=sys.maxsize,
            )  # fmt: skip
        if not np.isfinite(wave).all():
            remedy = "Fine-tune with a lower `learning_rate`"
            raise UserError(self._weights, "gave audio that is not finite", remedy)
        return np.asarray(wave, np.float32)


def join(parts: Iterable[tuple[Floats, float]]) -> Iterator[Floats]:
    """Each part comes with the pause before it, and is cross-faded in where there is none."""
    tail = np.zeros(0, np.float32)
    for wave, pause in parts:
        overlap = min(len(tail), len(wave) // 2, _FADE if pause else _CROSS_FADE)
        rising = np.linspace(0, 1, overlap, dtype=np.float32)
        ending, opening = tail[len(tail) - overlap :] * rising[::-1], wave[:overlap] * rising
        yield tail[: len(tail) - overlap]
        if pause:
            yield np.concatenate([ending, np.zeros(int(pause * SAMPLE_RATE), np.float32), opening])
        else:
            yield ending + opening
        held = max(overlap, len(wave) - _CROSS_FADE)
        yield wave[overlap:held]
        tail = wave[held:]
    yield tail
