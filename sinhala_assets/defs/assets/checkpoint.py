"""ema_checkpoint: the weights that f5-tts fine-tunes from."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.convert.checkpoint import CheckpointManifest, write_checkpoint
from sinhala_assets.convert.verify import changed_weights
from sinhala_assets.defs.assets.sources import finetune_command
from sinhala_assets.defs.runtime.checks import Check, checked_asset, require_equal, well_formed
from sinhala_assets.defs.runtime.metadata import Metadata, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, first_few
from sinhala_assets.hub.upstream import BASE_VOCAB
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.ema_layout import ema_layout
from sinhala_assets.model.f5 import f5_versions
from sinhala_assets.names import CHECKPOINT, REPORT, SNAPSHOT, STAND_IN_NOTICE, VOCAB
from sinhala_assets.records import MANIFEST
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, BuildPlan, Verdict
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.formats import open_weights

VERSION = "1"


def header_well_formed(run: Run, build: Build) -> Verdict:
    """Both files open, and the header accounts for every byte."""
    return Verdict(True, "; ".join(map(well_formed, _weight_files(build))))


def reference_layout(run: Run, build: Build) -> Verdict:
    """Names, dtypes and shapes equal those of f5-tts's own EMA(CFM(DiT))."""
    tokens = len(read_vocab(build.folder / "vocab.txt").tokens)
    reference = ema_layout(run.store, load_architecture(run.settings.architecture), tokens).tensors
    for path in _weight_files(build):
        layout = open_weights(path).layout()
        require_equal(path, layout, reference, "f5-tts's EMA", run.store.remedy(CHECKPOINT))
    return Verdict(True, f"all {len(reference)} tensors are as f5-tts's EMA has them")


def weights_preserved(run: Run, build: Build) -> Verdict:
    """Every trained weight equals its source bit for bit, and all are finite."""
    # The snapshot that it was made from, which may not be the latest.
    snapshot = run.store.read(SNAPSHOT, build.plan.inputs[SNAPSHOT])
    tokens = read_vocab(build.folder / "vocab.txt").tokens
    is_reset = build.plan.recipe["embedding"] == "reset"
    kept = None if is_reset else read_vocab(snapshot.folder / BASE_VOCAB).tokens
    paths = _weight_files(build)
    source = open_weights(snapshot.path)
    with ThreadPoolExecutor() as pool:
        written = [open_weights(path) for path in paths]
        found = pool.map(lambda weights: changed_weights(weights, source, tokens, kept), written)
    for path, faults in zip(paths, found, strict=True):
        if faults:
            # A disk can spoil the source without touching its stamp.
            snapshot.rehash(everything=True)
            run.store.verified(snapshot)
            remedy = f"{run.store.remedy(CHECKPOINT)}; if this recurs, check the disk"
            raise UserError(path, first_few(faults), remedy)
    return Verdict(True, "every kept weight equals its source bit for bit, and all are finite")


CHECKS = [Check(header_well_formed), Check(reference_layout), Check(weights_preserved)]


@checked_asset(CHECKS, [SNAPSHOT, VOCAB], VERSION, "conversion", "pytorch")
def ema_checkpoint(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """The EMA checkpoint that f5-tts fine-tunes from, as .safetensors and .pt, with its vocab and
    manifest. Trained weights are kept bit for bit; each Sinhala letter gets an embedding row."""
    snapshot = pipeline.input(SNAPSHOT)
    vocab = pipeline.input(VOCAB)
    inputs = {SNAPSHOT: snapshot.identity, VOCAB: vocab.identity}
    build, reused = pipeline.build(
        lambda: BuildPlan(CHECKPOINT, VERSION, recipe(pipeline.settings), inputs),
        lambda folder: write_checkpoint(folder, pipeline.settings, snapshot, vocab),
    )
    yield materialization(build, reused, _describe(pipeline, build))


def recipe(settings: Settings) -> dict[str, Any]:
    """Returns what the build depends on, besides its input assets."""
    return {
        "embedding": settings.embedding,
        "seed": settings.seed,
        "write_pt": settings.write_pt,
        "architecture": asdict(load_architecture(settings.architecture)),
        "libraries": f5_versions(),
    }


def _describe(run: Run, build: Build) -> Metadata:
    manifest = build.manifest(CheckpointManifest)
    metadata: Metadata = {"stand-in": STAND_IN_NOTICE} if manifest.stand_in else {}
    metadata |= {
        "embedding": manifest.settings["embedding"],
        "manifest": build.folder / MANIFEST,
        "stable path": run.store.current,
        "published": f"The stable path moves here when {REPORT} passes on this build, or a fine-tune starts.",
        "next": finetune_command(run.store, run.settings),
        "tensor accounting": table(list(manifest.tensors), [manifest.tensors.values()]),
        "embedding rows by source": table(list(manifest.row_sources), [manifest.row_sources.values()]),
        "licence": manifest.licence,
    }
    return metadata


def _weight_files(build: Build) -> list[Path]:
    return [build.folder / name for name in build.state.files if name.startswith("model.")]
