"""Imports f5-tts on demand, since that takes many seconds, and builds its model."""

import sys
import warnings
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.files import log
from sinhala_assets.model.architecture import MEL_SPEC, Architecture


def require_torchaudio() -> None:
    """Raises an error with a remedy if torchaudio does not load."""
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
    """Imports a module of f5-tts, such as "model.utils"."""
    if loaded := sys.modules.get(f"f5_tts.{name}"):
        return loaded
    if "f5_tts.model" not in sys.modules:
        log.info("Loading f5-tts")
    try:
        # pydub warns that FFmpeg is absent, and nothing here uses it.
        with warnings.catch_warnings(action="ignore"):
            require_torchaudio()
            return import_module(f"f5_tts.{name}")
    except (ImportError, OSError, RuntimeError) as error:
        cause = f"cannot be imported ({printable(str(error), 200)})"
        raise CircumstanceError("f5-tts", cause, "Reinstall sinhala-assets in a new environment") from None


def build_model(architecture: Architecture, tokens: int, vocab_map: dict[str, int] | None = None) -> Any:
    """Builds f5-tts's CFM with fresh weights, for a vocab of so many tokens."""
    f5 = f5_module("model")
    if architecture.dit.attn_backend == "flash_attn" and not find_spec("flash_attn"):
        cause = "is not installed, and the architecture's attn_backend asks for it"
        raise CircumstanceError("flash-attn", cause, "Install it, or set attn_backend to torch")
    transformer = f5.DiT(**architecture.flags, text_num_embeds=tokens, mel_dim=MEL_SPEC["n_mel_channels"])
    return f5.CFM(transformer=transformer, mel_spec_kwargs=MEL_SPEC, vocab_char_map=vocab_map)


def load_model(weights: Path, architecture: Architecture, tokens: list[str], device: Any) -> Any:
    """Loads EMA weights in float32. f5-tts's loader rounds them on a GPU, and sets matplotlib's backend."""
    modules = f5_module("model.modules")
    import torch
    from safetensors.torch import load_file

    # With no storage, so that no time and no random number is spent on weights that are replaced.
    with torch.device("meta"):
        model = build_model(architecture, len(tokens), {token: at for at, token in enumerate(tokens)})
    stored = load_file(weights, str(device))
    state = {name: stored[f"ema_model.{name}"].float() for name in model.state_dict()}
    model.load_state_dict(state, assign=True)
    text = model.transformer.text_embed
    model.mel_spec = modules.MelSpec(**MEL_SPEC)
    if text.extra_modeling:
        width = text.text_embed.embedding_dim
        text.freqs_cis = modules.precompute_freqs_cis(width, text.precompute_max_pos).to(device)
    return model.eval().requires_grad_(False)


def f5_versions() -> dict[str, str]:
    """Returns the versions of the libraries that decide the model's layout."""
    return {package: version(package) for package in ("f5-tts", "ema-pytorch", "x-transformers")}


def tokenise(texts: list[str]) -> list[list[str]]:
    """Turns texts into the tokens that f5-tts looks up."""
    return list(f5_module("model.utils").convert_char_to_pinyin(texts))
