"""Turns speech into frames of features: the states of Whisper's encoder, or else a log-mel spectrogram."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from sinhala_assets.listen.align import RATE
from sinhala_assets.model.device import choose_device
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.source import Floats

_WINDOW = 400
_HOP = 160
_HEAD_SIZE = 64


def _mel_filters(bands: int) -> Any:
    """Slaney's filters, as Whisper has them: linear below 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE)
    corners = [edges[n : n + 3] for n in range(bands)]
    filters = [np.interp(hertz, own, [0, 2 / (own[2] - own[0]), 0]) for own in corners]
    return torch.tensor(np.array(filters), dtype=torch.float32)


class Features:
    """`encoder` is a file with the tensors of Whisper's encoder, or None for the spectrogram alone."""

    def __init__(self, encoder: Path | None) -> None:
        self.device = choose_device()
        self._weights = {}
        if encoder:
            stored = open_weights(encoder)
            for name in stored.names():
                self._weights[name] = torch.tensor(stored.load_float32(name), device=self.device)
        bands = self._weights["conv1.weight"].shape[1] if encoder else 80
        self._filters = _mel_filters(bands).to(self.device)
        self._window = torch.hann_window(_WINDOW, device=self.device)

    def __call__(self, samples: Floats) -> Any:
        """For up to 30 s at RATE. Returns an even number of frames as [frame, feature], on the CPU."""
        mel = self._log_mel(torch.tensor(samples, device=self.device))
        mel = mel[:, : mel.shape[1] // 4 * 4]
        if self._weights:
            return self._encode(mel).half().cpu()
        frames = (mel.T - mel.mean(dim=1)).reshape(mel.shape[1] // 2, -1)
        return frames.half().cpu()

    def _log_mel(self, samples: Any) -> Any:
        spectrum = torch.stft(samples, _WINDOW, _HOP, window=self._window, return_complex=True)[:, :-1]
        mel = (self._filters @ spectrum.abs().square()).clamp(min=1e-10).log10()
        return (mel.clamp(min=mel.max() - 8) + 4) / 4

    def _encode(self, mel: Any) -> Any:
        """Runs on the clip's true length. transformers pads to 30 s, which would take most of the time."""

        def layer(name: str) -> tuple[Any, Any]:
            return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")

        states = functional.gelu(functional.conv1d(mel, *layer("conv1"), padding=1))
        states = functional.gelu(functional.conv1d(states, *layer("conv2"), stride=2, padding=1)).T
        positions = self._weights["embed_positions.weight"]
        states = states[: len(positions)] + positions[: len(states)]
        width = states.shape[1:]
        for block in (f"layers.{n}." for n in range(sum("fc1.weight" in name for name in self._weights))):
            normed = functional.layer_norm(states, width, *layer(block + "self_attn_layer_norm"))
            parts = (functional.linear(normed, *layer(f"{block}self_attn.{part}_proj")) for part in "qkv")
            heads = (part.view(1, len(states), -1, _HEAD_SIZE).transpose(1, 2) for part in parts)
            attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(states.shape)
            states = states + functional.linear(attended, *layer(block + "self_attn.out_proj"))
            normed = functional.layer_norm(states, width, *layer(block + "final_layer_norm"))
            hidden = functional.gelu(functional.linear(normed, *layer(block + "fc1")))
            states = states + functional.linear(hidden, *layer(block + "fc2"))
        return states
