"""Imports f5-tts on demand, since that takes many seconds, and builds its model."""

import sys
import warnings
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.files import log
from sinhala_assets.model.architecture import MEL_SPEC, Architecture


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
        with warnings.catch_warnings(action="ignore"):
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


def f5_versions() -> dict[str, str]:
    return {package: version(package) for package in ("f5-tts", "ema-pytorch", "x-transformers")}


def tokenise(texts: list[str]) -> list[list[str]]:
    """Turns texts into the tokens that f5-tts looks up."""
    return list(f5_module("model.utils").convert_char_to_pinyin(texts))
