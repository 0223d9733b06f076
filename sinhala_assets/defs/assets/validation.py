"""q4nx_validation_report and q4nx_pair_report: our q4nx file, or anyone's, against its reference."""

from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from sinhala_assets.defs.assets.q4nx import Q4nxManifest
from sinhala_assets.defs.assets.sources import IMPLIED, observe_reference
from sinhala_assets.defs.runtime.checks import Check, checked_asset, require_equal
from sinhala_assets.defs.runtime.metadata import Metadata, image, link, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.errors import UserError, first_few
from sinhala_assets.files import log, sha256_json, stamp
from sinhala_assets.hub.q4nx import read_side
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.ema_layout import ema_layout, q4nx_layout
from sinhala_assets.names import CONVERSION_JOB, PAIR_REPORT, Q4NX, REFERENCE, REPORT, STAND_IN_NOTICE
from sinhala_assets.records import read_record
from sinhala_assets.reports import validation as reports
from sinhala_assets.reports.validation import (
    NO_RUNTIME,
    Report,
    Status,
    faults_of,
    local_pair_files,
    write_comparison,
)
from sinhala_assets.settings import Settings, absolute
from sinhala_assets.store import Build, BuildPlan, Doubt, Verdict
from sinhala_assets.weights.q4nx.pair import Side, verify_tiles

VERSION = "1"
_DIFFERENCES = ("status", "converted", "reference", "tensor")
_DETAILS = ("missing:", "unexpected:", "differs:", "tensors:", "data bytes:", "decode:", "weights:")
_PAIR_VERSION = "3"


def header_well_formed(run: Run, build: Build) -> Verdict:
    """The headers of the converted file and of the reference are well formed."""
    sides = _sides_now(run, build)
    if faults := faults_of(*sides):
        return Verdict(False, " ".join(faults.values()))
    _require_up_to_date(run, build, *sides)
    return Verdict(True, "both headers are well formed")


def reference_layout(run: Run, build: Build) -> Verdict:
    """Both hold the same tensors, dtypes and shapes, and their tiles have the same flavour and order.
    Where a pair is given its `source`, every tile also decodes to that."""
    converted, reference = _sides_now(run, build)
    if faults := faults_of(converted, reference):
        return Verdict(False, f"Not compared. {' '.join(faults.values())}")
    remedy = "Check that the reference is the right model's; the asset's page lists every tensor"
    require_equal(converted.location, converted.layout, reference.layout, reference.location, remedy)
    count = len(converted.layout)
    message = f"all {count} tensors of {converted.location} match {reference.location} in layout"
    source = build.plan.recipe.get("source")
    decoded = None
    if reference.header:
        tiles = verify_tiles(converted, reference, source)
        if not tiles.agrees:
            right = reference.encodings[tiles.other_encoding[0]]
            values = " and ".join(f"`{key}` to {value}" for key, value in vars(right).items() if value)
            convert = f"Set {values}, and run the job {CONVERSION_JOB}"
            remedy = convert if build.asset == REPORT else f"Pack it again as {right}"
            raise UserError(converted.location, tiles.encoding, remedy)
        decoded = tiles.fidelity
        if decoded and decoded.problems:
            cause = f"does not decode to {source}: {first_few(decoded.problems)}"
            remedy = "Check that `source` is this model, with the same names"
            raise UserError(converted.location, cause, remedy)
        message += f"; {tiles.encoding}" + (f"; {decoded.lines()[-1]}" if decoded else "")
    _require_up_to_date(run, build, converted, reference)
    if decoded and decoded.not_checked:
        return Verdict(False, f"{message}. {first_few(decoded.not_checked)}", doubt=Doubt.CANNOT_TELL)
    if differing := read_record(build.path, Report).other_weights:
        message += f"; the weights of {differing} differ, and only a `source` can show whether they are right"
    return Verdict(True, message)


CHECKS = [Check(header_well_formed), Check(reference_layout)]


@checked_asset(CHECKS, [Q4NX, REFERENCE], VERSION, "q4nx", "pandas", publishes=True)
def q4nx_validation_report(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """The header and layout of `q4nx_model` against a reference, tensor by tensor. When it passes,
    `current` moves to the new checkpoint. To validate any other file, use `q4nx_pair_report`."""
    settings = pipeline.settings
    observed = observe_reference(settings)
    yield observed
    model = pipeline.input(Q4NX)
    sides = read_side(str(model.path)), _reference(pipeline, settings.q4nx_reference or IMPLIED)
    inputs = {Q4NX: model.identity, "headers": _what_is_compared(*sides)}
    errors = model.state.verdicts["decodes_to_source"].data["errors"]
    build, reused = pipeline.build(
        lambda: BuildPlan(REPORT, VERSION, recipe(settings), inputs),
        lambda folder: write_comparison(folder, *sides, errors=errors, notes=[NO_RUNTIME]),
    )
    if model.manifest(Q4nxManifest).stand_in:
        pipeline.result(STAND_IN_NOTICE)
    pipeline.result(f"Report: {build.folder / 'report.html'} (no NPU runtime loads an F5 q4nx today)")
    yield materialization(build, reused, _describe(pipeline, build), observed)


def recipe(settings: Settings) -> dict[str, Any]:
    """Returns what the build depends on, besides its input assets."""
    reference = settings.q4nx_reference
    return {"reference": reference, "stamp": stamp(Path(reference)) if reference else None}


def _reference(run: Run, location: str) -> Side:
    if location != IMPLIED:
        return read_side(location)
    tokens = run.input(Q4NX).manifest(Q4nxManifest).tokens
    ema = ema_layout(run.store, load_architecture(run.settings.architecture), tokens)
    return Side(IMPLIED, q4nx_layout(ema))


def _what_is_compared(converted: Side, reference: Side) -> str:
    """What was compared, as one hash. A file can change under the same name."""
    sides = {"converted": converted, "reference": reference}
    locations = {name: side.location for name, side in sides.items()}
    layouts = {name: side.layout for name, side in sides.items() if not side.fault}
    compared: list[object] = [locations, [layouts, faults_of(converted, reference)]]
    if converted.header and reference.header:
        tiles = verify_tiles(converted, reference)
        compared += [tiles.encoding, *tiles.other_encoding]
    return sha256_json(compared + [side.remote.digest for side in sides.values() if side.remote])


def _sides_now(run: Run, build: Build) -> tuple[Side, Side]:
    """The files that this report compared, which the settings may no longer name."""
    report = read_record(build.path, Report)
    converted = report.converted
    if build.asset == REPORT:
        converted = str(run.store.read(Q4NX, Path(converted).parent.name).path)
    return read_side(converted), _reference(run, report.reference)


def _require_up_to_date(run: Run, build: Build, converted: Side, reference: Side) -> None:
    # A pair's files are not ours, so only their times can show a replacement that has the same header.
    files = local_pair_files(build.plan.recipe) if build.asset == PAIR_REPORT else []
    replaced = [str(file) for file in files if file.stat().st_ctime > build.state.used]
    if replaced or _what_is_compared(converted, reference) != build.plan.inputs["headers"]:
        cause = "changed after this report was made" if replaced else "is no report of the files as they are"
        raise UserError(" and ".join(replaced) or build.path, cause, run.store.remedy(build.asset))


def _describe(run: Run, build: Build) -> Metadata:
    report = read_record(build.path, Report)
    differing = [row for row in report.tensors if row.status not in (Status.MATCH, Status.NOT_COMPARED)]
    # The page is narrow, so the shapes are short and a long name comes last.
    differences = (
        (str(row.status), _short(row.dtype and f"{row.dtype} {row.shape}"), _short(row.reference), row.tensor)
        for row in differing
    )
    details = "; ".join(line for line in report.summary if not line.startswith(_DETAILS))
    metadata: Metadata = {
        "result": report.verdict,
        "report": link(run, "pair" if build.asset == PAIR_REPORT else "validation", build=build.key),
        "differences": "not compared" if report.malformed else table(_DIFFERENCES, differences),
        "details": details,
        "converted": report.converted,
        "reference": report.reference,
        "page": build.folder / "report.html",
        "all tensors": build.folder / "tensors.csv",
        "what this proves": " ".join(report.notes),
    }
    if svg := reports.svg_in((build.folder / "report.html").read_text(encoding="utf-8")):
        metadata["decode error by layer"] = image(svg)
    return metadata


def _short(entry: str | None) -> str:
    return entry.replace(", ", "×").replace("[", "").replace("]", "") if entry else "absent"


class PairConfig(dg.Config):
    converted: str = Field(default="", description="The absolute path of any converted q4nx file.")
    reference: str = Field(default="", description="Its reference, or hf://OWNER/REPO[@REVISION]/FILE.")
    source: str = Field(default="", description="Optional: the weights to decode it against.")


def _skipped(context: dg.AssetExecutionContext, run: Run, config: PairConfig) -> list[str]:
    if len(steps_of(context)) == 1 or config.converted or config.reference:
        return []
    log.info("Skipped %s, which has not been given a pair", PAIR_REPORT)
    return [PAIR_REPORT]


@checked_asset(CHECKS, [], _PAIR_VERSION, "q4nx", "q4nx", skips=_skipped)
def q4nx_pair_report(context: dg.AssetExecutionContext, pipeline: Pipeline, config: PairConfig) -> Events:
    """The validation report of any converted q4nx against its reference, such as a Llama or Qwen model
    for FastFlowLM. Give `converted` and `reference` in the launchpad, and `source` to decode it too; with
    none, it validates the last pair again. It has no bearing on the pipeline's own validation."""
    store = pipeline.store
    given = config.model_dump()
    last = store.find(PAIR_REPORT, pipeline.keys().get(PAIR_REPORT))
    if last and not any(given.values()):
        given = {name: last.plan.recipe.get(name, "") for name in given}
    if not (given["converted"] and given["reference"]):
        raise UserError("the launchpad", "a pair needs `converted` and `reference`", "Give both")
    pair = {name: absolute(location, store.root) for name, location in given.items() if location}
    sides = read_side(pair["converted"]), read_side(pair["reference"])

    def plan() -> BuildPlan:
        # A file that was replaced is another file, even with the same header.
        stamps = {"stamps": [stamp(file) for file in local_pair_files(pair)]}
        return BuildPlan(PAIR_REPORT, _PAIR_VERSION, pair | stamps, {"headers": _what_is_compared(*sides)})

    build, reused = pipeline.build(
        plan, lambda folder: write_comparison(folder, *sides, pair.get("source"), is_a_pair=True)
    )
    yield materialization(build, reused, _describe(pipeline, build))
