"""training_dataset: the audit's kept clips, prepared as f5-tts trains from them."""

from dataclasses import asdict

import dagster as dg

from sinhala_assets.audio.clips import Preparation
from sinhala_assets.audit.table import read_table
from sinhala_assets.dataset.split import HeldOut, hold_out
from sinhala_assets.dataset.writing import (
    DROPPED_COLUMNS,
    LJSPEECH_LIST,
    DatasetManifest,
    readings_of,
    write_dataset,
)
from sinhala_assets.defs.assets.corpus_audit import current_audit
from sinhala_assets.defs.assets.segments import skipped_training
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, materialization, plot, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, short_names
from sinhala_assets.files import sha256_json
from sinhala_assets.model.f5 import f5_module, tokenise
from sinhala_assets.names import AUDIT, CHECKPOINT, DATASET, VOCAB
from sinhala_assets.records import find_record, write_record
from sinhala_assets.reports.plots import bars
from sinhala_assets.settings import Settings
from sinhala_assets.sheets import read_csv
from sinhala_assets.store import Build, BuildPlan, Store, Verdict
from sinhala_assets.text.tokens import show_tokens, visible
from sinhala_assets.transcripts.corpus import corpus_files

VERSION = "3"


def loads_in_f5_tts(run: Run, build: Build) -> Verdict:
    """f5-tts loads both splits, no token in them is unknown, and the corpus and clips are unchanged."""
    if current_audit(run).identity != build.plan.inputs.get(AUDIT):
        raise UserError(build.path, "was not made from the latest audit", run.store.remedy(DATASET))
    vocab = run.optional_input(VOCAB)
    if not vocab:
        return Verdict.cannot_tell(f"{VOCAB} has no build that has passed. Other trainers do not need it")
    known, _ = f5_module("model.utils").get_tokenizer(str(vocab.path), "custom")
    from sinhala_assets.train.batches import ClipDataset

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
            cause = f"has tokens that the vocab lacks: {show_tokens(unknown)}"
            remedy = f"Materialize {VOCAB} and {CHECKPOINT} too, as the job finetune does"
            if run.settings.vocab:
                remedy = f"Add them to {run.settings.vocab}, or unset `vocab`. Then run it again"
            raise UserError(arrow, cause, remedy)
        rows += len(clips)
    return Verdict(True, f"f5-tts loads {rows} clips, and knows every token", {VOCAB: vocab.identity})


CHECKS = [Check(loads_in_f5_tts, also_reads=VOCAB)]


@checked_asset(CHECKS, [AUDIT, VOCAB], VERSION, "finetuning", "arrow", skips=skipped_training)
def training_dataset(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """f5-tts's raw.arrow and duration.json, with the spoken text and a prepared copy of each clip that the
    audit kept, and a metadata.csv in LJSpeech's layout. Some sentences are held out, and stay the same."""
    store = pipeline.store
    settings = pipeline.settings
    audited = current_audit(pipeline)
    vocab = pipeline.optional_input(VOCAB)
    rows = read_table(audited.path)
    earlier = find_record(store.held_out, HeldOut)
    clips = readings_of(rows)
    held_out = hold_out(clips, settings.validation_share, settings.seed, earlier)
    # It also has the sentences of other corpora, which are nothing to this build.
    own = sorted({clip.sentence for clip in clips}.intersection(held_out.sentences))
    how = Preparation(settings.resample, settings.trim_silence, settings.even_level)
    # f5-tts needs absolute paths, so a data folder that has moved needs another build.
    recipe = asdict(how) | {"held_out": sha256_json(own), "place": str(store.root)}
    # The Arrow files hold tokens as text, so only the check depends on the vocab.
    plan = BuildPlan(DATASET, VERSION, recipe, {AUDIT: audited.identity})
    home = store.folder(DATASET, plan.key)
    build, reused = pipeline.build(
        lambda: plan, lambda folder: write_dataset(folder, home, rows, held_out, how, tokenise)
    )
    write_record(store.held_out, held_out)
    manifest = build.manifest(DatasetManifest)
    counts = f"{manifest.clips['training']} clips to train on and {manifest.clips['validation']} held out"
    pipeline.result(f"The dataset has {counts}: {build.folder / LJSPEECH_LIST}")
    yield materialization(build, reused, _describe(store, settings, build), *filter(None, [vocab]))


def _describe(store: Store, settings: Settings, build: Build) -> Metadata:
    manifest = build.manifest(DatasetManifest)
    rows = read_csv(build.folder / "dropped.csv")
    names = short_names([*(row["file"] for row in rows), *map(str, corpus_files(settings.corpus_paths))])
    dropped = ((names[row["file"]], int(row["line"]), visible(row["clip"]), row["reason"]) for row in rows)
    return {
        "hours": round(manifest.hours, 4),
        "clips": table(list(manifest.clips), [manifest.clips.values()]),
        "durations": plot(store, build, lambda: bars("Clips by length in seconds", manifest.histogram, 6)),
        "all dropped rows": build.folder / "dropped.csv",
        "dropped rows": table(DROPPED_COLUMNS, dropped),
    }
