"""Helpers that need no Dagster."""

import io
import json
import struct
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gguf
import ml_dtypes  # noqa: F401  (safetensors finds bfloat16 in numpy only once this is imported)
import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save_file

from sinhala_assets.model.architecture import Architecture

ROOT = Path(__file__).parent.parent
PROGRAM = [sys.executable, "-m", "sinhala_assets"]
TINY = Architecture(
    "custom",
    {
        "dim": 64, "depth": 2, "heads": 2, "dim_head": 32, "ff_mult": 2, "text_dim": 32, "conv_layers": 1,
        "text_mask_padding": False, "pe_attn_head": 1,
    },
)  # fmt: skip
IN = "ema_model._orig_mod.transformer."
OUT = "ema_model.transformer."
EMBEDDING = "text_embed.text_embed.weight"
SENTENCES = ["ශ්‍රී ලංකාව ලස්සන රටක්", "මම, හෙට ගෙදර යනවා.", "ඔබේ නම මොකක්ද?", "අද කාලගුණය හොඳයි"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def kind_of(reason):
    return str(reason or "").partition("; ")[0].partition(":")[0]


def raw_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def edit_tensors(path, change):
    tensors = {name: array.copy() for name, array in load_file(path).items()}
    change(tensors)
    save_file(tensors, path)


def flip_bit(path, offset=-100):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def save_gguf(path, tensors, kind=None):
    writer = gguf.GGUFWriter(path, "test")
    for name, array in tensors.items():
        if kind and array.ndim == 2:
            quantised = gguf.GGMLQuantizationType[kind]
            writer.add_tensor(name, gguf.quantize(array, quantised), raw_dtype=quantised)
        else:
            writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def save_shards(folder, tensors, count=3, stem="model"):
    folder.mkdir(exist_ok=True)
    shard_of = {name: f"{stem}-{i % count:05}-of-{count:05}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({name: array for name, array in tensors.items() if shard_of[name] == shard}, folder / shard)
    (folder / f"{stem}.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    return folder


def save_as(form, folder, tensors):
    """The same weights in each form that a user may bring. Returns the path to give."""
    folder.mkdir(exist_ok=True)
    if form == "shards":
        return save_shards(folder, tensors)
    if form == "diffusers":
        return save_shards(folder, tensors, stem="diffusion_pytorch_model")
    if form == "gguf":
        return save_gguf(folder / "model.gguf", tensors)
    if form == "pt":
        import torch

        torch.save(
            {"ema_model_state_dict": {n: torch.tensor(a) for n, a in tensors.items()}}, folder / "model.pt"
        )
        return folder / "model.pt"
    save_file(tensors, folder / "model.safetensors")
    return folder / "model.safetensors"


def speech_like(seconds, seed=0, noise=1e-4, rate=24000, edges=0.2):
    """A buzz in syllables, between two silences."""
    rng, time = np.random.default_rng(seed), np.arange(int(seconds * rate)) / rate
    pitch = rng.uniform(100, 200)
    harmonics = np.arange(1, min(rate / 2, 9000) // pitch)
    period = (np.sin(2 * np.pi * harmonics[:, None] * np.arange(512) / 512) / harmonics[:, None]).sum(axis=0)
    phase = pitch * (time + 0.01 * np.sin(3 * time))
    buzz = np.interp(phase % 1, np.arange(512) / 512, period, period=1)
    syllables = 0.03 + np.abs(np.sin(np.pi * rng.uniform(4, 6) * time))
    samples = np.pad(0.12 * buzz * syllables, int(edges * rate))
    return samples + noise * rng.standard_normal(len(samples))


def write_clip(path, samples, rate=24000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path


def write_tone(path, seconds=0.5, rate=24000, channels=1, level=0.3):
    wave = level * np.sin(np.arange(int(seconds * rate)) * 2000 / rate)
    return write_clip(path, np.stack([wave] * channels, axis=1), rate)


def require_public_hub():
    from sinhala_assets.errors import CircumstanceError
    from sinhala_assets.hub.client import Hub

    try:
        Hub(attempts=1).listing("openai/whisper-tiny", None)
    except CircumstanceError as error:
        pytest.skip(f"the Hugging Face Hub is not available: {error.cause}")


# Flags that take each of the branches in f5-tts's DiT. The first are IndicF5's.
VARIANTS = [
    {"text_mask_padding": False, "pe_attn_head": 1},
    {"qk_norm": "rms_norm", "long_skip_connection": True, "text_embedding_average_upsampling": True},
    {"conv_layers": 0},
]


def random_model(flags):
    """A small CFM in which no weight is zero, as many are in a new one."""
    import torch

    from sinhala_assets.model.architecture import Architecture
    from sinhala_assets.model.f5 import build_model

    sizes = {"dim": 32, "depth": 2, "heads": 2, "dim_head": 16, "text_dim": 16, "conv_layers": 1}
    model, generator = build_model(Architecture("custom", sizes | flags), 9), torch.Generator().manual_seed(0)
    for values in model.parameters():
        values.data += 0.1 * torch.randn(values.shape, generator=generator)
    return model.eval()


def decoded(data):
    """Any format's samples at 24 kHz, as FFmpeg plays them. Returns its name for the codec too."""
    import av

    with av.open(io.BytesIO(data)) as container:
        resampler = av.AudioResampler("flt", "mono", 24000)
        frames = [part for frame in [*container.decode(audio=0), None] for part in resampler.resample(frame)]
        return np.concatenate([frame.to_ndarray()[0] for frame in frames]), container.streams.audio[
            0
        ].codec.canonical_name


def likeness(samples, wanted):
    """The correlation at the best delay, since a lossy codec adds one."""
    padded = np.pad(samples, (0, 4000))[: len(wanted) + 2400]
    return np.correlate(padded, wanted).max() / np.linalg.norm(samples) / np.linalg.norm(wanted)


def new_environment(folder, *requirements):
    """Returns the Python of a new virtual environment that has these."""
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    python = folder / "bin/python"
    install = uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python
    subprocess.run([*install, *requirements], check=True)
    return python
