"""The tensor layout of f5-tts's own model, which the checks use as their reference."""

import math
from dataclasses import dataclass

from sinhala_assets.model.architecture import Architecture
from sinhala_assets.model.f5 import build_model, f5_module, f5_versions
from sinhala_assets.store import Store
from sinhala_assets.weights.header import Layout


@dataclass(frozen=True)
class EmaLayout:
    tensors: Layout
    embeddings: list[str]


def ema_layout(store: Store, architecture: Architecture, tokens: int) -> EmaLayout:
    """Returns `describe_ema` from the cache, since importing f5-tts is slow."""
    key = [f5_versions(), architecture.flags, tokens]
    return store.cache.remembered("layouts", key, EmaLayout, lambda: describe_ema(architecture, tokens))


def describe_ema(architecture: Architecture, tokens: int) -> EmaLayout:
    """Builds f5-tts's own EMA(CFM(DiT)) on the meta device, and lists its tensors and embeddings."""
    f5_module("model")
    import torch
    from ema_pytorch import EMA

    from sinhala_assets.weights.torch_file import DTYPE_NAMES

    with torch.device("meta"):
        ema = EMA(build_model(architecture, tokens), include_online_model=False)
    return EmaLayout(
        {name: (DTYPE_NAMES[tensor.dtype], tuple(tensor.shape)) for name, tensor in ema.state_dict().items()},
        [f"{name}.weight" for name, part in ema.named_modules() if isinstance(part, torch.nn.Embedding)],
    )


def q4nx_layout(ema: EmaLayout) -> Layout:
    """Returns that model's layout as q4nx. It restates the tile rule, to be independent of the packer."""
    layout = dict(ema.tensors)
    for name, (dtype, shape) in layout.items():
        if len(shape) == 2 and shape[0] % 32 == shape[1] % 32 == 0 and name not in ema.embeddings:
            layout[name] = "I8", (shape[0] // 32 * math.ceil(shape[1] / 256), 5120)
        elif dtype == "F32":
            layout[name] = "BF16", shape
    return layout
