"""The check `converts` on indicf5_upstream, which stays red while upstream's files do not convert."""

from typing import Any

import dagster as dg

from sinhala_assets.defs.runtime.checks import as_markdown
from sinhala_assets.defs.runtime.metadata import result_metadata
from sinhala_assets.files import sha256_json
from sinhala_assets.names import SNAPSHOT, UPSTREAM
from sinhala_assets.records import MANIFEST, find_record
from sinhala_assets.store import Origin, SnapshotManifest, Store

# On a run: the version of upstream that it converts.
UPSTREAM_TAG = "sinhala_assets/upstream"
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
CONVERTS = dg.AssetCheckSpec(
    "converts",
    asset=UPSTREAM,
    description="Upstream's files, as last seen, have been converted and published.",
)


def upstream_version(origin: Origin) -> str:
    """Returns a hash of upstream's files. The commit would change with an edit of the README too."""
    return sha256_json({name: file.digest for name, file in origin.files.items()})


def cause_of_failure(instance: dg.DagsterInstance, run_id: str) -> str:
    """Returns the message of a run's first failed step."""
    records = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.STEP_FAILURE).records
    for event in filter(None, (record.event_log_entry.dagster_event for record in records)):
        failure = event.step_failure_data.user_failure_data
        if failure and failure.description:
            return failure.description
    return "Its log has the cause."


def upstream_status(instance: dg.DagsterInstance, store: Store, version: str) -> dict[str, Any]:
    """Evaluates the check for one version of upstream's files, as the arguments of Dagster's result."""
    passed = False
    severity = dg.AssetCheckSeverity.WARN
    message = "Upstream's files are not converted yet."
    runs = instance.get_runs(dg.RunsFilter(tags={UPSTREAM_TAG: version}, statuses=_ENDED), limit=1)
    published = store.published(SNAPSHOT)
    manifest = published and find_record(published.folder / MANIFEST, SnapshotManifest)
    if manifest and upstream_version(manifest.origin) == version:
        passed = True
        message = "The published build is made from upstream's files as they were last seen."
    elif runs and runs[0].is_failure:
        severity = dg.AssetCheckSeverity.ERROR
        cause = cause_of_failure(instance, runs[0].run_id)
        message = f"Upstream's files did not convert in run {runs[0].run_id[:8]}: {cause}"
    shown = {"metadata": result_metadata(message), "description": as_markdown(message)}
    return {"passed": passed, "severity": severity, **shown}
