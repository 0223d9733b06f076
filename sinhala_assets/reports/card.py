"""The model card of an exported voice."""

import re

from sinhala_assets.model.vocoder import VocoderSize
from sinhala_assets.names import STAND_IN_NOTICE
from sinhala_assets.reports.pages import render
from sinhala_assets.speech.f5.folder import VoiceManifest


def model_card(manifest: VoiceManifest, vocoder: VocoderSize) -> str:
    """Returns the text of a voice's README.md."""
    repository = re.match(r"(?:hf://)?([\w.-]+/[\w.-]+)", manifest.source, re.ASCII)
    base_model = repository[1] if repository and not manifest.stand_in else None
    return render(
        "card.md",
        voice=manifest,
        training=manifest.training,
        vocoder=vocoder,
        base_model=base_model,
        notice=STAND_IN_NOTICE,
    )
