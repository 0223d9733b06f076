"""q4nx_model: the checkpoint in q4nx tiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.convert.checkpoint import CheckpointManifest
from sinhala_assets.defs.runtime.checks import Check, checked_asset, well_formed
from sinhala_assets.defs.runtime.metadata import Metadata, materialization
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, first_few
from sinhala_assets.names import CHECKPOINT, Q4NX
from sinhala_assets.records import Contents
from sinhala_assets.reports.validation import NO_RUNTIME
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, BuildPlan, Verdict
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import read_header
from sinhala_assets.weights.q4nx.fidelity import GROUP_LIMIT, measure_fidelity
from sinhala_assets.weights.q4nx.pack import pack
from sinhala_assets.weights.q4nx.tiles import Encoding

VERSION = "1"


@dataclass(frozen=True)
class Q4nxManifest(Contents):
    tokens: int
    stand_in: bool
    licence: str
    note: str


def header_well_formed(run: Run, build: Build) -> Verdict:
    """The header is well formed and accounts for every byte."""
    return Verdict(True, well_formed(build.path))


def decodes_to_source(run: Run, build: Build) -> Verdict:
    """Every group of 32 weights decodes to the checkpoint's, within 4-bit error."""
    checkpoint = run.store.input_of(build, CHECKPOINT)
    if not checkpoint:
        cause = f"the build that {Q4NX} was made from is gone"
        raise UserError(CHECKPOINT, cause, run.store.remedy(CHECKPOINT))
    source = open_weights(run.store.verified(checkpoint).path)
    packed = open_weights(build.path)
    found = measure_fidelity(packed, source, dict.fromkeys(packed.names(), _encoding(build)))
    if faults := found.problems + found.not_checked:
        cause = f"does not decode to the checkpoint: {first_few(faults)}"
        raise UserError(build.path, cause, run.store.remedy(Q4NX))
    message = f"the worst group's relative error is {found.worst_group:.3f}; the limit is {GROUP_LIMIT}"
    return Verdict(True, message, {"errors": found.errors})


CHECKS = [Check(header_well_formed), Check(decodes_to_source)]


@checked_asset(CHECKS, [CHECKPOINT], VERSION, "q4nx", "q4nx")
def q4nx_model(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """The checkpoint in FastFlowLM's 4-bit q4nx tiles. No NPU runtime loads an F5 q4nx today."""
    checkpoint = pipeline.input(CHECKPOINT)
    build, reused = pipeline.build(
        lambda: BuildPlan(Q4NX, VERSION, recipe(pipeline.settings), {CHECKPOINT: checkpoint.identity}),
        lambda folder: _write(folder, pipeline.settings, checkpoint),
    )
    yield materialization(build, reused, _describe(build))


def recipe(settings: Settings) -> dict[str, Any]:
    """Returns what the build depends on, besides its input assets."""
    return {"flavour": settings.flavour} | settings.model_dump(include={"order"}, exclude_defaults=True)


def _write(folder: Path, settings: Settings, checkpoint: Build) -> Q4nxManifest:
    sha256 = pack(open_weights(checkpoint.path), folder / "model.q4nx", settings.flavour, settings.order)
    files = {"model.q4nx": sha256}
    source = checkpoint.manifest(CheckpointManifest)
    return Q4nxManifest("model.q4nx", files, source.tokens, source.stand_in, source.licence, NO_RUNTIME)


def _encoding(build: Build) -> Encoding:
    return Encoding(build.plan.recipe["flavour"], build.plan.recipe.get("order", Settings().order))


def _describe(build: Build) -> Metadata:
    dtypes = [dtype for dtype, _ in read_header(build.path).layout.values()]
    return {
        **vars(_encoding(build)),
        "bytes": build.path.stat().st_size,
        "tiled matrices": dtypes.count("I8"),
        "BF16 tensors": dtypes.count("BF16"),
        "note": NO_RUNTIME,
    }
