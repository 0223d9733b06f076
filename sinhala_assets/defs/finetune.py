"""finetuned_model. It lives in a folder of its own, which is resumed and never pruned."""

import math
from pathlib import Path
from statistics import fmean

import dagster as dg

from sinhala_assets import files
from sinhala_assets.defs.checkpoint import MODEL_FILES, CheckpointManifest
from sinhala_assets.defs.dataset import DatasetManifest
from sinhala_assets.defs.metadata import Metadata, materialization, plot
from sinhala_assets.defs.run import Events, Run
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.f5.architecture import MEL_SPEC
from sinhala_assets.f5.launcher import LAST, TrainerArguments, read_losses, train
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT, VOCAB
from sinhala_assets.reports.plots import lines
from sinhala_assets.settings import Settings
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import FINETUNE_START, Store
from sinhala_assets.store.records import FinetuneManifest, FinetuneStart, Plan, find_record, write_record
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.writers import write_safetensors

VERSION = "1"
_MOST_POINTS = 300


@dg.asset(
    deps=[CHECKPOINT, DATASET],
    kinds={"pytorch"},
    group_name="finetuning",
    code_version=VERSION,
    # Last in a run of everything, so that `current` moves before the training and not after it.
    op_tags={"dagster/priority": -1},
)
def finetuned_model(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """The checkpoint fine-tuned on the dataset by f5-tts's own Trainer, on every GPU there is. An
    interrupted run resumes from its last save."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        folder = store.folder(FINETUNED, settings.name)
        if files.is_locked(folder / ".lock"):
            raise CircumstanceError(folder, "is being trained right now", "Wait, or set another `name`")
        with files.locked(folder / ".lock") as lock:
            # Training can take days, so the store is locked only while the inputs are claimed.
            with store.lock():
                checkpoint = pipeline.input(CHECKPOINT, published=True)
                dataset = pipeline.input(DATASET, published=True)
                start, build = _start(store, folder, checkpoint, dataset), _finished(store, settings)
                if not build:
                    write_record(folder / FINETUNE_START, start)
                    # Now, so that an interrupted fine-tune resumes with the same settings.
                    pipeline.save_changes()
            recipe = settings.model_dump(include={"updates", "learning_rate", "batch_frames", "seed"})
            plan = Plan(
                FINETUNED, VERSION, recipe, {CHECKPOINT: checkpoint.identity, DATASET: dataset.identity}
            )
            reused = build is not None
            build = build or Build.seal(folder, plan, _train(folder, settings, checkpoint, dataset, lock))
        metadata = _describe(pipeline, build)
        if build.plan != plan:
            warning = f"{folder} was finished on other data or settings. Raise `updates` to go on with these."
            files.log.warning(warning)
            metadata = {"warning": warning} | metadata
        with store.lock():
            pipeline.record(build, reused)
        yield materialization(build, reused, metadata)


def speak_command(store: Store, name: str) -> str:
    return store.command("speak", f"--name={name}", "--text", "ආයුබෝවන්", "--output", "out.wav")


def export_command(store: Store, name: str) -> str:
    return store.command("export", f"--name={name}", "--output", "voice")


def _finished(store: Store, settings: Settings) -> Build | None:
    build = store.find(FINETUNED, settings.name)
    if build and not build.rehash() and build.manifest(FinetuneManifest).updates >= settings.updates:
        return build
    return None


def _start(store: Store, folder: Path, checkpoint: Build, dataset: Build) -> FinetuneStart:
    """The builds that this fine-tune needs kept. Refuses to go on from another start than it had."""
    if dataset.plan.inputs[VOCAB] != checkpoint.state.files["vocab.txt"]:
        remedy = f"Run `{store.command('finetune')}`, which rebuilds both"
        raise UserError(checkpoint.path, "was built for another vocab than the dataset", remedy)
    start = {name: checkpoint.state.files[name] for name in MODEL_FILES}
    earlier = (find_record(folder / FINETUNE_START, FinetuneStart) or FinetuneStart()).start
    trained = any(folder.glob("trainer/model_*")) or (folder / MODEL_FILES[0]).exists()
    if trained and earlier != start:
        what = "vocab" if earlier.get("vocab.txt") != start["vocab.txt"] else "checkpoint"
        remedy = "Set `name` to start a new fine-tune, or go back to the inputs that this one began with"
        raise UserError(folder, f"was started from another {what}, so it will not be resumed", remedy)
    builds = {CHECKPOINT: checkpoint.key, DATASET: dataset.key, SNAPSHOT: checkpoint.plan.inputs[SNAPSHOT]}
    return FinetuneStart(builds, start)


def _train(
    folder: Path, settings: Settings, checkpoint: Build, dataset: Build, lock: int
) -> FinetuneManifest:
    work = folder / "trainer"
    work.mkdir(exist_ok=True)
    if strays := [path for path in work.glob("pretrained_*") if not path.is_symlink()]:
        raise UserError(strays[0], "could be taken by f5-tts for the starting checkpoint", "Move it away")
    files.point_link(work / "pretrained_model.safetensors", checkpoint.path)
    # f5-tts leaves out, without a word, any clip that is longer than a batch.
    frames = (
        dataset.manifest(DatasetManifest).longest * MEL_SPEC["target_sample_rate"] / MEL_SPEC["hop_length"]
    )
    arguments = TrainerArguments(
        folder=str(work),
        architecture=str(checkpoint.folder / "architecture.yaml"),
        vocab=str(checkpoint.folder / "vocab.txt"),
        dataset=str(dataset.folder),
        updates=settings.updates,
        learning_rate=settings.learning_rate,
        batch_frames=max(settings.batch_frames, math.ceil(frames) + 1),
        save_every=settings.save_every,
        seed=settings.seed,
    )
    train(arguments, settings.processes, lock)
    ema, (main, *copied) = open_weights(work / LAST), MODEL_FILES
    hashes = {name: files.copy(checkpoint.folder / name, folder / name) for name in copied}
    hashes[main] = write_safetensors(folder / main, ema.layout(), ema.chunks, {"format": "pt"})
    base, updates = checkpoint.manifest(CheckpointManifest), int(ema.load("step"))
    return FinetuneManifest(
        main, hashes, base.source, base.revision, base.stand_in, base.licence, updates, arguments.warmup
    )


def _describe(run: Run, build: Build) -> Metadata:
    manifest, entries = build.manifest(FinetuneManifest), read_losses(build.folder / "trainer")
    losses = [(entry["update"], entry["loss"]) for entry in entries if "loss" in entry]
    held_out = [(entry["update"], entry["validation"]) for entry in entries if "validation" in entry]
    metadata: Metadata = {"stand-in": NOTICE} if manifest.stand_in else {}
    metadata |= {
        "updates": manifest.updates,
        "warm-up updates": manifest.warmup,
        "log": build.folder / "trainer/trainer.log",
        "next": speak_command(run.store, build.key),
    }
    if losses:
        step = math.ceil(len(losses) / _MOST_POINTS)
        spans = [losses[at : at + step] for at in range(0, len(losses), step)]
        curves = {
            "training": [(s[-1][0], fmean(loss for _, loss in s)) for s in spans],
            "validation": held_out,
        }
        metadata["loss curve"] = plot(run.store, build, lambda: lines("Loss by update", curves))
    if held_out:
        first, last = held_out[0][1], held_out[-1][1]
        metadata |= {"validation loss at the start": first, "validation loss": last}
        run.notice(f"Validation loss: {first:.4f} to {last:.4f} in {manifest.updates} updates")
    return metadata
