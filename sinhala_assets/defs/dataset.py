"""training_dataset: the audit's kept clips, prepared as f5-tts trains from them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg

from sinhala_assets.corpus.audit import usable
from sinhala_assets.corpus.judge import sentence_of
from sinhala_assets.corpus.measure import WORKERS
from sinhala_assets.corpus.prepare import Preparation, prepare
from sinhala_assets.corpus.split import HeldOut, hold_out
from sinhala_assets.corpus.utterance import read_table
from sinhala_assets.defs import audit
from sinhala_assets.defs.checks import Check, check_specs, run_checks
from sinhala_assets.defs.metadata import MOST_TABLE_ROWS, Metadata, materialization, plot, table
from sinhala_assets.defs.run import Events, Run, steps_of
from sinhala_assets.errors import UserError, some
from sinhala_assets.f5 import commands
from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.f5.dataset import CLIP_LIST, CLIPS, Example, read_split, write_split
from sinhala_assets.files import Progress, sha256_file, sha256_json
from sinhala_assets.names import AUDIT, CHECKPOINT, DATASET, VOCAB
from sinhala_assets.reports.plots import bars
from sinhala_assets.reports.sheets import write_csv
from sinhala_assets.settings import Settings
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import Contents, Plan, Verdict, find_record, write_record
from sinhala_assets.text.tokens import spell, visible
from sinhala_assets.text.verbalize import expand

if TYPE_CHECKING:
    import pandas as pd

VERSION = "2"
_HELD_OUT = "corpus/held_out.json"
_COLUMNS = ("file", "line", "clip", "reason")


@dataclass(frozen=True)
class DroppedRow:
    file: str
    line: int
    clip: str
    reason: str


@dataclass(frozen=True)
class DatasetManifest(Contents):
    clips: dict[str, int]
    hours: float
    longest: float
    histogram: dict[str, int]
    dropped: list[DroppedRow]


def loads_in_f5_tts(run: Run, build: Build) -> Verdict:
    """f5-tts loads both splits, no token in them is unknown, and the corpus and clips are unchanged."""
    known, _ = f5_module("model.utils").get_tokenizer(str(run.input(VOCAB, published=True).path), "custom")
    from sinhala_assets.f5.clips import ClipDataset

    audited = run.store.open(AUDIT, run.keys().get(AUDIT))
    audit.require_current(run, audited)
    if audited.identity != build.plan.inputs.get(AUDIT):
        raise UserError(build.path, "was not made from the latest audit", run.store.remedy(DATASET))
    rows = 0
    for arrow in (build.folder / name for name in build.state.files if name.endswith("raw.arrow")):
        try:
            clips = ClipDataset(arrow.parent)
            tokens = {token for batch in clips.data.iter(1000) for text in batch["text"] for token in text}
            if clips.durations != list(clips.data["duration"]):
                raise ValueError("duration.json does not agree with it")
            clips[0]
        except (ValueError, LookupError, OSError) as error:
            raise UserError(arrow, f"does not load in f5-tts ({error})", run.store.remedy(DATASET)) from None
        if unknown := sorted(tokens - known.keys()):
            cause = f"has tokens that the vocab lacks: {some([*map(spell, unknown)], 15)}"
            command = run.store.command("run", "--corpus", *run.settings.corpus)
            remedy = f"First run the job convert_indicf5 with this `corpus`, or `{command}`"
            raise UserError(arrow, cause, remedy)
        rows += len(clips)
    return Verdict(True, f"f5-tts loads {rows} clips, and knows every token")


CHECKS = [Check(loads_in_f5_tts)]


@dg.multi_asset(
    specs=[dg.AssetSpec(DATASET, deps=[AUDIT, VOCAB], kinds={"arrow"}, code_version=VERSION, skippable=True)],
    check_specs=check_specs(DATASET, CHECKS),
    group_name="finetuning",
    can_subset=True,
)
def training_dataset(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """f5-tts's raw.arrow and duration.json, with the spoken text and a prepared copy of each clip that the
    audit kept. Some sentences are held out, and stay the same as data is added."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        if audit.skips_training(context, pipeline):
            return
        if context.selected_asset_keys:
            if AUDIT not in steps_of(context):
                yield from audit.bring_up_to_date(context, pipeline)
            audited = audit.passed_audit(pipeline)
            # Training starts from `current`, and not from a later build that failed further down.
            vocab = pipeline.input(VOCAB, published=True)
            rows = read_table(audited.path)
            held_out = _held_out(store, settings, rows)
            how = Preparation(settings.resample, settings.trim_silence, settings.even_level)
            # f5-tts needs absolute paths, so a data folder that has moved needs another build.
            recipe = asdict(how) | {"held_out": sha256_json(held_out.sentences), "place": str(store.root)}
            plan = Plan(DATASET, VERSION, recipe, {AUDIT: audited.identity, VOCAB: vocab.identity})
            home = store.folder(DATASET, plan.key)
            build, reused = pipeline.build(
                lambda: plan, lambda folder: _write(folder, home, rows, held_out, how)
            )
            write_record(store.state / _HELD_OUT, held_out)
            with store.lock():
                store.prune(DATASET, settings.keep_builds)
            yield materialization(
                build, reused, _describe(store, build) | _for_f5_tts(store, settings, build)
            )
        yield from run_checks(context, pipeline, DATASET, CHECKS)


def _held_out(store: Store, settings: Settings, rows: "pd.DataFrame") -> HeldOut:
    earlier = find_record(store.state / _HELD_OUT, HeldOut)
    last = store.find(DATASET, store.latest().builds.get(DATASET))
    # The first release kept no such record, and its fine-tunes must not be tested on what they have heard.
    if (
        not earlier
        and last
        and last.plan.version == "1"
        and "validation/raw.arrow" in last.state.files
        and not last.rehash()
    ):
        sentences = [sentence_of(expand(example.text)) for example in read_split(last.folder / "validation")]
        earlier = HeldOut(last.plan.recipe["share"], last.plan.recipe["seed"], sentences)
    kept = usable(rows)
    clips = list(zip(map(sentence_of, kept["spoken"]), kept["digest"], strict=True))
    return hold_out(clips, settings.validation_share, settings.seed, earlier)


def _write(
    folder: Path, home: Path, rows: "pd.DataFrame", held_out: HeldOut, how: Preparation
) -> DatasetManifest:
    """`home` is where the folder will be."""
    kept: list[Any] = list(usable(rows).itertuples())
    held = set(held_out.sentences)
    splits = [Path("validation" if sentence_of(row.spoken) in held else "") for row in kept]
    names = [split / CLIPS / f"{number:06}.wav" for number, split in enumerate(splits)]
    examples: dict[Path, list[Example]] = {}
    files, progress = {}, Progress("Preparing clips", len(kept))
    pool = ThreadPoolExecutor(WORKERS)
    try:
        prepared = pool.map(lambda row, name: prepare(row, folder / name, how), kept, names)
        for row, split, name, (duration, sha256) in zip(kept, splits, names, prepared, strict=True):
            examples.setdefault(split, []).append(Example(home / name, row.spoken, duration))
            files[str(name)] = sha256
            progress.advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    for split, own in examples.items():
        write_split(folder / split, own)
        files |= {
            str(split / name): sha256_file(folder / split / name) for name in ("raw.arrow", "duration.json")
        }
    origins = (
        (name, row.id, row.clip, row.speaker, row.status) for name, row in zip(names, kept, strict=True)
    )
    files[CLIP_LIST] = write_csv(folder / CLIP_LIST, ("prepared", "id", "clip", "speaker", "status"), origins)
    dropped = [
        DroppedRow(*row) for row in rows[rows["status"] == "dropped"][list(_COLUMNS)].itertuples(index=False)
    ]
    files["dropped.csv"] = write_csv(folder / "dropped.csv", _COLUMNS, map(astuple, dropped))
    durations = [example.duration for own in examples.values() for example in own]
    seconds, training = Counter(min(int(duration), 29) for duration in durations), len(examples[Path()])
    return DatasetManifest(
        main="raw.arrow",
        files=files,
        clips={"training": training, "validation": len(kept) - training, "dropped": len(dropped)},
        hours=sum(durations) / 3600,
        longest=max(durations),
        histogram={f"{s}-{s + 1}": seconds[s] for s in range(max(seconds) + 1)},
        dropped=dropped[: MOST_TABLE_ROWS + 1],
    )


def _describe(store: Store, build: Build) -> Metadata:
    manifest = build.manifest(DatasetManifest)
    dropped = ((Path(row.file).name, row.line, visible(row.clip), row.reason) for row in manifest.dropped)
    return {
        "hours": round(manifest.hours, 4),
        "clips": table(list(manifest.clips), [manifest.clips.values()]),
        "durations": plot(store, build, lambda: bars("Clips by length in seconds", manifest.histogram, 6)),
        "all dropped rows": build.folder / "dropped.csv",
        "dropped rows": table(_COLUMNS, dropped),
    }


def _for_f5_tts(store: Store, settings: Settings, build: Build) -> Metadata:
    checkpoint = store.published(CHECKPOINT)
    command = checkpoint and commands.train_command(checkpoint, build, settings)
    return {"train with f5-tts": command, "f5-tts's commands need": commands.NEEDS} if command else {}
