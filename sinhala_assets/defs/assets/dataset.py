"""training_dataset: the audit's kept clips, prepared as f5-tts trains from them."""

from dataclasses import asdict

import dagster as dg

from sinhala_assets.audio.prepare import Preparation
from sinhala_assets.convert import f5_commands
from sinhala_assets.corpus.dataset import DROPPED_COLUMNS, DatasetManifest, readings_of, write_dataset
from sinhala_assets.corpus.parse import corpus_files
from sinhala_assets.corpus.split import HeldOut, hold_out
from sinhala_assets.corpus.utterance import read_table
from sinhala_assets.defs.assets import corpus_audit
from sinhala_assets.defs.assets.listener import skipped_training
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, materialization, plot, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.errors import UserError, short_names, some
from sinhala_assets.files import sha256_json
from sinhala_assets.model.f5 import f5_module, tokenise
from sinhala_assets.names import AUDIT, CHECKPOINT, DATASET, VOCAB
from sinhala_assets.records import find_record, write_record
from sinhala_assets.reports.plots import bars
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, BuildPlan, Store, Verdict
from sinhala_assets.text.tokens import spell, visible

VERSION = "2"


def loads_in_f5_tts(run: Run, build: Build) -> Verdict:
    """f5-tts loads both splits, no token in them is unknown, and the corpus and clips are unchanged."""
    known, _ = f5_module("model.utils").get_tokenizer(str(run.input(VOCAB, published=True).path), "custom")
    from sinhala_assets.train.clip_dataset import ClipDataset

    audited = run.store.open(AUDIT, run.keys().get(AUDIT))
    corpus_audit.require_current(run, audited, DATASET)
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
            if run.settings.vocab:
                remedy = (
                    f"Add them to {run.settings.vocab}, or unset `vocab`. Then run the job convert_indicf5"
                )
            raise UserError(arrow, cause, remedy)
        rows += len(clips)
    return Verdict(True, f"f5-tts loads {rows} clips, and knows every token")


CHECKS = [Check(loads_in_f5_tts)]


@checked_asset(CHECKS, [AUDIT, VOCAB], VERSION, "finetuning", "arrow", skips=skipped_training)
def training_dataset(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """f5-tts's raw.arrow and duration.json, with the spoken text and a prepared copy of each clip that the
    audit kept. Some sentences are held out, and stay the same as data is added."""
    store, settings = pipeline.store, pipeline.settings
    if AUDIT not in steps_of(context):
        yield from corpus_audit.bring_up_to_date(context, pipeline)
    audited = corpus_audit.passed_audit(pipeline)
    # Training starts from `current`, and not from a later build that failed further down.
    vocab = pipeline.input(VOCAB, published=True)
    rows = read_table(audited.path)
    held_out = hold_out(
        readings_of(rows),
        settings.validation_share,
        settings.seed,
        find_record(store.held_out, HeldOut),
    )
    how = Preparation(settings.resample, settings.trim_silence, settings.even_level)
    # f5-tts needs absolute paths, so a data folder that has moved needs another build.
    recipe = asdict(how) | {"held_out": sha256_json(held_out.sentences), "place": str(store.root)}
    plan = BuildPlan(DATASET, VERSION, recipe, {AUDIT: audited.identity, VOCAB: vocab.identity})
    home = store.folder(DATASET, plan.key)
    build, reused = pipeline.build(
        lambda: plan, lambda folder: write_dataset(folder, home, rows, held_out, how, tokenise)
    )
    write_record(store.held_out, held_out)
    yield materialization(build, reused, _describe(store, settings, build) | _for_f5_tts(pipeline, build))


def _describe(store: Store, settings: Settings, build: Build) -> Metadata:
    manifest = build.manifest(DatasetManifest)
    names = short_names(
        [*(row.file for row in manifest.dropped), *map(str, corpus_files(settings.corpus_paths))]
    )
    dropped = ((names[row.file], row.line, visible(row.clip), row.reason) for row in manifest.dropped)
    return {
        "hours": round(manifest.hours, 4),
        "clips": table(list(manifest.clips), [manifest.clips.values()]),
        "durations": plot(store, build, lambda: bars("Clips by length in seconds", manifest.histogram, 6)),
        "all dropped rows": build.folder / "dropped.csv",
        "dropped rows": table(DROPPED_COLUMNS, dropped),
    }


def _for_f5_tts(run: Run, build: Build) -> Metadata:
    checkpoint = run.store.find(CHECKPOINT, run.keys(published=True).get(CHECKPOINT))
    command = checkpoint and f5_commands.train_command(checkpoint, build, run.settings)
    return {"train with f5-tts": command, "f5-tts's commands need": f5_commands.NEEDS} if command else {}
