"""The real f5-tts model. It takes many seconds and a gigabyte to import, so that happens on demand."""

import sys
import warnings
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.f5 import probe
from sinhala_assets.f5.architecture import MEL_SPEC, Architecture
from sinhala_assets.files import log
from sinhala_assets.overlap import without_gc
from sinhala_assets.store.folder import Store
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.source import Stored, WeightSource, map_file


def require_torchaudio() -> None:
    try:
        import_module("torchaudio")
    except (ImportError, OSError, RuntimeError) as error:
        raise CircumstanceError(
            "torchaudio",
            f"cannot be imported ({printable(str(error), 200)}), and f5-tts needs it. "
            "PyPI's torchaudio loads only beside a CUDA build of torch",
            "Install PyPI's torch, which also runs with no GPU (pip install --force-reinstall torch), or "
            "the CPU builds of both torch and torchaudio from pytorch.org",
        ) from None


def f5_module(name: str) -> Any:
    if loaded := sys.modules.get(f"f5_tts.{name}"):
        return loaded
    if "f5_tts.model" not in sys.modules:
        log.info("Loading f5-tts")
    try:
        # pydub warns that FFmpeg is absent, and nothing here uses it.
        with without_gc(), warnings.catch_warnings(action="ignore"):
            require_torchaudio()
            return import_module(f"f5_tts.{name}")
    except (ImportError, OSError, RuntimeError) as error:
        cause = f"cannot be imported ({printable(str(error), 200)})"
        raise CircumstanceError("f5-tts", cause, "Reinstall sinhala-assets in a new environment") from None


def build_model(architecture: Architecture, tokens: int, vocab_map: dict[str, int] | None = None) -> Any:
    f5 = f5_module("model")
    if architecture.dit.attn_backend == "flash_attn" and not find_spec("flash_attn"):
        cause = "is not installed, and the architecture's attn_backend asks for it"
        raise CircumstanceError("flash-attn", cause, "Install it, or set attn_backend to torch")
    transformer = f5.DiT(**architecture.flags, text_num_embeds=tokens, mel_dim=MEL_SPEC["n_mel_channels"])
    return f5.CFM(transformer=transformer, mel_spec_kwargs=MEL_SPEC, vocab_char_map=vocab_map)


@dataclass(frozen=True)
class EmaLayout:
    tensors: Layout
    embeddings: list[str]


def f5_versions() -> dict[str, str]:
    return {package: version(package) for package in ("f5-tts", "ema-pytorch", "x-transformers")}


def real_ema(store: Store, architecture: Architecture, tokens: int) -> EmaLayout:
    """`describe_ema`, remembered in the data folder, since importing f5-tts is slow."""

    def describe() -> EmaLayout:
        if "f5_tts.model" not in sys.modules and (layout := probe.ask("ema", architecture.flags, tokens)):
            return TypeAdapter(EmaLayout).validate_python(layout)
        return describe_ema(architecture, tokens)

    return store.remembered([f5_versions(), architecture.flags, tokens], EmaLayout, describe)


def load_ahead(store: Store) -> None:
    """A first run will need f5-tts's layout, so its import can pass while the weights are copied."""
    if "f5_tts.model" not in sys.modules and not store.latest().builds:
        probe.start()


def open_written(path: Path) -> WeightSource:
    """`open_weights`. If the second process has torch loaded, it finds a .pt's tensors for this one."""
    if path.suffix == ".pt" and probe.is_running() and (places := probe.ask("pt", str(path))):
        buffer = map_file(path)
        tensors = {name: Stored(dtype, tuple(shape), buffer, *span) for name, dtype, shape, *span in places}
        return WeightSource([path], "pt", tensors)
    return open_weights(path)


def answer(question: str, *arguments: Any) -> object:
    """What the second process says to `probe.ask`."""
    if question == "ema":
        return vars(describe_ema(Architecture("custom", arguments[0]), arguments[1]))
    from sinhala_assets.weights.torch_file import locate

    return [(n, t.dtype, t.shape, t.start, t.nbytes) for n, t in (locate(Path(*arguments)) or {}).items()]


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
