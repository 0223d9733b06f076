"""Runs an asset's checks. They share its step, which keeps a run quick, and can also run alone."""

import re
from collections.abc import Callable, Container
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import dagster as dg
from safetensors import SafetensorError, safe_open

from sinhala_assets.defs.runtime.internals import checks_of_job, last_evaluation
from sinhala_assets.defs.runtime.metadata import Metadata, result_metadata, with_short_paths
from sinhala_assets.defs.runtime.run import Events, Run, end_if_cancelled, failure
from sinhala_assets.errors import CircumstanceError, DamagedError, UserError, explained, printable
from sinhala_assets.names import AUDITING, CONVERSION, FINETUNED, PAIR_REPORT, REPORTS
from sinhala_assets.store import Build, Verdict
from sinhala_assets.weights.formats import INDEX_SUFFIX, open_weights
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.layout import Comparison

# Bad recordings are found before anything is downloaded, and `current` moves before days of training.
_PRIORITIES = dict.fromkeys(AUDITING, 1) | {FINETUNED: -1}


@dataclass(frozen=True)
class Check:
    """`function` gives the check its name and description. It fails it by its Verdict or by a UserError."""

    function: Callable[[Run, Any], Verdict]
    blocking: bool = True
    # An asset that the build is not made from. A pass holds for the build of it that its data names.
    also_reads: str = ""

    @property
    def name(self) -> str:
        """The name that Dagster shows."""
        return self.function.__name__

    def blocks(self, verdict: Verdict) -> bool:
        """Says whether a verdict stops the run. One with a doubt only warns."""
        return self.blocking and not verdict.passed and not verdict.doubt


def asset_step(
    name: str, checks: list[Check], deps: list[str], version: str, group: str, kind: str, skips: bool = True
) -> Callable[[Callable[..., Events]], dg.AssetsDefinition]:
    """Declares an asset and its checks as one step, which may run the checks alone, or skip the asset."""
    return dg.multi_asset(
        specs=[dg.AssetSpec(name, deps=deps, kinds={kind}, code_version=version, skippable=skips)],
        check_specs=[
            dg.AssetCheckSpec(c.name, asset=name, description=c.function.__doc__, blocking=c.blocking)
            for c in checks
        ],
        group_name=group,
        can_subset=True,
        hooks={end_if_cancelled},
        op_tags={"dagster/priority": _PRIORITIES.get(name, 0)},
    )


def checked_asset(
    checks: list[Check],
    deps: list[str],
    version: str,
    group: str,
    kind: str,
    skips: Callable[..., list[str]] | None = None,
    publishes: bool = False,
) -> Callable[[Callable[..., Events]], dg.AssetsDefinition]:
    """Makes an asset of a function that builds it. The checks follow in the same step, or run alone.

    `skips` gets the function's arguments, and names the assets that this run leaves out. An asset that
    `publishes` moves `current` once its checks have passed.
    """

    def define(build: Callable[..., Events]) -> dg.AssetsDefinition:
        @wraps(build)
        def step(context: dg.AssetExecutionContext, pipeline: Run, **config: Any) -> Events:
            with pipeline.working(context):
                skipped = skips(context, pipeline, **config) if skips else []
                if skipped:
                    yield from _repeat_failures(context, skipped)
                    for asset in skipped:
                        pipeline.finish(context, asset)
                    return
                if context.selected_asset_keys:
                    with pipeline.store.attempting(name) if name in REPORTS else nullcontext():
                        yield from build(context, pipeline, **config)
                yield from _run_checks(context, pipeline, checks)
                if publishes:
                    pipeline.request_publication(context)

        name = build.__name__
        return asset_step(name, checks, deps, version, group, kind, bool(skips))(step)

    return define


def _repeat_failures(context: dg.AssetExecutionContext, assets: list[str]) -> Events:
    """Dagster shows a check that a run left out as grey, which would hide that it had failed."""
    for key in (key for key in checks_of_job(context) if key.asset_key.path[0] in assets):
        last = last_evaluation(context.instance, key)
        if last and not last.passed:
            note = "in an earlier run; this one skipped the asset"
            metadata: Metadata = {**last.metadata, "evaluated": note}
            yield dg.AssetCheckEvaluation(
                key.asset_key, key.name, False, metadata, severity=last.severity, description=last.description
            )


def _run_checks(context: dg.AssetExecutionContext, run: Run, checks: list[Check]) -> Events:
    """Reports the selected checks, and fails the step if a blocking one has failed."""
    asset = context.op_def.name
    selected = _selected(context, checks)
    with run.store.asset_lock(asset):
        try:
            build = run.store.open(asset, run.keys().get(asset))
        except UserError as error:
            yield from report_checks(context, checks, {c.name: Verdict(False, str(error)) for c in selected})
            return
        # A reused build keeps its passes. Checks that run alone trust nothing, not even the stamps.
        is_alone = not context.selected_asset_keys
        build.rehash(everything=is_alone)
        known = build.state.verdicts
        earlier = [check.name for check in selected if not is_alone and _still_passes(check, run, known)]
        due = [check for check in selected if check.name not in earlier]
        known |= {check.name: verdict_of(check, run, build) for check in due}
        build.state.passed = all(
            c.name in known and not c.blocks(known[c.name]) for c in checks if c.blocking
        )
        build.save()
        # A conversion's good builds are pruned once it is published.
        if asset != PAIR_REPORT and not (build.is_usable and asset in CONVERSION):
            with run.store.lock():
                run.store.prune(asset, run.settings.keep_builds)
    yield from report_checks(context, checks, known, earlier)


def _still_passes(check: Check, run: Run, known: dict[str, Verdict]) -> bool:
    verdict = known.get(check.name)
    if verdict and check.also_reads:
        other = run.optional_input(check.also_reads)
        return bool(other and verdict.passed and verdict.data.get(check.also_reads) == other.identity)
    return bool(verdict and verdict.passed)


def _selected(context: dg.AssetExecutionContext, checks: list[Check]) -> list[Check]:
    names = {key.name for key in context.selected_asset_check_keys}
    return [check for check in checks if check.name in names]


def report_checks(
    context: dg.AssetExecutionContext,
    checks: list[Check],
    verdicts: dict[str, Verdict],
    earlier: Container[str] = (),
) -> Events:
    """Reports verdicts to Dagster. `earlier` names the checks that were not run again."""
    blocking = []
    for check in _selected(context, checks):
        verdict = verdicts[check.name]
        reused = {"evaluated": "earlier, on these same bytes"} if check.name in earlier else {}
        is_grave = check.blocking and not verdict.doubt
        yield dg.AssetCheckResult(
            asset_key=context.op_def.name,
            check_name=check.name,
            passed=verdict.passed,
            description=as_markdown(with_short_paths(verdict.message)),
            metadata=result_metadata(verdict.message) | reused,
            severity=dg.AssetCheckSeverity.ERROR if is_grave else dg.AssetCheckSeverity.WARN,
        )
        if check.blocks(verdict):
            blocking.append(verdict.message)
    if blocking:
        raise failure(context, "\n".join(dict.fromkeys(blocking)), may_retry=False)


def as_markdown(message: str) -> str:
    """Escapes a message for the UI, which renders Markdown. Code spans stay."""
    return re.sub(r"(`[^`\n]+`)|[\\`*\[<&~]|\b_|_\b", lambda found: found[1] or f"\\{found[0]}", message)


def verdict_of(check: Check, run: Run, subject: object) -> Verdict:
    """Runs a check. It fails on a damaged build, and then names the damaged file."""
    fault = None
    try:
        verdict = check.function(run, subject)
    except CircumstanceError:
        raise
    except (UserError, FileNotFoundError) as caught:
        fault = explained(caught)
        verdict = Verdict(False, str(fault))
    if not isinstance(subject, Build):
        return verdict
    try:
        run.store.verified(subject)
    except DamagedError as damage:
        if fault and Path(fault.subject) in {subject.folder / name for name in subject.touched()}:
            is_there = Path(fault.subject).exists()
            damage.subject = fault.subject
            damage.cause = f"{fault.cause}; it changed after it was written" if is_there else "is gone"
        return Verdict(False, str(damage))
    return verdict


def require_equal(subject: object, layout: Layout, reference: Layout, what: str, remedy: str) -> None:
    """Raises an error that lists how a layout differs from the reference, which is `what`."""
    comparison = Comparison(layout, reference)
    if not comparison.matches:
        differences = "; ".join(comparison.differences(5)) or "it holds no tensors"
        raise UserError(subject, f"does not have the layout of {what}: {differences}", remedy)


def well_formed(path: Path) -> str:
    """Opens weights with our reader and, where it applies, with the safetensors library too."""
    weights = open_weights(path)
    summary = f"{path.name}: {len(weights.names())} tensors"
    if weights.format not in ("safetensors", "q4nx"):
        return summary
    theirs: Layout = {}
    for file in (file for file in weights.files if not file.name.endswith(INDEX_SUFFIX)):
        try:
            with safe_open(file, "numpy") as opened:
                slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
        except SafetensorError as error:
            cause = f"is refused by the safetensors library ({printable(str(error))})"
            raise UserError(file, cause, "Report this as a bug, since our own reader took it") from None
        theirs |= {name: (part.get_dtype(), tuple(part.get_shape())) for name, part in slices.items()}
    if theirs != weights.layout():
        raise UserError(path, "is read otherwise by the safetensors library", "Report this as a bug")
    return f"{summary}, as the safetensors library reads it too"
