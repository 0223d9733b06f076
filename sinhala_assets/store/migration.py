"""Brings a data folder from an earlier release up to date. No other module knows of earlier formats.

Each step looks for what it fixes, so it is safe to run on every opening and to interrupt.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sinhala_assets.files import stamp, write_json
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT, VOCAB
from sinhala_assets.records import MANIFEST, ModelManifest, find_record, write_record
from sinhala_assets.sheets import write_csv
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import FINETUNE_RECORD, Store
from sinhala_assets.store.schema import FinetuneRecord
from sinhala_assets.text.parts import sentence_of
from sinhala_assets.text.verbalize import expand


def migrate(store: Store) -> None:
    _add_findings(store)
    _add_held_out_record(store)
    for folder in store.folder(FINETUNED, "").glob("*"):
        record = find_record(folder / FINETUNE_RECORD, FinetuneRecord)
        if record and not record.source:
            _add_origin(store, folder, record)


def _add_findings(store: Store) -> None:
    """A vocab of 1d305bc has no rows.csv, and kept only the first few rows of each kind."""
    for build in store.builds(VOCAB):
        if "rows.csv" not in build.state.files and not build.rehash():
            survey = json.loads((build.folder / "corpus.json").read_bytes())
            rows = []
            for kind, tally in (survey["repairs"] | survey["findings"]).items():
                rows += [[kind, *example.values()] for example in tally["examples"]]
                if more := tally["rows"] - len(tally["examples"]):
                    rows.append([kind, "", "", "", f"and {more} more, which an earlier release did not list"])
            _add_file(build, "rows.csv", ("kind", "file", "line", "text", "note"), rows)
    for build in store.builds(DATASET):
        if "clips.csv" not in build.state.files and not build.rehash():
            paths = [row["audio_path"] for row in _arrow_rows(build.folder)]
            rows = [[path, Path(path).stem, path, "unknown", "kept"] for path in paths]
            _add_file(build, "clips.csv", ("prepared", "id", "clip", "speaker", "status"), rows)


def _add_file(build: Build, name: str, header: Sequence[str], rows: list[list[Any]]) -> None:
    build.state.files[name] = write_csv(build.folder / name, header, rows)
    build.state.stamps[name] = stamp(build.folder / name)
    build.save()


def _add_held_out_record(store: Store) -> None:
    """1d305bc did not record which sentences it held out, and they must stay held out."""
    last = store.find(DATASET, store.latest().builds.get(DATASET))
    if last and last.plan.version == "1" and not store.held_out.exists() and not last.rehash():
        texts = ("".join(row["text"]) for row in _arrow_rows(last.folder / "validation"))
        split = {key: last.plan.recipe[key] for key in ("share", "seed")}
        write_json(store.held_out, split | {"sentences": [sentence_of(expand(text)) for text in texts]})


def _add_origin(store: Store, folder: Path, record: FinetuneRecord) -> None:
    """A fine-tune of 1d305bc names no source, and was measured on its dataset's own held-out clips."""
    dataset, job = (
        store.find(DATASET, record.builds.get(DATASET)),
        find_record(folder / "trainer/job.json", dict),
    )
    if job and dataset and dataset.plan.version == "1" and not dataset.rehash():
        dataset.copy_part("validation/", folder / "trainer/held_out", {"frames": job["batch_frames"]})
    checkpoint = store.find(CHECKPOINT, record.builds.get(CHECKPOINT))
    if origin := find_record((checkpoint.folder if checkpoint else folder) / MANIFEST, ModelManifest):
        record.source, record.revision, record.stand_in = origin.source, origin.revision, origin.stand_in
    if checkpoint:
        record.builds[SNAPSHOT] = checkpoint.plan.inputs[SNAPSHOT]
    write_record(folder / FINETUNE_RECORD, record)


def _arrow_rows(folder: Path) -> list[dict[str, Any]]:
    import pyarrow

    if not (folder / "raw.arrow").exists():
        return []
    with pyarrow.ipc.open_stream(str(folder / "raw.arrow")) as reader:
        return list(reader.read_all().to_pylist())
