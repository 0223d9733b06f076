"""Runs a job from the command line, in the history that the UI shows."""

import os
import signal
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
from sqlalchemy.exc import DBAPIError

from sinhala_assets.defs.project import build_definitions
from sinhala_assets.defs.runtime.internals import location_tags
from sinhala_assets.defs.runtime.metadata import full_result
from sinhala_assets.defs.runtime.run import COMMAND_TAG, UNSAVED_TAG
from sinhala_assets.errors import CircumstanceError, UserError, printable
from sinhala_assets.files import locked, write_chunks
from sinhala_assets.names import CONVERSION, LISTENER
from sinhala_assets.store import Build, Store

MODULE = "sinhala_assets.definitions"


@dataclass(frozen=True)
class Launch:
    job: str
    changes: dict[str, Any]
    ops: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Only these of the job's assets.
    assets: tuple[str, ...] = ()
    saves_changes: bool = True


@dataclass
class Outcome:
    """`errors` is empty if every run succeeded."""

    builds: dict[str, Build] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    checks: list[dg.AssetCheckEvaluation] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    to_publish: str | None = None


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
    quiet = {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    # Two first runs at once would both create the tables.
    with locked(home / ".opening.lock"):
        try:
            # Despite its name, this opens the lasting instance in that folder.
            return dg.DagsterInstance.local_temp(str(home), overrides={"compute_logs": quiet})
        except (DBAPIError, sqlite3.DatabaseError, OSError):
            raise
        except Exception as error:  # YAML, its decoding and Dagster's schema each raise their own kinds
            cause = f"is not a valid Dagster configuration ({printable(' '.join(str(error).split()))})"
            raise UserError(home / "dagster.yaml", cause, "Fix it, or delete it to get the default") from None


@contextmanager
def history_at(home: Path) -> Iterator[dg.DagsterInstance]:
    """Opens the instance, and explains its databases' errors."""
    try:
        instance = open_instance(home)
        # Dagster opens each database on first use, and damage should show before any work is done.
        instance.get_runs(limit=1)
        instance.all_instigator_state()
        instance.get_asset_keys(limit=1)
        with instance:
            yield instance
    except (DBAPIError, sqlite3.DatabaseError) as caught:
        error = getattr(caught, "orig", caught)
        for path in filter(_is_damaged, [*home.glob("*/*.db"), *home.glob("history/runs/index.db")]):
            remedy = f"Move {home / path.relative_to(home).parts[0]} away. That history is lost, and no build"
            raise UserError(path, f"is a damaged database ({error})", remedy) from None
        remedy = "Free some disk space or check the database, then try again"
        raise CircumstanceError(home, f"the run history cannot be written ({error})", remedy) from None


def _is_damaged(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as database:
            return bool(database.execute("PRAGMA quick_check").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT")


def launch(wanted: Launch, store: Store, instance: dg.DagsterInstance, outcome: Outcome) -> None:
    """Runs a job in this process, and adds its results to `outcome`."""
    config = {
        "resources": {"pipeline": {"config": {"data_dir": str(store.root), "settings": wanted.changes}}},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        "ops": {op: {"config": values} for op, values in wanted.ops.items()},
    }
    tags = location_tags(MODULE) | {COMMAND_TAG: "started"}
    tags |= {} if wanted.saves_changes else {UNSAVED_TAG: "true"}
    selection = [dg.AssetKey(asset) for asset in wanted.assets] or None
    definition, run_id = build_definitions(store.root).resolve_job_def(wanted.job), str(uuid.uuid4())
    with store.runs.alive(run_id), _stopping_on_terminate(instance, run_id):
        with store.runs.editing(run_id) as state:
            # An earlier run of this command may have left its conversion for this one to use and publish.
            state.builds = {
                asset: build.key
                for asset, build in outcome.builds.items()
                if asset in (*CONVERSION, LISTENER)
            }
            state.to_publish = outcome.to_publish
        result = definition.execute_in_process(
            config, instance, raise_on_error=False, tags=tags, run_id=run_id, asset_selection=selection
        )
        state = store.runs.read(run_id)
        # What an earlier run of this command built is not "reused".
        outcome.reused += [asset for asset in state.reused if asset not in outcome.builds]
        outcome.builds |= {asset: store.open(asset, key) for asset, key in state.builds.items()}
    outcome.notices += state.notices
    outcome.to_publish = state.to_publish
    outcome.checks += result.get_asset_check_evaluations()
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        ours = failure.user_failure_data and full_result(failure.user_failure_data.metadata)
        outcome.errors.append(ours or f"{event.step_key} failed unexpectedly: {failure.error}")
    if not result.success and not outcome.errors:
        outcome.errors.append(f"Run {run_id} failed; `{store.command('ui')}` shows its log")


@contextmanager
def _stopping_on_terminate(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """The UI's Terminate cannot reach this process. It only marks the run, so a thread watches the mark."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(1):
            with suppress(DBAPIError):
                run = instance.get_run_by_id(run_id)
                if run and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
                    if run.tags[COMMAND_TAG] != "interrupted":
                        os.kill(os.getpid(), signal.SIGTERM)
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            instance.report_run_canceled(run)
        raise
    finally:
        over.set()
