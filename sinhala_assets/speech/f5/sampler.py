"""Turns the parts of a text into samples, with f5-tts's model and a vocoder."""

import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sinhala_assets.audio.io import SAMPLE_RATE
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.model.architecture import MEL_SPEC, Architecture, load_architecture
from sinhala_assets.model.device import choose_device
from sinhala_assets.model.f5 import f5_module, load_model, tokenise
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.names import ARCHITECTURE, VOCAB_FILE
from sinhala_assets.options import DEFAULT_CFG, DEFAULT_STEPS, Hardware, SpeechOptions
from sinhala_assets.speech.f5.reference import GAP_SECONDS, Reference
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.source import Floats

if TYPE_CHECKING:
    from sinhala_assets.speech.f5.flow import Item

# The level to which f5-tts raises a reference.
_LEAST_RMS = 0.1
_FRAMES_AT_ONCE = {"cpu": 0, "cuda": 8000}
_MOST_PADDING = 1.25
# One for all voices, since they share the device and its switch for TF32.
_TURN = threading.Lock()
_TORCH_DEFAULTS = {
    # oneDNN keeps a plan for each shape, and every sentence has new ones.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    # A thread that spins long takes the core from the one that it waits for, if the machine is busy.
    "GOMP_SPINCOUNT": "3000",
}


class ModelFiles(NamedTuple):
    """A model's weights with their hash, and what they were trained with."""

    weights: Path
    sha256: str
    architecture: Architecture
    tokens: list[str]


def read_model_files(folder: Path, weights: Path, sha256: str) -> ModelFiles:
    """Reads the architecture and the vocab that a folder has for those weights."""
    architecture = load_architecture(str(folder / ARCHITECTURE))
    return ModelFiles(weights, sha256, architecture, read_vocab(folder / VOCAB_FILE).tokens)


class Prompt(NamedTuple):
    """A reference as the model takes it. Its samples were multiplied by `gain`."""

    reference: Reference
    mel: Any
    text: str
    gain: float


class Sampler:
    """It may be used from several threads, which take turns. `prompt` is the reference, ready for use."""

    def __init__(self, files: ModelFiles, vocoder: Vocoder, reference: Reference, hardware: Hardware) -> None:
        for name, value in _TORCH_DEFAULTS.items():
            os.environ.setdefault(name, value)
        f5_module("model")
        import torch

        from sinhala_assets.speech.f5.flow import Flow
        from sinhala_assets.speech.f5.precision_choice import fastest_flow

        if hardware.threads:
            torch.set_num_threads(hardware.threads)
        self._weights = files.weights
        self._device = choose_device(hardware.device)
        precision = hardware.precision
        if precision == "int8" and self._device.type != "cpu":
            raise UserError("`precision`", "is int8, which is for the CPU", "Give auto, or `device` cpu")
        self.model = load_model(files.weights, files.architecture, files.tokens, self._device)
        with _TURN, torch.inference_mode(), torch.random.fork_rng([]):
            self._vocoder = vocoder.load().to(self._device)
            self.prompt = self.prepare(reference)
            dit = self.model.transformer
            if precision == "auto":
                self.flow = fastest_flow(dit, files.sha256, self.prompt.mel, self.tokens_of(self.prompt.text))
            else:
                self.flow = Flow(dit, precision)

    def prepare(self, reference: Reference) -> Prompt:
        """Turns a reference into the spectrogram and text that the model continues."""
        import torch

        audio = torch.from_numpy(np.pad(reference.samples, (0, int(GAP_SECONDS * SAMPLE_RATE))))
        gain = max(1.0, _LEAST_RMS / float(audio.square().mean().sqrt()))
        text = reference.text + ("" if reference.text[-1] in ".!?" else ".")
        return Prompt(reference, self.model.mel_spec(audio[None] * gain)[0].T, f"{text} ", gain)

    def sample(
        self,
        requests: Iterable[tuple[Prompt, str]],
        options: SpeechOptions,
        cancel: threading.Event | None = None,
    ) -> Iterator[Floats]:
        """Yields each text's samples. A GPU speaks several at once, but the first alone, to start soon."""
        most_frames = _FRAMES_AT_ONCE[self._device.type]
        batch: list[tuple[Prompt, Item]] = []
        for number, (prompt, text) in enumerate(requests):
            item = self._item(prompt, text, options, number)
            lengths = [len(item.noise), *(len(other.noise) for _, other in batch)]
            padded = len(lengths) * max(lengths)
            if batch and padded > min(most_frames, _MOST_PADDING * sum(lengths)):
                yield from self._speak(batch, options, cancel)
                batch = []
            batch.append((prompt, item))
            if not number or not most_frames:
                yield from self._speak(batch, options, cancel)
                batch = []
        yield from self._speak(batch, options, cancel) if batch else ()

    def tokens_of(self, text: str) -> Any:
        """Returns a text's indices in the vocab."""
        return f5_module("model.utils").list_str_to_idx(tokenise([text]), self.model.vocab_char_map)[0]

    def _item(self, prompt: Prompt, text: str, options: SpeechOptions, number: int) -> "Item":
        import torch

        from sinhala_assets.speech.f5.flow import Item

        tokens = self.tokens_of(prompt.text + text)
        reference = prompt.reference
        seconds = reference.seconds + GAP_SECONDS + reference.seconds_for(text, options.speed)
        fewest = max(len(tokens), len(prompt.mel)) + 1
        frames = max(int(seconds * SAMPLE_RATE / MEL_SPEC["hop_length"]), fewest)
        # On the CPU and from its own generator, so that no device or other thread changes it.
        generator = torch.Generator().manual_seed((options.seed + number) % (1 << 63))
        return Item(prompt.mel, tokens, torch.randn(frames, prompt.mel.shape[1], generator=generator))

    def _speak(
        self, batch: list[tuple[Prompt, "Item"]], options: SpeechOptions, cancel: threading.Event | None
    ) -> list[Floats]:
        import torch

        from sinhala_assets.speech.f5.flow import Flow

        with _TURN, torch.inference_mode():
            items = [item for _, item in batch]
            steps = options.steps or DEFAULT_STEPS
            cfg = DEFAULT_CFG if options.cfg is None else options.cfg
            mels = self.flow.solve(items, steps, cfg, cancel)
            if self.flow.precision != "fp32" and not all(mel.isfinite().all() for mel in mels):
                log.warning("Speaking in float32 from here on, since %s overflowed.", self.flow.precision)
                self.flow = Flow(self.model.transformer, "fp32")
                mels = self.flow.solve(items, steps, cfg, cancel)
            waves = [
                (self._vocoder.decode(mel[len(prompt.mel) - 1 :].T[None])[0] / prompt.gain).cpu().numpy()
                for mel, (prompt, _) in zip(mels, batch, strict=True)
            ]
        if not all(np.isfinite(wave).all() for wave in waves):
            remedy = "Fine-tune with a lower `learning_rate`"
            raise UserError(self._weights, "gave audio that is not finite", remedy)
        return waves
