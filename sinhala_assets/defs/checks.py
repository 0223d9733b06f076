"""Runs an asset's checks. They share its step, which keeps a run quick, and can also run alone."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import dagster as dg
from safetensors import SafetensorError, safe_open

from sinhala_assets.defs.run import Events, Run, failure
from sinhala_assets.errors import CircumstanceError, DamagedError, UserError, explained, printable
from sinhala_assets.f5.bridge import open_written
from sinhala_assets.names import PAIR_REPORT
from sinhala_assets.store.build import Build
from sinhala_assets.store.records import Verdict
from sinhala_assets.weights.formats import INDEX_SUFFIX
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.layout import Comparison

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Check(Generic[Subject]):
    """`function` gives the check its name and description. It fails it by its Verdict or by a UserError."""

    function: Callable[[Run, Subject], Verdict]
    blocking: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__

    def verdict(self, run: Run, subject: Subject) -> Verdict:
        try:
            return self.function(run, subject)
        except CircumstanceError:
            raise
        except UserError as error:
            return Verdict(False, str(error))

    def blocks(self, verdict: Verdict) -> bool:
        """What could not be checked is not a pass, and not a fault either."""
        return self.blocking and "not_checked" not in verdict.data


def check_specs(asset: str, checks: list[Check[Subject]]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(c.name, asset=asset, description=c.function.__doc__, blocking=c.blocking)
        for c in checks
    ]


def run_checks(context: dg.AssetExecutionContext, run: Run, asset: str, checks: list[Check[Build]]) -> Events:
    """Reports the selected checks, and fails the step if a blocking one has failed."""
    selected = _selected(context, asset, checks)
    with run.store.lock():
        try:
            build = run.store.open(asset, run.keys().get(asset))
        except UserError as error:
            verdicts, earlier = {check.name: Verdict(False, str(error)) for check in selected}, {}
        else:
            # A reused build keeps its passes. Checks that run alone trust nothing, not even the stamps.
            alone = not context.selected_asset_keys
            build.rehash(everything=alone)
            earlier = {} if alone else {n: v for n, v in build.state.verdicts.items() if v.passed}
            verdicts = {c.name: earlier.get(c.name) or _evaluate(c, run, build) for c in selected}
            known = build.state.verdicts = build.state.verdicts | verdicts
            build.state.passed = all(c.name in known and known[c.name].passed for c in checks if c.blocking)
            build.save()
            if not build.state.passed and asset != PAIR_REPORT:
                run.store.prune(asset, run.settings.keep_builds)
    yield from report_checks(context, asset, checks, verdicts, earlier)


def _selected(
    context: dg.AssetExecutionContext, asset: str, checks: list[Check[Subject]]
) -> list[Check[Subject]]:
    """A step runs all the checks of an input that it had to build itself."""
    names = {key.name for key in context.selected_asset_check_keys}
    is_own = asset in (context.op_def.name, PAIR_REPORT)
    return [check for check in checks if check.name in names or not is_own]


def report_checks(
    context: dg.AssetExecutionContext,
    asset: str,
    checks: list[Check[Subject]],
    verdicts: dict[str, Verdict],
    earlier: Container[str] = (),
) -> Events:
    """`earlier` are the checks that passed on these same bytes, and were not run again."""
    selected = _selected(context, asset, checks)
    # Dagster takes a result only for the step's own asset, and a pair's may come from another step.
    event = dg.AssetCheckResult if asset == context.op_def.name else dg.AssetCheckEvaluation
    for check in selected:
        verdict = verdicts[check.name]
        reused = {"evaluated": "earlier, on these same bytes"} if check.name in earlier else {}
        yield event(
            asset_key=dg.AssetKey(asset),
            check_name=check.name,
            passed=verdict.passed,
            description=_as_markdown(verdict.message),
            metadata={"result": verdict.message, **reused},
            severity=dg.AssetCheckSeverity.ERROR if check.blocks(verdict) else dg.AssetCheckSeverity.WARN,
        )
    if failed := [
        verdicts[c.name].message
        for c in selected
        if c.blocks(verdicts[c.name]) and not verdicts[c.name].passed
    ]:
        raise failure(context, "\n".join(dict.fromkeys(failed)), may_heal=False)


def _as_markdown(message: str) -> str:
    """The UI renders a description. Our code spans stay, and markup in a user's names is escaped."""
    return re.sub(r"(`[^`\n]+`)|[\\`*\[<&~]|\b_|_\b", lambda found: found[1] or f"\\{found[0]}", message)


def _evaluate(check: Check[Build], run: Run, build: Build) -> Verdict:
    """No check passes on a damaged build, and none blames another file for the damage."""
    fault = None
    try:
        verdict = check.function(run, build)
    except CircumstanceError:
        raise
    except (UserError, FileNotFoundError) as caught:
        fault = explained(caught)
        verdict = Verdict(False, str(fault))
    try:
        run.store.whole(build)
    except DamagedError as damage:
        damaged = [str(build.folder / name) for name in build.touched()]
        if fault and fault.subject in damaged and Path(fault.subject).exists():
            cause = f"{fault.cause}; it changed after it was written"
            return Verdict(False, str(UserError(fault.subject, cause, damage.remedy)))
        return Verdict(False, str(damage))
    return verdict


def require_equal(subject: object, layout: Layout, reference: Layout, what: str, remedy: str) -> None:
    comparison = Comparison(layout, reference)
    if not comparison.matches:
        differences = "; ".join(comparison.differences(5)) or "it holds no tensors"
        raise UserError(subject, f"does not have the layout of {what}: {differences}", remedy)


def well_formed(path: Path) -> str:
    """Opens weights with our reader and, where it applies, with the safetensors library too."""
    weights = open_written(path)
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
