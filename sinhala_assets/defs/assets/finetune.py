"""finetuned_model. It lives in a folder of its own, which is resumed and never pruned."""

import time
from dataclasses import replace
from pathlib import Path

import dagster as dg

from sinhala_assets.defs.assets.corpus_audit import require_current_audit
from sinhala_assets.defs.runtime.checks import Check, check_specs, report_checks, verdict_of
from sinhala_assets.defs.runtime.curve import LiveCurve, loss_metadata
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, end_if_cancelled, is_finetune
from sinhala_assets.errors import UserError, some
from sinhala_assets.files import log
from sinhala_assets.names import AUDIT, CHECKPOINT, DATASET, FINETUNED, STAND_IN_NOTICE
from sinhala_assets.records import find_record
from sinhala_assets.store import Build, Doubt, FinetuneManifest, Store, Verdict
from sinhala_assets.train import training
from sinhala_assets.train.budget import deadline_of
from sinhala_assets.train.checkpoints import (
    DIVERGED,
    Divergence,
    best_first,
    name_of_checkpoint,
    read_losses,
    validation_losses,
)
from sinhala_assets.train.divergence import DivergenceDetector
from sinhala_assets.train.models import clips_of, heard_speakers
from sinhala_assets.train.start import TRAINER_DIR, all_checkpoints, finished_checkpoint

_LEAST_GAIN = 0.005
_TIME_LIMIT = "Save and end before the run has taken this long, such as 3h or 90m. For this run only."
_FROM = "Start this new fine-tune from the best weights of that one, with its vocab grown. For this run only."


def did_not_diverge(run: Run, folder: Path) -> Verdict:
    """The losses stayed finite and never rose far, and the finished weights are as they were written."""
    stopped = find_record(folder / TRAINER_DIR / DIVERGED, Divergence)
    finished = finished_checkpoint(folder)
    if stopped and not (finished and finished.update >= run.settings.updates):
        last = _last_update(folder)
        stays = f"The checkpoint of update {last} stays" if last else "It had made no checkpoint"
        cause = f"training was stopped at update {stopped.update}, since {stopped.sign}. {stays}"
        raise UserError(folder, cause, "Lower `learning_rate`, and start it again to go on from there")
    updates = _last_update(folder)
    # One that stopped for its time limit has only its checkpoints.
    if finished or not updates:
        run.store.read(FINETUNED, folder.name)
    watch = DivergenceDetector()
    losses = [entry for entry in read_losses(folder / TRAINER_DIR) if entry.update <= updates]
    for entry in losses:
        if sign := watch.check(entry):
            raise UserError(
                folder, f"{sign} at update {entry.update}", "Set another `name`, and lower `learning_rate`"
            )
    if not losses:
        return Verdict(
            False, f"cannot tell: the losses in {folder / TRAINER_DIR} are lost", doubt=Doubt.CANNOT_TELL
        )
    return Verdict(True, f"the losses stayed in bounds for {updates} updates")


def improved(run: Run, folder: Path) -> Verdict:
    """The validation loss of its best checkpoint is lower than at the start, on the same clips."""
    losses = validation_losses(folder / TRAINER_DIR)
    saved = [
        losses[checkpoint.update] for checkpoint in all_checkpoints(folder) if checkpoint.update in losses
    ]
    if len(losses) < 2 or not saved:
        return Verdict(False, "cannot tell: no checkpoint has been measured on held-out clips")
    change = f"the validation loss went from {losses[min(losses)]:.4f} to {min(saved):.4f} at best"
    if min(saved) < (1 - _LEAST_GAIN) * losses[min(losses)]:
        return Verdict(True, change)
    return Verdict(False, f"nothing was gained: {change}. Check the audit, `learning_rate` and `updates`")


CHECKS = [Check(did_not_diverge), Check(improved, blocking=False)]


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            FINETUNED,
            deps=[CHECKPOINT, DATASET],
            kinds={"pytorch"},
            code_version=training.VERSION,
            skippable=True,
        )
    ],
    check_specs=check_specs(FINETUNED, CHECKS),
    config_schema={
        "from": dg.Field(str, "", description=_FROM),
        "time_limit": dg.Field(str, "", description=_TIME_LIMIT),
    },
    group_name="finetuning",
    can_subset=True,
    hooks={end_if_cancelled},
    # Last in a run of everything, so that `current` moves before the training and not after it.
    op_tags={"dagster/priority": -1},
)
def finetuned_model(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """The checkpoint fine-tuned on the dataset on every GPU that is free. Terminate
    saves first, and the next run goes on from the last intact checkpoint. While it trains and after a cancel,
    the loss curve is in the run's log and under Events."""
    with pipeline.working(context):
        folder = pipeline.store.folder(FINETUNED, pipeline.settings.name)
        if context.selected_asset_keys:
            with training.claimed(folder) as lock:
                yield from _train(context, pipeline, folder, lock)
        yield from report_checks(context, CHECKS, {c.name: verdict_of(c, pipeline, folder) for c in CHECKS})


def _train(context: dg.AssetExecutionContext, run: Run, folder: Path, lock: int) -> Events:
    store = run.store
    settings = run.settings
    if is_finetune(context):
        run.publish(context, at_commit=True)
    # Training can take days, so the store is locked only while the inputs are claimed.
    with store.lock():
        checkpoint, dataset = (run.input(asset, published=True) for asset in (CHECKPOINT, DATASET))
        build = training.find_finished(store, settings.name, settings.updates)
        if not build and not run.has_made(dataset):
            _require_own_dataset(run, dataset)
        parent = context.op_execution_context.op_config["from"]
        job = training.prepare_finetune(store, settings, checkpoint, dataset, parent, bool(build))
    if job:
        job = replace(job, deadline=_deadline(context))
        build = None
        curve = LiveCurve(context, folder)
        try:
            build = training.run(job, lock, lambda: run.commit(for_finetune=True), curve.show_when_due)
        finally:
            if not build:
                curve.show()
    elif build:
        training.use_finished(store, settings, build, lambda: run.commit(for_finetune=True))
    if build:
        with store.lock():
            run.record(build, reused=not job)
        yield materialization(build, not job, _describe(run, build, dataset))
    elif not (folder / TRAINER_DIR / DIVERGED).exists():
        saved = (
            f"The fine-tune '{settings.name}' is saved at update {_last_update(folder)} of {settings.updates}"
        )
        run.result(f"The time limit is near. {saved}.")


def _last_update(folder: Path) -> int:
    return max((checkpoint.update for checkpoint in all_checkpoints(folder)), default=0)


def _deadline(context: dg.AssetExecutionContext) -> float | None:
    record = context.instance.get_run_record_by_id(context.run.run_id)
    started = (record and record.start_time) or time.time()
    return deadline_of(context.op_execution_context.op_config["time_limit"], started)


def _require_own_dataset(run: Run, dataset: Build) -> None:
    """Selected alone, the step gets the latest dataset, which may have been made for another fine-tune."""
    try:
        require_current_audit(run, run.store.open(AUDIT, dataset.plan.inputs.get(AUDIT)))
    except UserError:
        cause = f"was not made from the corpus and speakers of '{run.settings.name}' as they are now"
        raise UserError(dataset.folder, cause, "Run the job finetune, which brings it up to date") from None


def _choosing(name: str, update: int | None, speaker: str | None) -> list[str]:
    given = {"name": name, "update": update, "speaker": speaker}
    return [f"--{flag}={value}" for flag, value in given.items() if value is not None]


def speak_command(store: Store, name: str, update: int | None = None, speaker: str | None = None) -> str:
    """Returns the command that speaks with a fine-tune."""
    return store.command(
        "speak", *_choosing(name, update, speaker), "--text", "ආයුබෝවන්", "--output", "out.wav"
    )


def export_command(store: Store, name: str, update: int | None = None, speaker: str | None = None) -> str:
    """Returns the command that exports a fine-tune."""
    return store.command("export", *_choosing(name, update, speaker), "--output", "voice")


def _describe(run: Run, build: Build, dataset: Build) -> Metadata:
    manifest = build.manifest(FinetuneManifest)
    losses = validation_losses(build.folder / TRAINER_DIR)
    run.result(f"The fine-tune '{build.key}' is finished at update {manifest.updates}: {build.path}")
    metadata: Metadata = {"stand-in": run.result(STAND_IN_NOTICE)} if manifest.stand_in else {}
    # A setting that is left to the trainer agrees with any value.
    wanted = {
        key: value
        for key, value in training.recipe(run.settings).items()
        if value != "auto" and (value or key == "seed")
    }
    if build.plan.inputs[DATASET] != dataset.identity or any(
        build.plan.recipe.get(key, value) != value for key, value in wanted.items()
    ):
        warning = (
            f"{build.folder} was finished on other data or settings. Raise `updates` to go on with these."
        )
        log.warning(warning)
        metadata["warning"] = warning
    if manifest.updates in losses:
        first = losses[min(losses)]
        last = losses[manifest.updates]
        run.result(
            f"Validation loss: {first:.4f} at update {min(losses)}, {last:.4f} at update {manifest.updates}"
        )
    if redone := sum(bool(entry.redone) for entry in read_losses(build.folder / TRAINER_DIR)):
        metadata["done again in float32"] = run.result(
            f"{redone} updates were not finite, and were done again in float32"
        )
    best = best_first(all_checkpoints(build.folder), losses)[0]
    saved = sorted({checkpoint.update for checkpoint in all_checkpoints(build.folder)})
    return metadata | {
        "try it": link(run, "try", voice=name_of_checkpoint(build.key, best.update)),
        "updates": manifest.updates,
        "speakers": some([*heard_speakers(clips_of(run.store, build.folder, manifest.data))], 20),
        "warm-up updates": manifest.warmup,
        **loss_metadata(build.folder, manifest.updates),
        "checkpoints": table(
            ("update", "validation loss"), ((at, f"{losses[at]:.4f}" if at in losses else "") for at in saved)
        ),
        "next": speak_command(run.store, build.key),
    }
