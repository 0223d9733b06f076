"""ema_checkpoint: the weights that f5-tts fine-tunes from."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.defs.checks import Check, check_specs, require_equal, run_checks, well_formed
from sinhala_assets.defs.metadata import Metadata, materialization, table
from sinhala_assets.defs.run import Events, Run
from sinhala_assets.defs.sources import finetune_command
from sinhala_assets.errors import UserError, some
from sinhala_assets.f5 import commands, probe
from sinhala_assets.f5.architecture import load_architecture
from sinhala_assets.f5.audit import changed_weights
from sinhala_assets.f5.bridge import f5_versions, open_written, real_ema
from sinhala_assets.f5.convert import Conversion, ConversionRecord, F5Flags, f5_tts_flags
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.start import MODEL_FILES
from sinhala_assets.f5.upstream import BASE_VOCAB
from sinhala_assets.files import LARGE_CHUNK, write_chunks, write_text
from sinhala_assets.names import CHECKPOINT, DATASET, REPORT, SNAPSHOT, VOCAB
from sinhala_assets.overlap import import_all, meanwhile
from sinhala_assets.settings import Settings
from sinhala_assets.store.build import MANIFEST, Build
from sinhala_assets.store.records import ModelManifest, Plan, SnapshotManifest, Verdict
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.formats import open_weights

VERSION = "1"


@dataclass(frozen=True)
class _Lineage(ModelManifest):
    input_sha256: dict[str, Any]
    f5_tts_flags: F5Flags


@dataclass(frozen=True)
class CheckpointManifest(ConversionRecord, _Lineage):
    pass


def header_well_formed(run: Run, build: Build) -> Verdict:
    """Both files open, and the header accounts for every byte."""
    return Verdict(True, "; ".join(map(well_formed, _weight_files(build))))


def reference_layout(run: Run, build: Build) -> Verdict:
    """Names, dtypes and shapes equal those of f5-tts's own EMA(CFM(DiT))."""
    tokens = len(read_vocab(build.folder / "vocab.txt").tokens)
    reference = real_ema(run.store, load_architecture(run.settings.architecture), tokens).tensors
    for path in _weight_files(build):
        require_equal(
            path, open_written(path).layout(), reference, "f5-tts's EMA", run.store.remedy(CHECKPOINT)
        )
    return Verdict(True, f"all {len(reference)} tensors are as f5-tts's EMA has them")


def weights_preserved(run: Run, build: Build) -> Verdict:
    """Every trained weight equals its source bit for bit, and all are finite."""
    # The snapshot that it was made from, which may not be the latest.
    snapshot = run.store.whole(run.store.open(SNAPSHOT, build.plan.inputs[SNAPSHOT]))
    tokens = read_vocab(build.folder / "vocab.txt").tokens
    kept = (
        None if build.plan.recipe["embedding"] == "reset" else read_vocab(snapshot.folder / BASE_VOCAB).tokens
    )
    paths, source = _weight_files(build), open_weights(snapshot.path)
    with ThreadPoolExecutor() as pool:
        found = pool.map(
            lambda written: changed_weights(written, source, tokens, kept), map(open_written, paths)
        )
    for path, faults in zip(paths, found, strict=True):
        if faults:
            # A disk can spoil the source without touching its stamp.
            snapshot.rehash(everything=True)
            run.store.whole(snapshot)
            raise UserError(
                path, some(faults), f"{run.store.remedy(CHECKPOINT)}; if this recurs, check the disk"
            )
    return Verdict(True, "every kept weight equals its source bit for bit, and all are finite")


CHECKS = [Check(header_well_formed), Check(reference_layout), Check(weights_preserved)]


@dg.multi_asset(
    specs=[dg.AssetSpec(CHECKPOINT, deps=[SNAPSHOT, VOCAB], kinds={"pytorch"}, code_version=VERSION)],
    check_specs=check_specs(CHECKPOINT, CHECKS),
    group_name="conversion",
    can_subset=True,
)
def ema_checkpoint(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """The EMA checkpoint that f5-tts fine-tunes from, as .safetensors and .pt, with its vocab and
    manifest. Trained weights are kept bit for bit; each Sinhala letter gets an embedding row."""
    with pipeline.working(context):
        if context.selected_asset_keys:
            snapshot, vocab = pipeline.input(SNAPSHOT), pipeline.input(VOCAB)
            inputs = {SNAPSHOT: snapshot.identity, VOCAB: vocab.identity}
            build, reused = pipeline.build(
                lambda: Plan(CHECKPOINT, VERSION, recipe(pipeline.settings), inputs),
                lambda folder: _write(folder, pipeline.settings, snapshot, vocab),
            )
            yield materialization(build, reused, _describe(pipeline, build))
        yield from run_checks(context, pipeline, CHECKPOINT, CHECKS)


def recipe(settings: Settings) -> dict[str, Any]:
    return {
        "embedding": settings.embedding,
        "seed": settings.seed,
        "write_pt": settings.write_pt,
        "architecture": asdict(load_architecture(settings.architecture)),
        "libraries": f5_versions(),
    }


def _write(folder: Path, settings: Settings, snapshot: Build, vocab_build: Build) -> CheckpointManifest:
    architecture, upstream = load_architecture(settings.architecture), snapshot.manifest(SnapshotManifest)
    vocab, base = read_vocab(vocab_build.path), read_vocab(snapshot.folder / BASE_VOCAB)
    source = open_weights(snapshot.path)
    conversion = Conversion(
        source, architecture, vocab.tokens, base.tokens, settings.embedding, settings.seed, LARGE_CHUNK
    )
    names = ["model.safetensors", "model.pt"] if settings.write_pt else ["model.safetensors"]
    # For the checks of the .pt, and for the report.
    needed_next = [
        "pandas",
        "matplotlib.figure",
        *(["torch"] if settings.write_pt and not probe.is_running() else []),
    ]
    with meanwhile(lambda: import_all(*needed_next)), ThreadPoolExecutor() as pool:
        files = dict(zip(names, pool.map(conversion.write, [folder / name for name in names]), strict=True))
    files["vocab.txt"] = write_chunks(folder / "vocab.txt", [vocab.raw])
    files["architecture.yaml"] = write_text(folder / "architecture.yaml", architecture.as_yaml())
    return CheckpointManifest(
        main="model.safetensors",
        files=files,
        source=upstream.origin.source,
        revision=upstream.origin.commit,
        stand_in=upstream.origin.stand_in,
        input_sha256={"snapshot": upstream.files, "vocab": files["vocab.txt"]},
        f5_tts_flags=f5_tts_flags(architecture, *MODEL_FILES),
        **vars(conversion.record()),
    )


def _describe(run: Run, build: Build) -> Metadata:
    manifest = build.manifest(CheckpointManifest)
    flags = f5_tts_flags(manifest.architecture, *(str(build.folder / name) for name in MODEL_FILES))
    metadata: Metadata = {"stand-in": NOTICE} if manifest.stand_in else {}
    metadata |= {
        "embedding": manifest.settings["embedding"],
        "manifest": build.folder / MANIFEST,
        "stable path": run.store.current,
        "published": f"The stable path moves here when {REPORT} passes on this build. If that is not in "
        "this run, the sensor runs it.",
        "next": finetune_command(run.store, run.settings),
        "tensor accounting": table(list(manifest.tensors), [manifest.tensors.values()]),
        "embedding rows by source": table(list(manifest.row_sources), [manifest.row_sources.values()]),
        "licence": manifest.licence,
        "infer with f5-tts": commands.infer_command(flags),
        "f5-tts's commands need": commands.NEEDS,
    }
    if flags.train:
        metadata["train with f5-tts"] = (
            f"Its --dataset_name needs a dataset. The page of {DATASET} has the command."
        )
    return metadata


def _weight_files(build: Build) -> list[Path]:
    return [build.folder / name for name in build.state.files if name.startswith("model.")]
