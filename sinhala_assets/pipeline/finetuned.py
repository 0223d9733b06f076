"""finetuned_model. It lives in a folder of its own, which is resumed and never pruned."""

import math
import shlex
from pathlib import Path
from statistics import fmean
from typing import Any

from sinhala_assets import files
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.f5.architecture import MEL_SPEC
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.training import LAST, Job, read_losses, train
from sinhala_assets.pipeline.checkpoint import MODEL_FILES
from sinhala_assets.pipeline.display import Metadata, lines
from sinhala_assets.pipeline.step import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT, VOCAB, Step
from sinhala_assets.store import FINETUNE_RECORD, Build, Written, read_versioned, write_versioned
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.writers import write_safetensors

_MOST_POINTS = 300


class FinetunedModel(Step):
    name, version, group = FINETUNED, "1", "finetuning"
    description = (
        "The checkpoint fine-tuned on the dataset by f5-tts's own Trainer, on every GPU there is. "
        "An interrupted run resumes from its last save."
    )
    needs = (CHECKPOINT, DATASET)
    prefers_published = True

    @property
    def folder(self) -> Path:
        return self.store.finetunes / self.settings.name

    def recipe(self) -> dict[str, Any]:
        return {
            key: getattr(self.settings, key) for key in ("updates", "learning_rate", "batch_frames", "seed")
        }

    def make(self) -> tuple[Build, bool]:
        """Training can take days, so the store is locked only while the inputs are claimed."""
        lock = self.folder / ".lock"
        if files.is_locked(lock):
            raise CircumstanceError(self.folder, "is being trained right now", "Wait, or give another --name")
        with files.locked(lock) as self._lock:
            with self.store.lock():
                origin = {
                    "asset": self.name,
                    "version": self.version,
                    "recipe": self.recipe(),
                    "inputs": self.made_from(),
                }
                record, build = self._record(), Build(self.folder)
                if (
                    build
                    and build.manifest.get("updates", 0) >= self.settings.updates
                    and not build.altered()
                ):
                    if any(build.manifest[key] != origin[key] for key in ("inputs", "recipe")):
                        files.log.warning(
                            "%s is finished. Raise --updates to go on with new data or settings.", self.folder
                        )
                    return build, True
                # The store keeps the builds for as long as this file names them.
                write_versioned(self.folder / FINETUNE_RECORD, record)
            return Build.seal(self.folder, origin, self.write(self.folder)), False

    def _record(self) -> dict[str, Any]:
        """What this fine-tune stands on. Refuses to go on from another start than it had."""
        checkpoint, dataset = self.inputs[CHECKPOINT], self.inputs[DATASET]
        if dataset.manifest["inputs"][VOCAB] != checkpoint.hashes["vocab.txt"]:
            cause = "was built for another vocab than the dataset"
            raise UserError(checkpoint.path, cause, "Run `sinhala-assets finetune`, which rebuilds both")
        start = {name: checkpoint.hashes[name] for name in MODEL_FILES}
        earlier = read_versioned(self.folder / FINETUNE_RECORD).get("start", {})
        trained = any(self.folder.glob("trainer/model_*")) or (self.folder / MODEL_FILES[0]).exists()
        if trained and earlier != start:
            what = "vocab" if earlier.get("vocab.txt") != start["vocab.txt"] else "checkpoint"
            remedy = "Start a new fine-tune with --name, or go back to the inputs that this one began with"
            raise UserError(
                self.folder, f"was started from another {what}, so it will not be resumed", remedy
            )
        builds = {
            CHECKPOINT: checkpoint.key,
            DATASET: dataset.key,
            SNAPSHOT: checkpoint.manifest["inputs"][SNAPSHOT],
        }
        return {"builds": builds, "start": start}

    def write(self, folder: Path) -> Written:
        checkpoint, dataset, settings = self.inputs[CHECKPOINT], self.inputs[DATASET], self.settings
        work = folder / "trainer"
        work.mkdir(exist_ok=True)
        if strays := [path for path in work.glob("pretrained_*") if not path.is_symlink()]:
            raise UserError(strays[0], "could be taken by f5-tts for the starting checkpoint", "Move it away")
        files.point_link(work / "pretrained_model.safetensors", checkpoint.path)
        # f5-tts leaves out, without a word, any clip that is longer than a batch.
        longest = math.ceil(
            dataset.manifest["longest"] * MEL_SPEC["target_sample_rate"] / MEL_SPEC["hop_length"]
        )
        job = Job(
            folder=str(work),
            architecture=str(checkpoint.folder / "architecture.yaml"),
            vocab=str(checkpoint.folder / "vocab.txt"),
            dataset=str(dataset.folder),
            updates=settings.updates,
            learning_rate=settings.learning_rate,
            batch_frames=max(settings.batch_frames, longest + 1),
            save_every=settings.save_every,
            seed=settings.seed,
        )
        train(job, settings.processes, self._lock)
        ema = open_weights(work / LAST)
        hashes = {
            name: files.write_chunks(folder / name, [(checkpoint.folder / name).read_bytes()])
            for name in MODEL_FILES[1:]
        }
        hashes[MODEL_FILES[0]] = write_safetensors(
            folder / MODEL_FILES[0], ema.layout(), ema.chunks, {"format": "pt"}
        )
        details = {key: checkpoint.manifest[key] for key in ("source", "revision", "stand_in", "licence")}
        return Written(
            MODEL_FILES[0], hashes, details | {"updates": int(ema.load("step")), "warmup": job.warmup}
        )

    def describe(self, build: Build) -> Metadata:
        entries = read_losses(build.folder / "trainer")
        losses = [(entry["update"], entry["loss"]) for entry in entries if "loss" in entry]
        held_out = [(entry["update"], entry["validation"]) for entry in entries if "validation" in entry]
        speak = ["sinhala-assets", "speak", "--data-dir", str(self.store.root), "--name", self.settings.name]
        metadata: Metadata = {
            "updates": build.manifest["updates"],
            "warm-up updates": build.manifest["warmup"],
            "log": build.folder / "trainer" / "trainer.log",
            "next": f"{shlex.join(speak)} --text TEXT --ref-audio CLIP --ref-text TEXT --output out.wav",
        }
        if losses:
            step = math.ceil(len(losses) / _MOST_POINTS)
            runs = [losses[at : at + step] for at in range(0, len(losses), step)]
            curve = [(run[-1][0], fmean(loss for _, loss in run)) for run in runs]
            metadata["loss curve"] = lines("Loss by update", {"training": curve, "validation": held_out})
        if held_out:
            metadata |= {"validation loss at the start": held_out[0][1], "validation loss": held_out[-1][1]}
        return metadata | ({"stand-in": NOTICE} if build.manifest["stand_in"] else {})
