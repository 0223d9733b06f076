"""The demo's inputs: a small stand-in, a short model-written corpus, and tones for speech."""

from pathlib import Path

import numpy as np

from sinhala_assets.demo.stand_in import SMALL, write_stand_in
from sinhala_assets.files import locked, write_chunks, write_text
from sinhala_assets.settings import FILE_NAME
from sinhala_assets.store import DEMO_LOCK

_CORPUS = Path(__file__).with_name("corpus.txt")
_SETTINGS = """\
# The demo. Its weights are a stand-in with IndicF5's layout, and its corpus is model-written.
source = "./stand-in"
architecture = "./stand-in/architecture.yaml"
corpus = ["./corpus.txt"]
updates = 10
learning_rate = 1e-3
batch_frames = 600
"""


def prepare_demo(folder: Path) -> None:
    """Writes whichever inputs are absent, so that edits made to try the sensor stay."""
    with locked(folder / DEMO_LOCK):
        if not (folder / "stand-in/model.safetensors").exists():
            write_stand_in(folder / "stand-in", SMALL)
        if not (folder / "corpus.txt").exists():
            write_chunks(folder / "corpus.txt", [_CORPUS.read_bytes()])
        if not (folder / FILE_NAME).exists():
            write_text(folder / FILE_NAME, _SETTINGS)


def prepare_demo_audio(folder: Path) -> dict[Path, str]:
    """Writes a clip for each demo sentence, with one tone a letter. Returns each clip's text."""
    from sinhala_assets.audio.io import SAMPLE_RATE, write_wav

    rows = (line.split("|") for line in _CORPUS.read_text(encoding="utf-8").splitlines())
    clips = {folder / "audio" / f"{name}.wav": text for name, text in rows}
    for path, text in clips.items():
        if not path.exists():
            pitch = np.repeat([120 + 6 * (ord(letter) % 128) for letter in text], SAMPLE_RATE // 25)
            phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
            write_wav(path, [(0.2 * np.sin(phase) + 0.1 * np.sin(2 * phase)).astype(np.float32)])
    return clips
