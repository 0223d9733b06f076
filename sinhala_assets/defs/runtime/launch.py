"""Runs a job from the command line, in the history that the UI shows."""

import os
import signal
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg
from sqlalchemy.exc import DBAPIError

from sinhala_assets.defs.project import build_definitions
from sinhala_assets.defs.runtime.internals import location_tags
from sinhala_assets.defs.runtime.metadata import full_result
from sinhala_assets.defs.runtime.run import COMMAND_TAG
from sinhala_assets.errors import CircumstanceError, UserError, printable
from sinhala_assets.files import locked, write_chunks
from sinhala_assets.store import Build, Store

MODULE = "sinhala_assets.definitions"


@dataclass(frozen=True)
class Outcome:
    """What came of a run. `errors` is empty if it succeeded."""

    builds: dict[str, Build]
    reused: list[str]
    results: list[str]
    checks: Sequence[dg.AssetCheckEvaluation]
    errors: list[str]


def instance_home(data_dir: Path, own: bool = False) -> Path:
    """Returns the history's folder: DAGSTER_HOME if it is set and `own` is not, else the data folder's."""
    if os.environ.get("DAGSTER_HOME") and not own:
        return Path(os.environ["DAGSTER_HOME"]).expanduser().absolute()
    home = data_dir / "dagster"
    if not (home / "dagster.yaml").exists():
        write_chunks(home / "dagster.yaml", [Path(__file__).with_name("dagster.yaml").read_bytes()])
    return home


def open_instance(home: Path) -> dg.DagsterInstance:
    """Opens the run history in a folder, and creates it if need be."""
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


def launch(
    job: str, changes: dict[str, Any], ops: Mapping[str, Any], store: Store, instance: dg.DagsterInstance
) -> Outcome:
    """Runs a job in this process, with changes to the settings and the config of its ops."""
    config = {
        "resources": {"pipeline": {"config": {"data_dir": str(store.root), "settings": changes}}},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        "ops": {op: {"config": values} for op, values in ops.items()},
    }
    tags = location_tags(MODULE) | {COMMAND_TAG: "started"}
    definition = build_definitions(store.root).resolve_job_def(job)
    run_id = str(uuid.uuid4())
    with store.runs.alive(run_id), _stopping_on_terminate(instance, run_id):
        result = definition.execute_in_process(
            config, instance, raise_on_error=False, tags=tags, run_id=run_id
        )
        state = store.runs.read(run_id)
        builds = {asset: store.open(asset, key) for asset, key in state.builds.items()}
    errors = []
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        ours = failure.user_failure_data and full_result(failure.user_failure_data.metadata)
        errors.append(ours or f"{event.step_key} failed unexpectedly: {failure.error}")
    if not result.success and not errors:
        errors.append(f"Run {run_id} failed; `{store.command('ui')}` shows its log")
    return Outcome(builds, state.reused, state.results, result.get_asset_check_evaluations(), errors)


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
        run = instance.get_run_by_id(run_id)
        if run and not run.is_finished:
            instance.report_run_canceled(run)
        raise
    finally:
        over.set()
