"""f5-tts's dataset, with its one use of FFmpeg replaced. Importing this imports f5-tts."""

from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import torch
import torchaudio
from f5_tts.model.dataset import CustomDataset, load_dataset

from sinhala_assets.f5.architecture import MEL_SPEC
from sinhala_assets.f5.audio import SAMPLE_RATE, read_clip


class Clips(CustomDataset):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        with redirect_stdout(StringIO()):
            loaded = load_dataset(str(folder), dataset_type="CustomDatasetPath", mel_spec_kwargs=MEL_SPEC)
        super().__init__(loaded.data, loaded.durations, **MEL_SPEC)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self.data[index]
        samples, rate = read_clip(Path(row["audio_path"]))
        wave = torchaudio.functional.resample(torch.from_numpy(samples)[None], rate, SAMPLE_RATE)
        return {"mel_spec": self.mel_spectrogram(wave).squeeze(0), "text": row["text"]}
