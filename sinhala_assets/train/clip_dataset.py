"""f5-tts's dataset, with its one use of FFmpeg replaced. Importing this imports f5-tts."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from f5_tts.model.dataset import CustomDataset

from sinhala_assets.audio import read_clip, resample
from sinhala_assets.dataset.arrow import clip_in, read_split
from sinhala_assets.model.architecture import MEL_SPEC
from sinhala_assets.text.parts import sentence_of


class ClipDataset(CustomDataset):  # type: ignore[misc]
    def __init__(self, folder: Path, without: Iterable[str] = ()) -> None:
        """`without` are sentences to leave out."""
        # f5-tts's load_dataset looks inside the virtual environment, and its option for a path crashes.
        self._folder = folder
        rows = Dataset.from_file(str(folder / "raw.arrow"))
        durations = json.loads((folder / "duration.json").read_bytes())["duration"]
        if unheard := set(map(sentence_of, without)):
            kept = [
                at
                for at, example in enumerate(read_split(folder))
                if sentence_of(example.text) not in unheard
            ]
            rows = rows.select(kept, keep_in_memory=True)
            durations = [durations[at] for at in kept]
        super().__init__(rows, durations, **MEL_SPEC)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self.data[index]
        wave = torch.from_numpy(resample(*read_clip(clip_in(self._folder, row["audio_path"]))))[None]
        return {"mel_spec": self.mel_spectrogram(wave).squeeze(0), "text": row["text"]}
