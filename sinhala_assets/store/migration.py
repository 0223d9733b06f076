"""Brings a data folder from an earlier release up to date. No other module knows of earlier formats.

Each step looks for what it fixes, so it is safe to run on every opening and to interrupt.
"""

import json
import math
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sinhala_assets.cache import KEY_LENGTH
from sinhala_assets.files import is_locked, stamp, write_json
from sinhala_assets.names import AUDIT, CHECKPOINT, DATASET, FINETUNED, SNAPSHOT, VOCAB
from sinhala_assets.records import MANIFEST, ModelManifest, find_record, write_record
from sinhala_assets.sheets import read_csv, write_csv
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import FINETUNE_RECORD, Store
from sinhala_assets.store.schema import Doubt, FinetuneManifest, FinetuneRecord, Verdict
from sinhala_assets.store.trained_data import arrow_rows, list_clips, record_clips, recorded_clips
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.text.verbalize import spoken_form
from sinhala_assets.verdicts import Reason

_OLD_CACHES = {
    "hashes": "hashes",
    "encoders": "encoders",
    "decoded": "audio",
    "embedded": "audio",
    "corpus/cuts": "cuts",
}


def migrate(store: Store) -> None:
    """Adds to a data folder what the release that wrote it did not."""
    _move_caches(store)
    _add_findings(store)
    _add_doubts(store)
    _add_clip_lists(store)
    _add_held_out_record(store)
    for folder in store.folder(FINETUNED, "").glob("*"):
        record = find_record(folder / FINETUNE_RECORD, FinetuneRecord)
        if record and not record.source:
            _add_origin(store, folder, record)
        if record and not record.used:
            _add_data_and_settings(store, folder, record)
    _add_last_trained(store)


def _move_caches(store: Store) -> None:
    """Until 795dba7, each cache had its own place. What needs a download or much time is kept."""
    for old, kind in _OLD_CACHES.items():
        for path in (store.state / old).glob("*"):
            target = {
                ".json": store.cache.root / kind / f"{path.stem[:KEY_LENGTH]}.json",
                ".heads": store.cache.path("cuts", path.stem, ".heads"),
                ".scores": store.cache.path("scores", path.stem),
            }.get(path.suffix, store.cache.root / kind / path.name)
            # Another process may be moving it too.
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)
    for old in (*_OLD_CACHES, "memos", "playing", "corpus/heard"):
        shutil.rmtree(store.state / old, ignore_errors=True)
    for old in ("utterances.parquet", "measurements.parquet", "parsed.json"):
        (store.state / "corpus" / old).unlink(missing_ok=True)


def upgraded_table(table: Any) -> Any:
    """Returns an audit's DataFrame with the columns that its release did not write. Its file stays."""
    if "findings" in table:
        return table
    defaults = {"heard": "", "misfit": math.nan, "decision": "", "corrected_from": None, "doubted": (0, 0)}
    absent = {name: [default] * len(table) for name, default in defaults.items() if name not in table}
    names = {reason.label: reason.name for reason in reversed(Reason)}
    phrases = [re.split("[:;] ", words) for words in table["reason"]]
    findings = [[names[phrase] for phrase in own if phrase in names] for own in phrases]
    audio = table["audio"].str.replace(r"/\.state/(decoded|embedded)/", "/.state/cache/audio/", regex=True)
    return table.assign(**absent, findings=findings, audio=audio)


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


def _add_clip_lists(store: Store) -> None:
    """A dataset of 1d305bc has no clips.csv. It trained on the user's own files."""
    for build in store.builds(DATASET):
        if "clips.csv" not in build.state.files and not build.rehash():
            splits = [path.parent for path in build.folder.rglob("raw.arrow")]
            paths = [row["audio_path"] for split in splits for row in arrow_rows(split)]
            rows = [[path, Path(path).stem, path, "unknown", "kept"] for path in paths]
            _add_file(build, "clips.csv", ("prepared", "id", "clip", "speaker", "status"), rows)


def _add_doubts(store: Store) -> None:
    """74ae409 marked a verdict that holds nothing back by a key in its data. 795dba7 did not let it pass."""
    for build in store.builds(AUDIT):
        for name, verdict in build.state.verdicts.items():
            if "not_checked" in verdict.data:
                doubt = Doubt.CANNOT_TELL if verdict.message.startswith("cannot tell") else Doubt.OVERRULED
                build.state.verdicts[name] = Verdict(False, verdict.message, doubt=doubt)
                build.save()
        blocking = build.state.verdicts.get("text_matches_audio")
        if blocking and blocking.doubt and not build.is_usable:
            build.state.passed = True
            build.save()


def _add_file(build: Build, name: str, header: Sequence[str], rows: list[list[Any]]) -> None:
    build.state.files[name] = write_csv(build.folder / name, header, rows)
    build.state.stamps[name] = stamp(build.folder / name)
    build.save()


def _add_held_out_record(store: Store) -> None:
    """1d305bc did not record which sentences it held out, and they must stay held out."""
    last = store.find(DATASET, store.latest().get(DATASET))
    if last and last.plan.version == "1" and not store.held_out.exists() and not last.rehash():
        texts = [clip.text for clip in list_clips(last) if clip.held_out]
        split = {key: last.plan.recipe[key] for key in ("share", "seed")}
        write_json(store.held_out, split | {"sentences": [sentence_key(spoken_form(text)) for text in texts]})


def _add_origin(store: Store, folder: Path, record: FinetuneRecord) -> None:
    """A fine-tune of 1d305bc names no source, and was measured on its dataset's own held-out clips."""
    dataset = store.find_intact(DATASET, record.builds.get(DATASET))
    job = find_record(folder / "trainer/job.json", dict)
    if job and dataset and dataset.plan.version == "1":
        dataset.copy_part("validation/", folder / "trainer/held_out", {"frames": job["batch_frames"]})
    checkpoint = store.find(CHECKPOINT, record.builds.get(CHECKPOINT))
    if origin := find_record((checkpoint.folder if checkpoint else folder) / MANIFEST, ModelManifest):
        record.source = origin.source
        record.revision = origin.revision
        record.stand_in = origin.stand_in
    if checkpoint:
        record.builds[SNAPSHOT] = checkpoint.plan.inputs[SNAPSHOT]
    write_record(folder / FINETUNE_RECORD, record)


def _add_data_and_settings(store: Store, folder: Path, record: FinetuneRecord) -> None:
    """Until 74ae409, a fine-tune recorded only its last dataset, and its settings were the data folder's."""
    if is_locked(folder / ".lock"):
        return  # the earlier release is training it now
    job = find_record(folder / "trainer/job.json", dict) or {}
    names = ("updates", "learning_rate", "batch_frames", "save_every", "seed", "precision", "keep_saves")
    kept = (*names, "checkpoint_activations", "adam_8bit")
    record.settings = {name: job[name] for name in kept if name in job}
    finished = store.find_intact(FINETUNED, folder.name)
    if finished and finished.plan.recipe["updates"] == job.get("updates"):
        # The trainer's own batch size may have been raised to fit a clip.
        record.settings |= finished.plan.recipe
    record.data = _record_dataset(store, folder, record.builds.get(DATASET))
    if record.data:
        dropped = read_csv(store.folder(DATASET, record.data[0]) / "dropped.csv")
        speakers = {clip.speaker for clip in recorded_clips(store, folder, record.data[0])}
        were_chosen = any(row["reason"] == "another speaker" for row in dropped)
        record.settings["speaker"] = sorted(speakers) if were_chosen else []
    record.data_is_assumed = True
    record.used = next(filter(Path.exists, (folder / "trainer/job.json", folder))).stat().st_mtime
    # Training may have gone on with other data since it last finished.
    earlier = record
    reached = 0
    if finished:
        data = _record_dataset(store, folder, finished.plan.inputs[DATASET]) or record.data
        manifest = replace(finished.manifest(FinetuneManifest), data=data)
        Build.seal(folder, finished.plan, manifest)
        earlier = replace(record, builds=record.builds | dict(zip([DATASET], data, strict=False)), data=data)
        record.data = [*dict.fromkeys([*data, *record.data])]
        reached = manifest.updates
    for path in folder.glob("trainer/saves/*.json"):
        if saved := find_record(path, dict):
            write_json(path, saved | asdict(earlier if saved.get("update", 0) <= reached else record))
    write_record(folder / FINETUNE_RECORD, record)


def _add_last_trained(store: Store) -> None:
    """Until 795dba7, only the fine-tune that was used last had the last training's settings."""
    paths = [] if store.last_trained.exists() else store.root.glob(f"finetunes/*/{FINETUNE_RECORD}")
    found = (find_record(path, FinetuneRecord) for path in paths)
    if records := [record for record in found if record and record.used]:
        write_json(store.last_trained, max(records, key=lambda record: record.used).settings)


def _record_dataset(store: Store, folder: Path, key: str | None) -> list[str]:
    dataset = store.find_intact(DATASET, key)
    if not dataset:
        return []
    own = folder / "trainer/held_out"
    unheard = {sentence_key(row["text"]) for row in arrow_rows(own)} if (own / "raw.arrow").exists() else ()
    record_clips(folder, dataset.key, list_clips(dataset), unheard)
    return [dataset.key]
