"""finetuned_model. It lives in a folder of its own, which is resumed and never pruned."""

from pathlib import Path

import dagster as dg

from sinhala_assets import files
from sinhala_assets.defs.runtime.checks import Check, check_specs, report_checks, verdict_of
from sinhala_assets.defs.runtime.curve import LiveCurve, loss_metadata
from sinhala_assets.defs.runtime.metadata import Metadata, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, STAND_IN_NOTICE
from sinhala_assets.records import find_record
from sinhala_assets.store import Build, Doubt, FinetuneManifest, Store, Verdict
from sinhala_assets.train import training
from sinhala_assets.train.divergence import DivergenceDetector
from sinhala_assets.train.saves import DIVERGED, Divergence, read_losses, validation_losses
from sinhala_assets.train.start import TRAINER_DIR, all_saves, finished_save

_LEAST_GAIN = 0.005
_FROM = "Start this new fine-tune from the best weights of that one, with its vocab grown. For this run only."


def did_not_diverge(run: Run, folder: Path) -> Verdict:
    """The losses stayed finite and never rose far, and the finished weights are as they were written."""
    stopped, finished = find_record(folder / TRAINER_DIR / DIVERGED, Divergence), finished_save(folder)
    if stopped and not (finished and finished.update >= run.settings.updates):
        last = max((save.update for save in all_saves(folder)), default=None)
        stays = f"The save of update {last} stays" if last else "It had made no save"
        cause = f"training was stopped at update {stopped.update}, since {stopped.sign}. {stays}"
        raise UserError(folder, cause, "Lower `learning_rate`, and start it again to go on from there")
    build = run.store.read(FINETUNED, folder.name)
    updates, watch = build.manifest(FinetuneManifest).updates, DivergenceDetector()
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
    """The validation loss of its best save is lower than at the start, on the same clips."""
    losses = validation_losses(folder / TRAINER_DIR)
    saved = [losses[save.update] for save in all_saves(folder) if save.update in losses]
    if len(losses) < 2 or not saved:
        return Verdict(False, "cannot tell: no save has been measured on held-out clips")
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
    config_schema={"from": dg.Field(str, "", description=_FROM)},
    group_name="finetuning",
    can_subset=True,
    # Last in a run of everything, so that `current` moves before the training and not after it.
    op_tags={"dagster/priority": -1},
)
def finetuned_model(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """The checkpoint fine-tuned on the dataset by f5-tts's own Trainer, on every GPU there is. Terminate
    saves first, and the next run goes on from the last intact save. While it trains and after a cancel, the
    loss curve is in the run's log and under Events."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        folder = store.folder(FINETUNED, settings.name)
        if context.selected_asset_keys:
            if files.is_locked(folder / ".lock"):
                raise CircumstanceError(folder, "is being trained right now", "Wait, or set another `name`")
            with files.locked(folder / ".lock") as lock:
                # Training can take days, so the store is locked only while the inputs are claimed.
                with store.lock():
                    checkpoint = pipeline.input(CHECKPOINT, published=True)
                    dataset = pipeline.input(DATASET, published=True)
                    build = _finished(store, settings.name, settings.updates)
                    parent = context.op_execution_context.op_config["from"]
                    job = training.prepare_finetune(
                        store, settings, checkpoint, dataset, parent, is_finished=bool(build)
                    )
                if job:
                    build, curve = None, LiveCurve(context, folder)
                    try:
                        # Saved then, so that an interrupted fine-tune resumes with the same settings.
                        build = training.run(job, lock, pipeline.save_changes, curve.show_when_due)
                    finally:
                        if not build:
                            curve.show()
            if build:
                with store.lock():
                    pipeline.record(build, reused=not job)
                yield materialization(build, not job, _describe(pipeline, build, dataset))
        yield from report_checks(
            context, FINETUNED, CHECKS, {c.name: verdict_of(c, pipeline, folder) for c in CHECKS}
        )


def speak_command(store: Store, name: str) -> str:
    return store.command("speak", f"--name={name}", "--text", "ආයුබෝවන්", "--output", "out.wav")


def export_command(store: Store, name: str) -> str:
    return store.command("export", f"--name={name}", "--output", "voice")


def _finished(store: Store, name: str, updates: int) -> Build | None:
    build = store.find(FINETUNED, name)
    if build and not build.rehash() and build.manifest(FinetuneManifest).updates >= updates:
        return build
    return None


def _describe(run: Run, build: Build, dataset: Build) -> Metadata:
    manifest, losses = build.manifest(FinetuneManifest), validation_losses(build.folder / TRAINER_DIR)
    metadata: Metadata = {"stand-in": STAND_IN_NOTICE} if manifest.stand_in else {}
    if build.plan.inputs[DATASET] != dataset.identity or not (
        build.plan.recipe.items() <= training.recipe(run.settings).items()
    ):
        warning = (
            f"{build.folder} was finished on other data or settings. Raise `updates` to go on with these."
        )
        files.log.warning(warning)
        metadata["warning"] = warning
    if manifest.updates in losses:
        first, last = losses[min(losses)], losses[manifest.updates]
        run.notice(
            f"Validation loss: {first:.4f} at update {min(losses)}, {last:.4f} at update {manifest.updates}"
        )
    saved = sorted({save.update for save in all_saves(build.folder)})
    return metadata | {
        "updates": manifest.updates,
        "warm-up updates": manifest.warmup,
        **loss_metadata(build.folder, manifest.updates),
        "saves": table(("update", "validation loss"), ((update, losses.get(update)) for update in saved)),
        "next": speak_command(run.store, build.key),
    }
