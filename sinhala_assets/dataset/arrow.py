"""Reads and writes one split in f5-tts's format: raw.arrow and duration.json."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.files import sync, write_json
from sinhala_assets.store.trained_data import arrow_rows

CLIPS = "wavs"
Tokeniser = Callable[[list[str]], list[list[str]]]


class Example(NamedTuple):
    clip: Path
    text: str
    duration: float


def write_split(folder: Path, examples: Iterable[Example], tokenise: Tokeniser) -> None:
    """Writes the examples' paths, tokens and durations."""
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
    """Finds a split's clip. The recorded path is absolute, so it is wrong once the data folder has moved."""
    own = folder.joinpath(*Path(recorded).parts[-2:])
    return own if own.exists() else Path(recorded)


def read_split(folder: Path) -> list[Example]:
    """Reads a split's examples from its Arrow file."""
    rows = arrow_rows(folder)
    return [Example(clip_in(folder, row["audio_path"]), row["text"], row["duration"]) for row in rows]
