"""The lists of clips that a fine-tune was trained on. It keeps them after their datasets are pruned."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sinhala_assets.files import log
from sinhala_assets.names import DATASET
from sinhala_assets.records import find_record, write_record
from sinhala_assets.sheets import read_csv
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store
from sinhala_assets.text.parts import sentence_key

CLIP_LIST = "clips.csv"
_DATA = "trainer/data"


@dataclass(frozen=True)
class DatasetClip:
    """`prepared` is its file in the dataset with the key `dataset`, and `clip` is the user's original."""

    dataset: str
    prepared: str
    id: str
    clip: str
    speaker: str
    status: str
    text: str
    duration: float
    held_out: bool


@dataclass(frozen=True)
class _ClipList:
    clips: list[DatasetClip]


def arrow_rows(split: Path) -> list[dict[str, Any]]:
    """Reads a split's raw.arrow, with each text's tokens joined."""
    import pyarrow

    with pyarrow.ipc.open_stream(str(split / "raw.arrow")) as reader:
        return [row | {"text": "".join(row["text"])} for batch in reader for row in batch.to_pylist()]


def list_clips(dataset: Build) -> list[DatasetClip]:
    """Lists a dataset's clips, of both splits."""
    origins = {row["prepared"]: row for row in read_csv(dataset.folder / CLIP_LIST)}
    by_name = {Path(name).name: row for name, row in origins.items()}
    return [
        DatasetClip(
            dataset.key, **origins.get(row["audio_path"]) or by_name[Path(row["audio_path"]).name],
            text=row["text"], duration=row["duration"], held_out=name != "raw.arrow",
        )
        for name in dataset.state.files
        if name.endswith("raw.arrow")
        for row in arrow_rows((dataset.folder / name).parent)
    ]  # fmt: skip


def record_clips(finetune: Path, key: str, clips: list[DatasetClip], held_out: Container[str] = ()) -> None:
    """Keeps a dataset's clips in a fine-tune's folder. It never trains on the `held_out` sentences."""
    marked = [replace(clip, held_out=True) if sentence_key(clip.text) in held_out else clip for clip in clips]
    write_record(finetune / _DATA / f"{key}.json", _ClipList(marked))


def recorded_clips(store: Store, finetune: Path, key: str) -> list[DatasetClip]:
    """Reads what `record_clips` kept, or else the dataset itself."""
    path = finetune / _DATA / f"{key}.json"
    if found := find_record(path, _ClipList):
        return found.clips
    if dataset := store.find_intact(DATASET, key):
        return list_clips(dataset)
    log.warning("%s is damaged or gone, so some of what it was trained on is not known.", path)
    return []
