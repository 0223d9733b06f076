"""The model card of an exported voice."""

import re
from pathlib import Path

import jinja2

from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.vocoder import VocoderSize
from sinhala_assets.f5.voice_folder import VoiceManifest


def _as_text(value: str) -> str:
    """A user's name for something, with no meaning in Markdown or HTML."""
    return re.sub(r"[^\w .\u0d80-\u0dff\u200d/-]|_", lambda found: f"&#{ord(found[0])};", value)


def model_card(manifest: VoiceManifest, vocoder: VocoderSize) -> str:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["text"] = _as_text
    template = environment.from_string(Path(__file__).with_suffix(".md").read_text(encoding="utf-8"))
    repository = re.match(r"(?:hf://)?([\w.-]+/[\w.-]+)", manifest.source, re.ASCII)
    base_model = repository[1] if repository and not manifest.stand_in else None
    return template.render(
        voice=manifest, training=manifest.training, vocoder=vocoder, base_model=base_model, notice=NOTICE
    )
