"""finetuned_model. It lives in a folder of its own, which is resumed and never pruned."""

import time
from contextlib import suppress
from dataclasses import replace

import dagster as dg
from pydantic import Field

from sinhala_assets.defs.assets.corpus_audit import require_current_audit
from sinhala_assets.defs.runtime.checks import Check, asset_step, report_checks, verdict_of
from sinhala_assets.defs.runtime.curve import LiveCurve, loss_metadata
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, is_finetune
from sinhala_assets.errors import UserError, first_few
from sinhala_assets.files import log
from sinhala_assets.names import AUDIT, CHECKPOINT, DATASET, FINETUNED, STAND_IN_NOTICE
from sinhala_assets.records import find_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, FinetuneManifest, Store, Verdict
from sinhala_assets.train import training
from sinhala_assets.train.budget import deadline_of
from sinhala_assets.train.checkpoints import name_of_checkpoint
from sinhala_assets.train.finetune import Finetune, finetune_named
from sinhala_assets.train.journal import DIVERGED, Divergence, DivergenceDetector, read_losses
from sinhala_assets.train.models import clips_of, heard_speakers

TRIAL_FLAGS = ("--text", "ආයුබෝවන්", "--output", "out.wav")
_LEAST_GAIN = 0.005
_TIME_LIMIT = "Save and end before the run has taken this long, such as 3h or 90m. For this run only."
_FROM = "Start this new fine-tune from the best weights of that one, with its vocab grown. For this run only."


class FinetuneConfig(dg.Config):
    parent: str = Field(default="", alias="from", description=_FROM)
    time_limit: str = Field(default="", description=_TIME_LIMIT)


def did_not_diverge(run: Run, finetune: Finetune) -> Verdict:
    """The losses stayed finite and never rose far, and the finished weights are as they were written."""
    stopped = find_record(finetune.work / DIVERGED, Divergence)
    finished = finetune.finished()
    last = finetune.last_update()
    if stopped and not (finished and finished.update >= run.settings.updates):
        stays = f"The checkpoint of update {last} stays" if last else "It had made no checkpoint"
        cause = f"training was stopped at update {stopped.update}, since {stopped.sign}. {stays}"
        remedy = "Lower `learning_rate`, and start it again to go on from there"
        raise UserError(finetune.folder, cause, remedy)
    # One that stopped for its time limit has only its checkpoints.
    if finished or not last:
        run.store.read(FINETUNED, finetune.name)
    detector = DivergenceDetector()
    losses = [entry for entry in read_losses(finetune.work) if entry.update <= last]
    for entry in losses:
        if sign := detector.check(entry):
            remedy = "Set another `name`, and lower `learning_rate`"
            raise UserError(finetune.folder, f"{sign} at update {entry.update}", remedy)
    if not losses:
        return Verdict.cannot_tell(f"the losses in {finetune.work} are lost")
    return Verdict(True, f"the losses stayed in bounds for {last} updates")


def improved(run: Run, finetune: Finetune) -> Verdict:
    """The validation loss of its best checkpoint is lower than at the start, on the same clips."""
    losses = finetune.losses()
    saved = [losses[update] for update in finetune.updates() if update in losses]
    if len(losses) < 2 or not saved:
        return Verdict.cannot_tell("no checkpoint has been measured on held-out clips")
    change = f"the validation loss went from {losses[min(losses)]:.4f} to {min(saved):.4f} at best"
    if min(saved) < (1 - _LEAST_GAIN) * losses[min(losses)]:
        return Verdict(True, change)
    return Verdict(False, f"nothing was gained: {change}. Check the audit, `learning_rate` and `updates`")


CHECKS = [Check(did_not_diverge), Check(improved, blocking=False)]


@asset_step(FINETUNED, CHECKS, [CHECKPOINT, DATASET], training.VERSION, "finetuning", "pytorch")
def finetuned_model(context: dg.AssetExecutionContext, pipeline: Pipeline, config: FinetuneConfig) -> Events:
    """The checkpoint fine-tuned on the dataset on every GPU that is free. Terminate
    saves first, and the next run goes on from the last intact checkpoint. While it trains and after a cancel,
    the loss curve is in the run's log and under Events."""
    with pipeline.working(context):
        finetune = finetune_named(pipeline.store, pipeline.settings.name)
        if context.selected_asset_keys:
            with finetune.claimed() as lock:
                yield from _train(context, pipeline, config, lock)
        verdicts = {check.name: verdict_of(check, pipeline, finetune) for check in CHECKS}
        yield from report_checks(context, CHECKS, verdicts)


def _train(context: dg.AssetExecutionContext, run: Run, config: FinetuneConfig, lock: int) -> Events:
    store = run.store
    settings = run.settings
    finetune = finetune_named(store, settings.name)
    if is_finetune(context):
        run.request_publication(context, with_settings=True)
    # Training can take days, so the store is locked only while the inputs are claimed.
    with store.lock():
        checkpoint, dataset = (run.input(asset, published=True) for asset in (CHECKPOINT, DATASET))
        build = training.find_finished(store, settings)
        if not build and not run.has_made(dataset):
            _require_own_dataset(run, dataset)
        job = training.prepare_finetune(store, settings, checkpoint, dataset, config.parent)
    if job:
        record = context.instance.get_run_record_by_id(run.id)
        deadline = deadline_of(config.time_limit, (record and record.start_time) or time.time())
        job = replace(job, deadline=deadline)
        build = None
        curve = LiveCurve(context, finetune)
        try:
            build = training.run(
                job, lock, lambda: run.publish_and_save(for_finetune=True), curve.show_when_due
            )
        finally:
            if not build:
                curve.show()
    else:
        training.use_finished(store, settings, lambda: run.publish_and_save(for_finetune=True))
    if build:
        with store.lock():
            run.record(build, reused=not job)
        yield materialization(build, not job, _describe(run, build, dataset))
    elif not (finetune.work / DIVERGED).exists():
        saved = f"saved at update {finetune.last_update()} of {settings.updates}"
        run.result(f"The time limit is near. The fine-tune '{settings.name}' is {saved}.")


def _require_own_dataset(run: Run, dataset: Build) -> None:
    """Selected alone, the step gets the latest dataset, which may have been made for another fine-tune."""
    audit = run.store.input_of(dataset, AUDIT)
    with suppress(UserError):
        if audit and audit.is_usable:
            require_current_audit(run, audit)
            return
    cause = f"was not made from the corpus and speakers of '{run.settings.name}' as they are now"
    raise UserError(dataset.folder, cause, "Run the job finetune, which brings it up to date")


def _describe(run: Run, build: Build, dataset: Build) -> Metadata:
    manifest = build.manifest(FinetuneManifest)
    finetune = Finetune(build.folder)
    losses = finetune.losses()
    run.result(f"The fine-tune '{build.key}' is finished at update {manifest.updates}: {build.path}")
    metadata: Metadata = {"stand-in": run.result(STAND_IN_NOTICE)} if manifest.stand_in else {}
    if _has_other_data(run.store, build, dataset) or _has_other_settings(build, run.settings):
        fact = f"{build.folder} was finished on other data or settings"
        metadata["warning"] = f"{fact}. Raise `updates` to go on with these."
        log.warning(metadata["warning"])
    if manifest.updates in losses:
        first, last = (f"{losses[at]:.4f} at update {at}" for at in (min(losses), manifest.updates))
        run.result(f"Validation loss: {first}, {last}")
    if redone := sum(bool(entry.redone) for entry in read_losses(finetune.work)):
        fact = f"{redone} updates were not finite, and were done again in float32"
        metadata["done again in float32"] = run.result(fact)
    saved = ((at, f"{losses[at]:.4f}" if at in losses else "") for at in finetune.updates())
    return metadata | {
        "try it": link(run, "try", voice=name_of_checkpoint(build.key, finetune.checkpoints()[0].update)),
        "updates": manifest.updates,
        "speakers": first_few([*heard_speakers(clips_of(run.store, build.folder, manifest.data))], 20),
        "warm-up updates": manifest.warmup,
        **loss_metadata(finetune, manifest.updates),
        "checkpoints": table(("update", "validation loss"), saved),
        "next": run.store.command("speak", f"--name={build.key}", *TRIAL_FLAGS),
    }


def _has_other_data(store: Store, build: Build, dataset: Build) -> bool:
    """A data folder that has moved has the same dataset under another key."""
    own = store.input_of(build, DATASET)
    if not own or own.plan.inputs != dataset.plan.inputs:
        return True
    return any(key != "place" for key in own.plan.differences(dataset.plan.recipe))


def _has_other_settings(build: Build, settings: Settings) -> bool:
    """A setting that is left to the trainer agrees with any value."""
    wanted = training.recipe(settings)
    given = [key for key, value in wanted.items() if value != "auto" and (value or key == "seed")]
    return any(build.plan.recipe.get(key, wanted[key]) != wanted[key] for key in given)
