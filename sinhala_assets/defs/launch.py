"""Runs a job from the command line, in the history that the UI shows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from sinhala_assets.defs.project import build_definitions
from sinhala_assets.files import locked, write_chunks
from sinhala_assets.pipeline.step import SNAPSHOT

MODULE = "sinhala_assets.definitions"


@dataclass
class Outcome:
    """`assets` holds each one's metadata, and `errors` is empty if the run succeeded."""

    assets: dict[str, dict[str, Any]] = field(default_factory=dict)
    checks: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def instance_home(data_dir: Path, own: bool = False) -> Path:
    """DAGSTER_HOME if it is set and `own` is not, else a folder in the data folder."""
    if os.environ.get("DAGSTER_HOME") and not own:
        return Path(os.environ["DAGSTER_HOME"]).expanduser().absolute()
    home = data_dir / "dagster"
    if not (home / "dagster.yaml").exists():
        write_chunks(home / "dagster.yaml", [Path(__file__).with_name("dagster.yaml").read_bytes()])
    return home


def open_instance(home: Path) -> dg.DagsterInstance:
    # Capturing a step's output would start helper processes and hide the progress.
    quiet = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    # Two first runs at once would both create the tables.
    with locked(home / ".opening.lock"):
        return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides={"compute_logs": quiet}))


def launch(
    job: str,
    data_dir: Path,
    instance: dg.DagsterInstance,
    changes: Mapping[str, Any],
    commit: str | None = None,
) -> Outcome:
    settings = {key: list(value) if isinstance(value, tuple) else value for key, value in changes.items()}
    config = {
        "resources": {"pipeline": {"config": {"data_dir": str(data_dir), "settings": settings}}},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        "ops": {SNAPSHOT: {"config": {"commit": commit}}} if commit else {},
    }
    # The UI lists a run on its job's page only if it names the code location.
    tags = {".dagster/repository": f"__repository__@{MODULE}"}
    definition = build_definitions(data_dir).resolve_job_def(job)
    result = definition.execute_in_process(config, instance, raise_on_error=False, tags=tags)
    outcome = Outcome()
    for event in result.get_asset_materialization_events():
        made = event.step_materialization_data.materialization
        outcome.assets[made.asset_key.to_user_string()] = {
            key: item.value for key, item in made.metadata.items()
        }
    for check in result.get_asset_check_evaluations():
        names = {"asset": check.asset_key.to_user_string(), "name": check.check_name, "passed": check.passed}
        blocking = check.severity == dg.AssetCheckSeverity.ERROR
        outcome.checks.append(names | {"blocking": blocking, "message": check.metadata["result"].value})
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        ours = failure.user_failure_data and failure.user_failure_data.description
        outcome.errors.append(ours or f"{event.step_key} failed unexpectedly: {failure.error}")
    if not result.success and not outcome.errors:
        outcome.errors.append(f"Run {result.run_id} failed; `sinhala-assets ui` shows its log")
    return outcome
