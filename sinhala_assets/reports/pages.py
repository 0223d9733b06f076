"""HTML pages that need no other file."""

import base64
import io
import re
import time
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile

from sinhala_assets.audio.io import SAMPLE_RATE
from sinhala_assets.errors import as_time
from sinhala_assets.weights.source import Floats


@cache
def environment(*folders: Path) -> jinja2.Environment:
    """Loads these templates and others. HTML is escaped, and Markdown has the filter `text` for that."""
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, *folders]),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    made.filters |= {"text": _as_text, "as_time": as_time, "marked": _marked}
    made.globals["now"] = lambda: as_date(time.localtime())
    return made


def render(template: str, **values: Any) -> str:
    """Fills in one of this package's templates."""
    return environment().get_template(template).render(**values)


def as_date(moment: time.struct_time) -> str:
    """Writes a moment as the pages show it."""
    return time.strftime("%Y-%m-%d at %H:%M %Z", moment)


def _marked(text: str, words: tuple[int, int]) -> list[str]:
    """Cuts a text into what is before some words, those words, and what is after."""
    every = text.split()
    first, last = words
    return [" ".join(part) for part in (every[:first], every[first:last], every[last:])]


def _as_text(value: str) -> str:
    """A user's name for something, with no meaning in Markdown or HTML."""
    return re.sub(r"[^\w .\u0d80-\u0dff\u200d/-]|_", lambda found: f"&#{ord(found[0])};", value)


def playable(samples: Floats) -> str:
    """Encodes samples at SAMPLE_RATE as a data URL that a browser can play."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), SAMPLE_RATE, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
