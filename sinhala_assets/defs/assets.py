"""Each step as a Dagster asset with its checks."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import dagster as dg
from pydantic import Field

from sinhala_assets.defs.metadata import logging_to, to_dagster
from sinhala_assets.defs.resources import Pipeline
from sinhala_assets.errors import CircumstanceError, UserError, from_os_error
from sinhala_assets.files import log
from sinhala_assets.pipeline import release
from sinhala_assets.pipeline.dataset import TrainingDataset
from sinhala_assets.pipeline.finetuned import FinetunedModel
from sinhala_assets.pipeline.report import PairReport, ValidationReport
from sinhala_assets.pipeline.snapshot import Snapshot
from sinhala_assets.pipeline.step import CHECKPOINT, CORPUS, REFERENCE, UPSTREAM, Step, Verdict, identity
from sinhala_assets.settings import save_settings, with_absolute_paths
from sinhala_assets.store import Build

TRAINING: tuple[type[Step], ...] = (TrainingDataset, FinetunedModel)
# On a run that would fail again with the same inputs.
HOPELESS_TAG = "sinhala_assets/will_not_heal"

EXTERNAL = [
    dg.AssetSpec(name, group_name=group, description=description)
    for name, group, description in (
        (UPSTREAM, "upstream", "The weights and vocab that `source` names: ai4bharat/IndicF5 by default."),
        (CORPUS, "upstream", "Your Sinhala transcripts, set by `corpus`. Conversion can do without."),
        (
            REFERENCE,
            "q4nx",
            "The q4nx file that `q4nx_reference` names, else the layout f5-tts's model implies.",
        ),
    )
]


class NoConfig(dg.Config):
    pass


class SnapshotConfig(dg.Config):
    commit: str = Field(default="", description="Build from this Hub commit, for this run only.")


class PairConfig(dg.Config):
    converted: str = Field(default="", description="The absolute path of any converted q4nx file.")
    reference: str = Field(
        default="", description="Its reference: a path, or hf://OWNER/REPO[@REVISION]/FILE."
    )


_CONFIGS: dict[type[Step], type[dg.Config]] = {
    Snapshot: SnapshotConfig,
    ValidationReport: PairConfig,
    PairReport: PairConfig,
}


def asset_for(kind: type[Step]) -> dg.AssetsDefinition:
    config_type = _CONFIGS.get(kind, NoConfig)
    spec = dg.AssetSpec(
        kind.name,
        deps=[*kind.needs, *kind.outside],
        description=kind.description,
        group_name=kind.group,
        code_version=kind.version,
        skippable=True,
    )
    checks = [
        dg.AssetCheckSpec(c.name, asset=kind.name, description=c.description, blocking=c.blocking)
        for c in kind.checks
    ]

    # Checks share their asset's step, which keeps a run quick. `can_subset` lets them run alone too.
    @dg.multi_asset(name=kind.name, specs=[spec], check_specs=checks, can_subset=True)
    def asset(context: dg.AssetExecutionContext, config: config_type, pipeline: Pipeline) -> Iterator[Any]:  # type: ignore[valid-type]
        try:
            with logging_to(context.log):
                try:
                    step = _step_for(kind, context, config, pipeline)
                    events, failures = _execute(step, kind, context, pipeline) if step else ([], [])
                except OSError as error:
                    raise from_os_error(error) from None
        except UserError as error:
            raise _failure(context, str(error), heals=isinstance(error, CircumstanceError)) from None
        yield from events
        if failures:
            raise _failure(context, "\n".join(failures), heals=False)

    return asset


def _step_for(
    kind: type[Step], context: dg.AssetExecutionContext, config: Any, pipeline: Pipeline
) -> Step | None:
    """None where a broad selection, such as "Materialize all", took in an asset that has not been set up."""
    store, settings, run_id = pipeline.store(), pipeline.load(), context.run.run_id
    selected = set(context.run.asset_selection or context.job_def.asset_layer.executable_asset_keys)
    broad = dg.AssetKey(CHECKPOINT) in selected
    pair = config.model_dump() if isinstance(config, PairConfig) else {}
    if (kind in TRAINING and broad and not settings.audio) or (
        kind is PairReport and len(selected) > 1 and not any(pair.values())
    ):
        log.info("Skipped %s, which has not been given its inputs", kind.name)
        return None
    if kind is PairReport or any(pair.values()):
        if context.selected_asset_keys and not all(pair.values()):
            raise UserError("the launchpad", "a pair needs `converted` and `reference`", "Give both")
        report = PairReport(store, settings, run_id)
        report.pair = {
            side: with_absolute_paths({"q4nx_reference": path}, store.root)["q4nx_reference"]
            for side, path in pair.items()
        }
        return report
    step = kind(store, settings, run_id)
    if isinstance(step, Snapshot):
        step.commit = config.commit or None
    return step


def _execute(
    step: Step, kind: type[Step], context: dg.AssetExecutionContext, pipeline: Pipeline
) -> tuple[list[Any], list[str]]:
    """The events to report, and the messages of the blocking checks that failed."""
    selected = {key.name for key in context.selected_asset_check_keys}
    checks = [check for check in step.checks if check.name in selected]
    # Another pair's report is recorded under its own asset, so that it never stands in for ours.
    redirected = step.name != kind.name
    events: list[Any] = []
    with nullcontext() if isinstance(step, FinetunedModel) else step.store.lock():
        if materialize := bool(context.selected_asset_keys):
            log.info("Building %s", step.name)
            build, reused = step.make()
            events.append(_materialization(step, build, reused, redirected))
        elif latest := step.store.seen_by(step.run_id, step.name):
            build = latest
        else:
            raise UserError(step.name, "has not been built, so there is nothing to check", "Materialize it")
        results = step.verify(build, [check.name for check in checks], trust_earlier=materialize)
        failures = [
            results[c.name][0].message for c in checks if c.blocking and not results[c.name][0].passed
        ]
        published = (
            isinstance(step, ValidationReport)
            and build.passed
            and release.publish(step.store, step.run_id, step.settings.revision)
        )
        if published and (saved := save_settings(step.store.root, pipeline.load())):
            log.info("Saved for later runs, in settings.toml: %s", ", ".join(saved))
        if published or failures:
            release.prune(step.store, step.settings)
    events += [_check_event(step, c.name, c.blocking, *results[c.name], redirected) for c in checks]
    return events, list(dict.fromkeys(failures))


def _materialization(step: Step, build: Build, reused: bool, redirected: bool) -> Any:
    metadata = to_dagster(
        {"path": build.path, "sha256": build.sha256, "reused": reused, **step.describe(build)}
    )
    if redirected:
        return dg.AssetMaterialization(step.name, metadata=metadata)
    version = dg.DataVersion(identity(step.name, build))
    return dg.MaterializeResult(asset_key=step.name, metadata=metadata, data_version=version)


def _check_event(
    step: Step, name: str, blocking: bool, verdict: Verdict, earlier: bool, redirected: bool
) -> Any:
    metadata = {"result": verdict.message} | (
        {"evaluated": "earlier, on these same bytes"} if earlier else {}
    )
    if isinstance(step, PairReport):
        metadata |= verdict.data
    severity = dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN
    event = dg.AssetCheckEvaluation if redirected else dg.AssetCheckResult
    return event(
        asset_key=dg.AssetKey(step.name),
        check_name=name,
        passed=verdict.passed,
        metadata=metadata,
        severity=severity,
    )


def _failure(context: dg.AssetExecutionContext, message: str, heals: bool) -> dg.Failure:
    if not heals:
        context.instance.add_run_tags(context.run.run_id, {HOPELESS_TAG: "true"})
    return dg.Failure(message, allow_retries=False)
