"""q4nx_validation_report, of the pipeline's own model, and q4nx_pair_report, of anyone's two files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from sinhala_assets.defs.checks import Check, check_specs, require_equal, run_checks
from sinhala_assets.defs.metadata import Metadata, image, materialization, table
from sinhala_assets.defs.q4nx import Q4nxManifest
from sinhala_assets.defs.run import Events, Run, steps_of
from sinhala_assets.defs.sources import IMPLIED, observe_reference
from sinhala_assets.errors import UserError, some
from sinhala_assets.f5.architecture import load_architecture
from sinhala_assets.f5.bridge import real_ema
from sinhala_assets.files import log, sha256_json, stamp
from sinhala_assets.names import CONVERSION, DATASET, PAIR_REPORT, Q4NX, REFERENCE, REPORT, SNAPSHOT
from sinhala_assets.pair import Side, read_side, verify_tiles
from sinhala_assets.reports import validation as reports
from sinhala_assets.reports.validation import NO_RUNTIME, WHAT_A_MATCH_PROVES, WHAT_TILES_PROVE, Report
from sinhala_assets.settings import Settings, absolute
from sinhala_assets.store.build import Build
from sinhala_assets.store.records import Contents, Plan, Verdict, read_record
from sinhala_assets.weights.formats import local_files
from sinhala_assets.weights.layout import Comparison

VERSION = "1"
_DETAILS = ("missing:", "unexpected:", "differs:", "tensors:", "data bytes:", "decode:")


class PairConfig(dg.Config):
    converted: str = Field(default="", description="The absolute path of any converted q4nx file.")
    reference: str = Field(
        default="", description="Its reference: a path, or hf://OWNER/REPO[@REVISION]/FILE."
    )
    source: str = Field(
        default="", description="The weights it was made from, to decode it against. Optional."
    )


class ReportConfig(dg.Config):
    converted: str = Field(default="", description=f"Leave it empty; {PAIR_REPORT} is the asset for a pair.")
    reference: str = Field(default="", description="Leave it empty; the setting `q4nx_reference` names ours.")


def header_well_formed(run: Run, build: Build) -> Verdict:
    """The headers of the converted file and of the reference are well formed."""
    sides = _sides_now(run, build)
    if faults := _faults(*sides):
        return Verdict(False, " ".join(faults.values()))
    _require_up_to_date(run, build, *sides)
    return Verdict(True, "both headers are well formed")


def reference_layout(run: Run, build: Build) -> Verdict:
    """Both hold the same tensors, dtypes and shapes, and their tiles have the same flavour and order.
    Where a pair is given its `source`, every tile also decodes to that."""
    converted, reference = _sides_now(run, build)
    if faults := _faults(converted, reference):
        return Verdict(False, f"Not compared. {' '.join(faults.values())}")
    remedy = "Check that the reference is the right model's; the asset's page lists every tensor"
    require_equal(converted.location, converted.layout, reference.layout, reference.location, remedy)
    message = f"all {len(converted.layout)} tensors of {converted.location} match {reference.location}"
    source, decoded = build.plan.recipe.get("source"), None
    if reference.header:
        tiles = verify_tiles(converted, reference, source)
        if not tiles.agrees:
            how = "Set `flavour` and `order`" if build.asset == REPORT else "Convert it again"
            raise UserError(converted.location, tiles.encoding, f"{how} to match {reference.location}")
        if (decoded := tiles.fidelity) and decoded.problems:
            cause = f"does not decode to {source}: {some(decoded.problems)}"
            raise UserError(
                converted.location, cause, "Check that `source` is this model, with the same names"
            )
        message += f"; {tiles.encoding}" + (f"; {decoded.lines()[-1]}" if decoded else "")
    _require_up_to_date(run, build, converted, reference)
    if decoded and decoded.not_checked:
        return Verdict(False, f"{message}. {some(decoded.not_checked)}", {"not_checked": decoded.not_checked})
    return Verdict(True, message)


CHECKS = [Check(header_well_formed), Check(reference_layout)]


@dg.multi_asset(
    specs=[
        dg.AssetSpec(REPORT, deps=[Q4NX, REFERENCE], kinds={"pandas"}, code_version=VERSION, skippable=True)
    ],
    check_specs=check_specs(REPORT, CHECKS),
    group_name="q4nx",
    can_subset=True,
)
def q4nx_validation_report(
    context: dg.AssetExecutionContext, config: ReportConfig, pipeline: dg.ResourceParam[Run]
) -> Events:
    """The header and layout of `q4nx_model` against a reference, tensor by tensor. When it passes,
    `current` moves to the new checkpoint. To validate any other file, use `q4nx_pair_report`."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        if config.converted or config.reference:
            # The first release took a pair here. It is recorded as the pair's, and never stands in for ours.
            log.warning("This is recorded under %s. Next time, materialize that asset.", PAIR_REPORT)
            if context.selected_asset_keys:
                result = _pair_report(pipeline, config.converted, config.reference)
                yield dg.AssetMaterialization(PAIR_REPORT, metadata=result.metadata)
            yield from run_checks(context, pipeline, PAIR_REPORT, CHECKS)
            return
        if context.selected_asset_keys:
            yield (observed := observe_reference(settings))
            model = pipeline.input(Q4NX)
            sides = read_side(str(model.path)), _reference(pipeline, settings.q4nx_reference or IMPLIED)
            inputs = {Q4NX: model.identity, "headers": _headers(*sides)}
            errors = model.state.verdicts["decodes_to_source"].data["errors"]
            build, reused = pipeline.build(
                lambda: Plan(REPORT, VERSION, recipe(settings), inputs),
                lambda folder: _write(folder, *sides, errors=errors, notes=[NO_RUNTIME]),
            )
            yield materialization(build, reused, _describe(build), observed)
        yield from run_checks(context, pipeline, REPORT, CHECKS)
        with store.lock():
            keys, before = pipeline.keys(), store.publication()
            # A run that did not look upstream has not fetched the revision that the settings now name.
            same = SNAPSHOT not in steps_of(context) and keys.get(SNAPSHOT) == before.builds.get(SNAPSHOT)
            store.publish(keys, before.revision if same else settings.revision)
            for asset in (*CONVERSION, DATASET):
                store.prune(asset, settings.keep_builds)


@dg.multi_asset(
    specs=[dg.AssetSpec(PAIR_REPORT, kinds={"q4nx"}, code_version=VERSION, skippable=True)],
    check_specs=check_specs(PAIR_REPORT, CHECKS),
    group_name="q4nx",
    can_subset=True,
)
def q4nx_pair_report(
    context: dg.AssetExecutionContext, config: PairConfig, pipeline: dg.ResourceParam[Run]
) -> Events:
    """The validation report of any converted q4nx against its reference, such as a Llama or Qwen model
    for FastFlowLM. Give `converted` and `reference` in the launchpad, and `source` to decode it too.
    It needs no IndicF5, and has no bearing on the pipeline's own validation."""
    with pipeline.working(context):
        if len(steps_of(context)) > 1 and not (config.converted or config.reference):
            log.info("Skipped %s, which has not been given a pair", PAIR_REPORT)
            return
        if context.selected_asset_keys:
            yield _pair_report(pipeline, config.converted, config.reference, config.source)
        yield from run_checks(context, pipeline, PAIR_REPORT, CHECKS)


def recipe(settings: Settings) -> dict[str, Any]:
    reference = settings.q4nx_reference
    return {"reference": reference, "stamp": stamp(Path(reference)) if reference else None}


def _pair_report(run: Run, converted: str, reference: str, source: str = "") -> dg.MaterializeResult[None]:
    if not (converted and reference):
        raise UserError("the launchpad", "a pair needs `converted` and `reference`", "Give both")
    given = {"converted": converted, "reference": reference, "source": source}
    pair = {name: absolute(location, run.store.root) for name, location in given.items() if location}
    sides = read_side(pair["converted"]), read_side(pair["reference"])

    def plan() -> Plan:
        # Decoding reads all of the files, so any change to them counts.
        stamps = {"stamps": [stamp(file) for file in _local_files(pair)]} if source else {}
        return Plan(PAIR_REPORT, VERSION, pair | stamps, {"headers": _headers(*sides)})

    build, reused = run.build(plan, lambda folder: _write(folder, *sides, pair.get("source")))
    return materialization(build, reused, _describe(build))


def _reference(run: Run, location: str) -> Side:
    if location != IMPLIED:
        return read_side(location)
    tokens = run.input(Q4NX).manifest(Q4nxManifest).tokens
    ema = real_ema(run.store, load_architecture(run.settings.architecture), tokens)
    # The tile rule is stated again here, so that the reference owes nothing to the packer.
    layout = dict(ema.tensors)
    for name, (dtype, shape) in layout.items():
        if len(shape) == 2 and shape[0] % 32 == shape[1] % 32 == 0 and name not in ema.embeddings:
            layout[name] = "I8", (shape[0] // 32 * math.ceil(shape[1] / 256), 5120)
        elif dtype == "F32":
            layout[name] = "BF16", shape
    return Side(IMPLIED, layout)


def _faults(converted: Side, reference: Side) -> dict[str, str]:
    return {
        name: side.fault for name, side in (("converted", converted), ("reference", reference)) if side.fault
    }


def _headers(converted: Side, reference: Side) -> str:
    """What was compared, as one hash. A file can change under the same name."""
    sides = {"converted": converted, "reference": reference}
    locations = {name: side.location for name, side in sides.items()}
    layouts = {name: side.layout for name, side in sides.items() if not side.fault}
    compared: list[object] = [locations, [layouts, _faults(converted, reference)]]
    if converted.header and reference.header:
        compared.append(verify_tiles(converted, reference).encoding)
    return sha256_json(compared)


def _local_files(pair: dict[str, Any]) -> list[Path]:
    files = [Path(pair[side]) for side in ("converted", "reference")]
    return [
        file
        for file in files + (local_files(Path(pair["source"])) if "source" in pair else [])
        if file.exists()
    ]


def _sides_now(run: Run, build: Build) -> tuple[Side, Side]:
    """The files that this report compared, which the settings may no longer name."""
    report = read_record(build.path, Report)
    converted = report.converted
    if build.asset == REPORT:
        converted = str(run.store.whole(run.store.open(Q4NX, Path(converted).parent.name)).path)
    return read_side(converted), _reference(run, report.reference)


def _require_up_to_date(run: Run, build: Build, converted: Side, reference: Side) -> None:
    # A pair's files are not ours, so only their times can show a replacement that has the same header.
    files = _local_files(build.plan.recipe) if build.asset == PAIR_REPORT else []
    replaced = [str(file) for file in files if file.stat().st_ctime > build.state.used]
    if replaced or _headers(converted, reference) != build.plan.inputs["headers"]:
        cause = "changed after this report was made" if replaced else "is no report of the files as they are"
        raise UserError(" and ".join(replaced) or build.path, cause, run.store.remedy(build.asset))


def _write(
    folder: Path,
    converted: Side,
    reference: Side,
    source: str | None = None,
    errors: dict[str, float] | None = None,
    notes: Sequence[str] = (),
) -> Contents:
    comparison, faults = Comparison(converted.layout, reference.layout), _faults(converted, reference)
    ok, summary = comparison.matches and not faults, list(faults.values()) or comparison.lines()
    if converted.header and reference.header:
        tiles = verify_tiles(converted, reference, source)
        ok = ok and not tiles.failed and not (tiles.fidelity and tiles.fidelity.not_checked)
        summary += tiles.lines()
        errors = tiles.fidelity.errors if tiles.fidelity else errors
    report = Report(
        converted=converted.location,
        reference=reference.location,
        ok=ok,
        malformed=faults,
        comparison=None if faults else comparison.as_json(),
        summary=summary,
        notes=[WHAT_TILES_PROVE if reference.header else WHAT_A_MATCH_PROVES, *notes],
        tensors=reports.tensor_rows(comparison, errors or {}, compared=not faults),
    )
    return Contents("report.json", reports.write_report(folder, report))


def _describe(build: Build) -> Metadata:
    report = read_record(build.path, Report)
    # The page is narrow, so the shapes are short and a long name comes last.
    differences = (
        (_short(row.dtype and f"{row.dtype} {row.shape}"), _short(row.reference), row.tensor)
        for row in report.tensors
        if row.status not in ("match", "not compared")
    )
    metadata: Metadata = {
        "result": "; ".join(line for line in report.summary if not line.startswith(_DETAILS)),
        "converted": report.converted,
        "reference": report.reference,
        "page": build.folder / "report.html",
        "all tensors": build.folder / "tensors.csv",
        "what this proves": " ".join(report.notes),
        "differences": table(("converted", "reference", "tensor"), differences),
    }
    if svg := reports.svg_in((build.folder / "report.html").read_text(encoding="utf-8")):
        metadata["decode error by layer"] = image(svg)
    return metadata


def _short(entry: str | None) -> str:
    return entry.replace(", ", "×").replace("[", "").replace("]", "") if entry else "absent"
