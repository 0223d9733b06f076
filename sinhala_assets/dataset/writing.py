"""Writes the training dataset: a prepared copy of each kept clip, in a training and a held-out split."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sinhala_assets.audio.clips import Preparation, prepare_clip
from sinhala_assets.audio.measure import WORKERS
from sinhala_assets.audit.table import AuditTable, usable
from sinhala_assets.dataset.arrow import CLIPS, Example, Tokeniser, write_split
from sinhala_assets.dataset.split import HeldOut, SpokenSentence
from sinhala_assets.files import Progress, sha256_file, write_text
from sinhala_assets.records import Contents
from sinhala_assets.sheets import write_csv
from sinhala_assets.store.trained_data import CLIP_LIST
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.verdicts import Status

LJSPEECH_LIST = "metadata.csv"
DROPPED_COLUMNS = ("file", "line", "clip", "reason")


@dataclass(frozen=True)
class DatasetManifest(Contents):
    clips: dict[str, int]
    hours: float
    histogram: dict[str, int]


def write_dataset(
    folder: Path, home: Path, rows: AuditTable, held_out: HeldOut, how: Preparation, tokenise: Tokeniser
) -> DatasetManifest:
    """Writes into `folder`. The paths in the Arrow files start at `home`, where the folder will be moved."""
    kept: list[Any] = list(usable(rows).itertuples())
    held = set(held_out.sentences)
    splits = [Path("validation" if sentence_key(row.spoken) in held else "") for row in kept]
    names = [split / CLIPS / f"{number:06}.wav" for number, split in enumerate(splits)]
    examples: dict[Path, list[Example]] = {}
    files = {}
    progress = Progress("Preparing clips", len(kept))
    pool = ThreadPoolExecutor(WORKERS)
    try:
        prepared = pool.map(lambda row, name: prepare_clip(row, folder / name, how), kept, names)
        for row, split, name, (duration, sha256) in zip(kept, splits, names, prepared, strict=True):
            examples.setdefault(split, []).append(Example(home / name, row.spoken, duration))
            files[str(name)] = sha256
            progress.advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    for split, own in examples.items():
        write_split(folder / split, own, tokenise)
        for name in (split / "raw.arrow", split / "duration.json"):
            files[str(name)] = sha256_file(folder / name)
        files[str(split / LJSPEECH_LIST)] = write_text(folder / split / LJSPEECH_LIST, _as_ljspeech(own))
    named = zip(names, kept, strict=True)
    origins = ((name, row.id, row.clip, row.speaker, row.status) for name, row in named)
    files[CLIP_LIST] = write_csv(folder / CLIP_LIST, ("prepared", "id", "clip", "speaker", "status"), origins)
    dropped = rows[rows["status"] == Status.DROPPED][list(DROPPED_COLUMNS)]
    files["dropped.csv"] = write_csv(folder / "dropped.csv", DROPPED_COLUMNS, dropped.itertuples(index=False))
    durations = [example.duration for own in examples.values() for example in own]
    seconds = Counter(min(int(duration), 29) for duration in durations)
    training = len(examples[Path()])
    return DatasetManifest(
        main="raw.arrow",
        files=files,
        clips={"training": training, "validation": len(kept) - training, "dropped": len(dropped)},
        hours=sum(durations) / 3600,
        histogram={f"{s}-{s + 1}": seconds[s] for s in range(max(seconds) + 1)},
    )


def _as_ljspeech(examples: list[Example]) -> str:
    """Its readers escape nothing, and some take a straight quote to start a quoted cell."""
    texts = [" ".join(re.sub('["|]', " ", example.text).split()) for example in examples]
    return "".join(f"{one.clip.stem}|{text}|{text}\n" for one, text in zip(examples, texts, strict=True))


def readings_of(rows: AuditTable) -> list[SpokenSentence]:
    """Returns the kept rows as the split sees them."""
    kept = usable(rows)
    return list(map(SpokenSentence, map(sentence_key, kept["spoken"]), kept["digest"], kept["speaker"]))
