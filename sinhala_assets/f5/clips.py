"""f5-tts's dataset, with its one use of FFmpeg replaced. Importing this imports f5-tts."""

import json
from pathlib import Path
from typing import Any

import torch
import torchaudio
from datasets import Dataset
from f5_tts.model.dataset import CustomDataset

from sinhala_assets.f5.architecture import MEL_SPEC
from sinhala_assets.f5.audio import SAMPLE_RATE, read_clip


class ClipDataset(CustomDataset):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        # f5-tts's load_dataset looks inside the virtual environment, and its option for a path crashes.
        rows = Dataset.from_file(str(folder / "raw.arrow"))
        super().__init__(rows, json.loads((folder / "duration.json").read_bytes())["duration"], **MEL_SPEC)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self.data[index]
        samples, rate = read_clip(Path(row["audio_path"]))
        wave = torchaudio.functional.resample(torch.from_numpy(samples)[None], rate, SAMPLE_RATE)
        return {"mel_spec": self.mel_spectrogram(wave).squeeze(0), "text": row["text"]}
