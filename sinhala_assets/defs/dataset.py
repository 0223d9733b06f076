"""training_dataset: clips and their text, as f5-tts trains from them."""

from collections import Counter
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.defs.checks import Check, check_specs, run_checks
from sinhala_assets.defs.metadata import MOST_TABLE_ROWS, Metadata, materialization, plot, table
from sinhala_assets.defs.run import Events, Run, steps_of
from sinhala_assets.defs.sources import corpus_recipe, observe_corpus
from sinhala_assets.demo import prepare_demo_audio
from sinhala_assets.errors import UserError, some
from sinhala_assets.f5 import commands
from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.f5.dataset import audio_files, match_rows, split, write_split
from sinhala_assets.files import log, sha256_file, sha256_json, stamp
from sinhala_assets.names import CHECKPOINT, CORPUS, DATASET, FINETUNED, VOCAB, VOICE
from sinhala_assets.reports.plots import bars
from sinhala_assets.reports.sheets import write_csv
from sinhala_assets.settings import FILE_NAME, Settings
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import Contents, Plan, Verdict
from sinhala_assets.text.tokens import spell, visible

VERSION = "1"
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

    rows, now = 0, recipe(run.store, run.settings)
    if changed := [key for key in ("corpus", "clips") if now[key] != build.plan.recipe[key]]:
        cause = f"the {' and '.join(changed)} changed after it was made"
        raise UserError(build.path, cause, run.store.remedy(DATASET))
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
    specs=[
        dg.AssetSpec(DATASET, deps=[VOCAB, CORPUS], kinds={"arrow"}, code_version=VERSION, skippable=True)
    ],
    check_specs=check_specs(DATASET, CHECKS),
    group_name="finetuning",
    can_subset=True,
)
def training_dataset(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """f5-tts's raw.arrow and duration.json, from the transcripts and the audio folder, with normalised
    text and a seeded validation split. Each dropped row is listed with its reason."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        if CHECKPOINT in steps_of(context) and not settings.audio:
            log.info("Skipped %s and all that is made from it, since `audio` is not set", DATASET)
            for step in (FINETUNED, VOICE):
                pipeline.finish(context, step)
            return
        if context.selected_asset_keys:
            yield (corpus := observe_corpus(store, settings))
            # Training starts from `current`, and not from a later build that failed further down.
            vocab = pipeline.input(VOCAB, published=True)
            build, reused = pipeline.build(
                lambda: Plan(DATASET, VERSION, recipe(store, settings), {VOCAB: vocab.identity}),
                lambda folder: _write(folder, settings, _audio(store, settings)),
            )
            yield materialization(
                build, reused, _describe(store, build) | _for_f5_tts(store, settings, build), corpus
            )
        yield from run_checks(context, pipeline, DATASET, CHECKS)


def recipe(store: Store, settings: Settings) -> dict[str, Any]:
    # Stamps and not hashes: there may be hours of audio.
    clips = sha256_json([(str(clip), stamp(clip)) for clip in audio_files(_audio(store, settings))])
    split_by = {"share": settings.validation_share, "seed": settings.seed}
    return corpus_recipe(store, settings) | {"clips": clips} | split_by


def finetune_command(store: Store, settings: Settings) -> str:
    """With a word in capitals for what only the user knows."""
    corpus = [] if settings.corpus else ["--corpus", "TRANSCRIPTS"]
    audio = [] if settings.audio or store.is_demo else ["--audio", "CLIPS"]
    return store.command("finetune", *corpus, *audio)


def _audio(store: Store, settings: Settings) -> Path:
    tones = next(iter(prepare_demo_audio(store.root))).parent if store.is_demo else ""
    if not (settings.corpus and (settings.audio or tones)):
        remedy = f"Set `corpus` and `audio`, as in `{finetune_command(store, settings)}`"
        raise UserError(store.root / FILE_NAME, "fine-tuning needs a corpus and an audio folder", remedy)
    return Path(settings.audio or tones)


def _write(folder: Path, settings: Settings, audio: Path) -> DatasetManifest:
    rows = match_rows(settings.corpus_paths, audio, settings.text_column or None)
    usable = [row for row in rows if not row.reason]
    dropped = [DroppedRow(str(row.file), row.line, row.name, row.reason) for row in rows if row.reason]
    tally = ", ".join(
        f"{reason}: {count}" for reason, count in Counter(row.reason for row in dropped).items()
    )
    if not usable:
        first = "; the first is {} line {}, clip {!r}".format(*astuple(dropped[0])) if dropped else ""
        remedy = "Each row needs the id or path of a WAV or FLAC clip of 0.3 to 30 s in that folder"
        raise UserError(audio, f"has no usable clip for any row ({tally}){first}", remedy)
    if dropped:
        log.warning(
            "Dropped %d of %d rows (%s); see dropped.csv in the dataset", len(dropped), len(rows), tally
        )
    training, validation = split(usable, settings.validation_share, settings.seed)
    write_split(folder, training)
    if validation:
        write_split(folder / "validation", validation)
    write_csv(folder / "dropped.csv", _COLUMNS, map(astuple, dropped))
    seconds = Counter(min(int(row.duration), 29) for row in usable)
    return DatasetManifest(
        main="raw.arrow",
        files={str(p.relative_to(folder)): sha256_file(p) for p in sorted(folder.rglob("*")) if p.is_file()},
        clips={"training": len(training), "validation": len(validation), "dropped": len(dropped)},
        hours=sum(row.duration for row in usable) / 3600,
        longest=max(row.duration for row in usable),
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
