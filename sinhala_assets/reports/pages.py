"""HTML pages that need no other file."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile

from sinhala_assets.corpus.audio import SAMPLE_RATE
from sinhala_assets.weights.source import Floats


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(**values)


def playable(samples: Floats) -> str:
    """An address that holds the sound itself, from samples at SAMPLE_RATE."""
    soundfile.write(buffer := io.BytesIO(), np.clip(samples, -1, 1), SAMPLE_RATE, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
