"""A stand-in for IndicF5: its tensor names and shapes, with random values. It cannot speak."""

import math
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sinhala_assets.files import Bytes, write_chunks, write_text
from sinhala_assets.model.architecture import EMBEDDING, Architecture, with_biases
from sinhala_assets.names import STAND_IN_MARKER, STAND_IN_NOTICE
from sinhala_assets.text.normalize import ZWJ
from sinhala_assets.text.vocab import Vocab
from sinhala_assets.weights.header import Layout, Shape
from sinhala_assets.weights.writers import FOR_TORCH, write_safetensors

# As many layers as IndicF5, and so the same 447 names.
SMALL = Architecture(
    "custom",
    {
        "dim": 64, "depth": 22, "heads": 2, "dim_head": 32, "ff_mult": 2, "text_dim": 32, "conv_layers": 4,
        "text_mask_padding": False, "pe_attn_head": 1,
    },
)  # fmt: skip
_BASE_TOKENS = 2545


def base_tokens() -> list[str]:
    """Makes up a vocab as long as IndicF5's, with the donor scripts, ZWJ, an empty line and no Sinhala."""
    points = [*range(0x20, 0x7F), *range(0x900, 0x980), *range(0xC00, 0xD80)]
    tokens = [*(c for c in map(chr, points) if unicodedata.ucd_3_2_0.category(c) != "Cn"), "", ZWJ]
    return tokens + [f"unused{n}" for n in range(_BASE_TOKENS - len(tokens))]


def _vocoder_shapes(dim: int) -> dict[str, Shape]:
    layers: dict[str, Shape] = {"backbone.embed": (dim, 100, 7), "head.out": (1026, dim)}
    layers |= {"backbone.norm": (dim,), "backbone.final_layer_norm": (dim,)}
    shapes: dict[str, Shape] = {
        "feature_extractor.mel_spec.mel_scale.fb": (513, 100),
        "feature_extractor.mel_spec.spectrogram.window": (1024,),
        "head.istft.window": (1024,),
    }
    for at in (f"backbone.convnext.{n}." for n in range(8)):
        layers |= {at + "dwconv": (dim, 1, 7), at + "norm": (dim,)}
        layers |= {at + "pwconv1": (3 * dim, dim), at + "pwconv2": (dim, 3 * dim)}
        shapes[at + "gamma"] = (dim,)
    return shapes | with_biases(layers)


def write_stand_in(
    folder: Path, architecture: Architecture, vocab: Vocab | None = None, seed: int = 0
) -> None:
    """Writes model.safetensors and checkpoints/vocab.txt, as the Hub repository has them."""
    parts = {
        "ema_model._orig_mod.transformer.": architecture.shapes(len(vocab.tokens) if vocab else _BASE_TOKENS),
        "vocoder._orig_mod.": _vocoder_shapes(architecture.dit.text_dim),
    }
    shapes = {at + name: shape for at, own in parts.items() for name, shape in own.items()}
    layout: Layout = {name: ("F32", shape) for name, shape in shapes.items()}

    def produce(name: str) -> Iterator[Bytes]:
        shape = layout[name][1]
        values = np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(shape, np.float32)
        if name.endswith("inv_freq"):
            values[:] = 10000.0 ** (-np.arange(shape[0]) / shape[0])
        elif name.endswith("window"):
            values[:] = np.hanning(shape[0] + 1)[:-1]
        elif name.endswith("norm.weight"):
            values[:] = 1 + values / 50
        elif not name.endswith(EMBEDDING):
            # Scaled so that activations stay finite, and the model can be trained and sampled.
            values *= 0.5 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.02
        yield values.data

    write_text(folder / STAND_IN_MARKER, STAND_IN_NOTICE + "\n")
    write_text(folder / "architecture.yaml", architecture.as_yaml())
    own_vocab = "".join(token + "\n" for token in base_tokens()).encode()
    write_chunks(folder / "checkpoints/vocab.txt", [vocab.raw if vocab else own_vocab])
    write_safetensors(folder / "model.safetensors", layout, produce, FOR_TORCH)
