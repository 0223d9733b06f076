"""The raw.arrow and duration.json that f5-tts trains from."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.files import sync, write_json

CLIPS, CLIP_LIST = "clips", "clips.csv"


class Example(NamedTuple):
    clip: Path
    text: str
    duration: float


def write_split(folder: Path, examples: Iterable[Example]) -> None:
    tokenise = f5_module("model.utils").convert_char_to_pinyin
    from datasets.arrow_writer import ArrowWriter

    folder.mkdir(parents=True, exist_ok=True)
    durations = []
    with ArrowWriter(path=str(folder / "raw.arrow")) as writer:
        for clip, text, duration in examples:
            # f5-tts transforms text when it prepares a dataset and when it infers, but not when it trains.
            writer.write({"audio_path": str(clip), "text": tokenise([text])[0], "duration": duration})
            durations.append(duration)
        writer.finalize()
    sync(folder / "raw.arrow")
    write_json(folder / "duration.json", {"duration": durations})


def clip_in(folder: Path, recorded: str) -> Path:
    """f5-tts needs absolute paths, which are wrong once the data folder has been moved."""
    own = folder / CLIPS / Path(recorded).name
    return own if own.exists() else Path(recorded)


def read_split(folder: Path) -> list[Example]:
    """Without f5-tts."""
    import pyarrow

    with pyarrow.ipc.open_stream(str(folder / "raw.arrow")) as reader:
        rows = (row for batch in reader for row in batch.to_pylist())
        return [
            Example(clip_in(folder, row["audio_path"]), "".join(row["text"]), row["duration"]) for row in rows
        ]


def read_clip_list(folder: Path) -> list[dict[str, str]]:
    """Where each prepared clip came from. The first release prepared none."""
    if not (folder / CLIP_LIST).exists():
        return []
    with (folder / CLIP_LIST).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
