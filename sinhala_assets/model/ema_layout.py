"""The tensor layout of f5-tts's own model, which the checks use as their reference."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from sinhala_assets.model import worker
from sinhala_assets.model.architecture import Architecture
from sinhala_assets.model.f5 import build_model, f5_module, f5_versions
from sinhala_assets.store import Store
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.source import Stored, WeightSource, map_file


@dataclass(frozen=True)
class EmaLayout:
    tensors: Layout
    embeddings: list[str]


def ema_layout(store: Store, architecture: Architecture, tokens: int) -> EmaLayout:
    """`describe_ema`, remembered in the data folder, since importing f5-tts is slow."""

    def describe() -> EmaLayout:
        if "f5_tts.model" not in sys.modules and (layout := worker.ask("ema", architecture.flags, tokens)):
            return TypeAdapter(EmaLayout).validate_python(layout)
        return describe_ema(architecture, tokens)

    return store.remembered([f5_versions(), architecture.flags, tokens], EmaLayout, describe)


def describe_ema(architecture: Architecture, tokens: int) -> EmaLayout:
    """The tensors of f5-tts's own EMA(CFM(DiT)), built on the meta device, and which are embeddings."""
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


def preload_f5_tts(store: Store) -> None:
    """Starts the worker on a first run, so that f5-tts is imported while the weights are copied."""
    if "f5_tts.model" not in sys.modules and not store.latest().builds:
        worker.start()


def q4nx_layout(ema: EmaLayout) -> Layout:
    """The layout of that model as q4nx. It restates the tile rule, to stay independent of the packer."""
    layout = dict(ema.tensors)
    for name, (dtype, shape) in layout.items():
        if len(shape) == 2 and shape[0] % 32 == shape[1] % 32 == 0 and name not in ema.embeddings:
            layout[name] = "I8", (shape[0] // 32 * math.ceil(shape[1] / 256), 5120)
        elif dtype == "F32":
            layout[name] = "BF16", shape
    return layout


def open_written(path: Path) -> WeightSource:
    """Opens weights. A running worker has torch loaded already, so it reads the index of a .pt."""
    if path.suffix == ".pt" and worker.is_running() and (places := worker.ask("pt", str(path))):
        buffer = map_file(path)
        tensors = {name: Stored(dtype, tuple(shape), buffer, *span) for name, dtype, shape, *span in places}
        return WeightSource([path], "pt", tensors)
    return open_weights(path)


def answer(question: str, *arguments: Any) -> object:
    """Answers `worker.ask`, in the worker."""
    if question == "ema":
        return vars(describe_ema(Architecture("custom", arguments[0]), arguments[1]))
    from sinhala_assets.weights.torch_file import locate

    return [(n, t.dtype, t.shape, t.start, t.nbytes) for n, t in (locate(Path(*arguments)) or {}).items()]
