"""Reads Dagster's history, and compares it with the data folder."""

import time
from pathlib import Path

import dagster as dg

from sinhala_assets.defs.runtime.internals import (
    checks_shown_as_passed,
    input_tag,
    last_evaluation,
    version_of,
)
from sinhala_assets.defs.runtime.metadata import full_result
from sinhala_assets.defs.runtime.upstream_status import CONVERTS, upstream_status
from sinhala_assets.names import CONVERSION, CORPUS, REFERENCE, UPSTREAM
from sinhala_assets.store import Store

# How long a run with no live process may be taken to be starting, or to be between two workers.
_PATIENCE_SECONDS = 600
_UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]


def clear_ended_runs(store: Store, instance: dg.DagsterInstance) -> None:
    """Releases the builds of runs that are over, and marks killed runs as failed."""
    for run_id, state in store.runs.liveness().items():
        run = instance.get_run_by_id(run_id)
        going = run is not None and not run.is_finished
        if state == "killed" and run and run.status == dg.DagsterRunStatus.CANCELING:
            instance.report_run_canceled(run)
        elif state == "killed" and run and going:
            instance.report_run_failed(run, "Its process was killed, or could not write the history.")
        if state == "killed" or (state == "idle" and not going):
            store.runs.forget(run_id)


def conversion_in_progress(store: Store, instance: dg.DagsterInstance) -> str | None:
    """Returns the id of a run that still has conversion steps to do, if there is one."""
    states = store.runs.liveness()
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        # A run of everything may train for days after it has converted.
        steps = set(run.step_keys_to_execute or CONVERSION) - set(store.runs.read(run.run_id).done)
        recent = time.time() - record.create_timestamp.timestamp() < _PATIENCE_SECONDS
        if steps & set(CONVERSION) and (states.get(run.run_id) == "alive" or recent):
            return run.run_id
    return None


def last_observation(instance: dg.DagsterInstance, source: str) -> dg.AssetObservation | None:
    """Returns what was last recorded of a source."""
    records = instance.fetch_observations(dg.AssetKey(source), limit=1).records
    return records[0].asset_observation if records else None


def report_if_new(instance: dg.DagsterInstance, seen: dg.AssetObservation) -> None:
    """Records an observation, unless it repeats the last one."""
    last = last_observation(instance, seen.asset_key.path[0])
    if not last or version_of(last) != version_of(seen) or last.metadata != seen.metadata:
        instance.report_runless_asset_event(seen)


def report_upstream_status(instance: dg.DagsterInstance, store: Store) -> str | None:
    """Brings the check on indicf5_upstream up to date. Returns why upstream does not convert, if so."""
    seen = last_observation(instance, UPSTREAM)
    if not seen:
        return None
    status = upstream_status(instance, store, version_of(seen))
    now = dg.AssetCheckEvaluation(CONVERTS.asset_key, CONVERTS.name, **status)
    last = last_evaluation(instance, CONVERTS.key)
    if not last or last.description != now.description:
        instance.report_runless_asset_event(now)
    return full_result(now.metadata) if now.severity == dg.AssetCheckSeverity.ERROR else None


def outdated_page(store: Store, instance: dg.DagsterInstance, checks: list[dg.AssetCheckKey]) -> str:
    """Says how the UI differs from the published builds, or returns '' if it shows them rightly."""
    sources = filter(None, (last_observation(instance, source) for source in (UPSTREAM, CORPUS, REFERENCE)))
    versions = {input_tag(seen.asset_key.path[0]): version_of(seen) for seen in sources}
    keys = store.publication().builds
    records = instance.get_asset_records(list(map(dg.AssetKey, keys)))
    entries = {record.asset_entry.asset_key: record.asset_entry for record in records}
    for asset in CONVERSION:
        entry = entries.get(dg.AssetKey(asset))
        event = entry and entry.last_materialization
        made = event and event.asset_materialization
        path = made.metadata.get("path") if made else None
        if not (entry and event and made and path and Path(str(path.value)).parent.name == keys[asset]):
            return f"the page of {asset} does not show the published build"
        if entry.last_run_id != event.run_id:
            return f"the last run of {asset} did not materialize it"
        if any(versions.get(tag, version) != version for tag, version in (made.tags or {}).items()):
            return f"{asset} shows as stale"
    for key in sorted(set(checks) - checks_shown_as_passed(instance, checks)):
        return f"the check {key.to_user_string()} does not show as passed"
    return ""
