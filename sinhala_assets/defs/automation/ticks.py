"""The schedule and the sensor, which share one decision about converting again."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.defs.assets import checkpoint, q4nx, snapshot, validation, vocab
from sinhala_assets.defs.assets.sources import (
    observe_corpus,
    observe_recordings,
    observe_reference,
    observe_upstream,
)
from sinhala_assets.defs.automation import history
from sinhala_assets.defs.runtime.internals import version_of
from sinhala_assets.defs.runtime.metadata import with_short_paths
from sinhala_assets.defs.runtime.run import NO_RETRY_TAG
from sinhala_assets.defs.runtime.upstream_status import cause_of_failure
from sinhala_assets.errors import UserError, explained
from sinhala_assets.files import sha256_json, write_text
from sinhala_assets.hub.upstream import find_origin, published_origin
from sinhala_assets.names import (
    AUDIT,
    CHECKPOINT,
    CONVERSION_JOB,
    Q4NX,
    REFERENCE,
    REPORT,
    SNAPSHOT,
    UPSTREAM,
    VOCAB,
)
from sinhala_assets.settings import Settings, load_settings
from sinhala_assets.store import Origin, Store
from sinhala_assets.store.migration import migrate

WANTED_TAG = "sinhala_assets/wanted"
WAITED_TAG = "sinhala_assets/ticks_waited"
# The ticks to sit out after the first failure in a row, the second, and so on.
_WAITS = (0, 0, 1, 2, 3)
# After this many, retries come at the schedule's pace only.
_MOST_SENSOR_RETRIES = 8
_MODULES = {SNAPSHOT: snapshot, VOCAB: vocab, CHECKPOINT: checkpoint, Q4NX: q4nx, REPORT: validation}
_BLOCKING_CHECKS = [
    dg.AssetCheckKey(dg.AssetKey(asset), check.name)
    for asset, module in _MODULES.items()
    for check in module.CHECKS
    if check.blocking
]


def upstream_schedule(data_dir: Path, cron: str) -> dg.ScheduleDefinition:
    """Defines the schedule for a data folder."""

    @dg.schedule(cron, job_name=CONVERSION_JOB, default_status=dg.DefaultScheduleStatus.RUNNING)
    def upstream_changes(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Asks upstream for the hashes of its weights and vocab, and converts again when they differ."""
        return tick(context.instance, data_dir, online=True)

    return upstream_changes


def local_sensor(data_dir: Path) -> dg.SensorDefinition:
    """Defines the sensor for a data folder."""

    @dg.sensor(
        job_name=CONVERSION_JOB, minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def local_changes(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Converts again when the corpus, a vocab, local weights, a setting or an output has changed."""
        return tick(context.instance, data_dir, online=False)

    return local_changes


def tick(instance: dg.DagsterInstance, data_dir: Path, online: bool) -> dg.RunRequest | dg.SkipReason:
    """Decides whether to convert. It fails where the inputs cannot be read, since a skip looks healthy."""
    store = Store(data_dir, quick=True)
    try:
        migrate(store)
        history.clear_ended_runs(store, instance)
        # The schedule's next turn may be a day away, so the sensor takes the one that it had to skip.
        missed = store.state / "missed-tick"
        if run_id := history.conversion_in_progress(store, instance):
            if online:
                write_text(missed, "")
            why = f"Run {run_id[:8]} is in progress. The next tick will look at what it built."
            return dg.SkipReason(why)
        online = online or missed.exists()
        missed.unlink(missing_ok=True)
        return _decide(instance, store, load_settings(data_dir), online)
    except (UserError, OSError) as caught:
        cause = with_short_paths(str(explained(caught)))
        raise dg.DagsterError(f"{cause} The current build stays.") from None


def _decide(
    instance: dg.DagsterInstance, store: Store, settings: Settings, online: bool
) -> dg.RunRequest | dg.SkipReason:
    origin, upstream_is_ahead = _observe(instance, store, settings, online)
    failure = history.report_upstream_status(instance, store)
    if origin is None:
        if failure:
            raise dg.DagsterError(failure)
        return dg.SkipReason("Nothing has been converted yet. Materialize the job, or wait for the schedule.")
    recipes: dict[str, dict[str, Any]] = {
        SNAPSHOT: snapshot.recipe(store, settings, origin),
        VOCAB: vocab.recipe(store, settings),
        CHECKPOINT: checkpoint.recipe(settings),
        Q4NX: q4nx.recipe(settings),
        REPORT: validation.recipe(settings),
    }
    versions = {asset: module.VERSION for asset, module in _MODULES.items()}
    why = "; ".join(store.outdated(recipes, versions, settings.revision))
    if not why and upstream_is_ahead:
        if failure:
            raise dg.DagsterError(f"{failure} The current build stays.")
        return dg.SkipReason("Nothing changed here. Upstream has, and that is left to the schedule.")
    why = why or history.outdated_page(store, instance, _BLOCKING_CHECKS)
    if not why:
        return dg.SkipReason("Nothing changed: the published build has these inputs, and is whole.")
    # Local files count by stamp: a tick cannot hash a large one, and one read half saved gets another try.
    remote = None if settings.source_is_local else recipes[SNAPSHOT]
    reference = history.last_observation(instance, REFERENCE)
    local = [settings.model_dump(), store.stamps_seen]
    inputs = [*local, remote, recipes[CHECKPOINT], recipes[REPORT], versions]
    wanted = sha256_json([inputs, reference and version_of(reference)])[:16]
    if attempts := _failed_attempts(instance, wanted, store.publication().time):
        last = attempts[0]
        if last.status in (dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.CANCELING):
            stopped = f"Run {last.run_id[:8]} was terminated, so none starts until an input changes"
            return dg.SkipReason(f"{stopped} or you run it by hand. Due because {why}.")
        if waiting := _reason_to_wait(instance, attempts, online):
            raise dg.DagsterError(f"{cause_of_failure(instance, last.run_id)} {waiting} Due because {why}.")
    # No run key: Dagster would hold it against all past runs, and never go from A to B and back to A.
    return dg.RunRequest(
        run_config={"ops": {SNAPSHOT: {"config": {"commit": origin.commit or ""}}}},
        tags={WANTED_TAG: wanted, "sinhala_assets/why": why[:200]},
    )


def _observe(
    instance: dg.DagsterInstance, store: Store, settings: Settings, online: bool
) -> tuple[Origin | None, bool]:
    """Reports the sources. Returns the origin to build from, and whether the Hub is known to be past it."""
    history.report_if_new(instance, observe_corpus(store, settings))
    if AUDIT in store.latest():
        # Conversion does without the recordings, which may be on a disk that is not always there.
        with suppress(UserError, OSError):
            history.report_if_new(instance, observe_recordings(store, settings))
    settings.require_paths({"q4nx_reference", "vocab", "base_vocab"})
    if online or not settings.q4nx_reference.startswith("hf://"):
        history.report_if_new(instance, observe_reference(settings, attempts=1))
    origin = published_origin(store, settings)
    # Only the Hub can say what another source or revision holds, so then the sensor asks too.
    if online or settings.source_is_local or (not origin and store.publication().builds):
        found = find_origin(store, settings, attempts=1)
        history.report_if_new(instance, observe_upstream(found, settings))
        return found, False
    if not origin:
        return None, False
    built = observe_upstream(origin, settings)
    last = history.last_observation(instance, UPSTREAM)
    if last and all(last.metadata.get(key) == built.metadata[key] for key in ("source", "revision")):
        return origin, version_of(last) != version_of(built)
    # The last look was at another source, by a run whose settings were not saved.
    instance.report_runless_asset_event(built)
    return origin, False


def _failed_attempts(instance: dg.DagsterInstance, wanted: str, since: float) -> list[dg.DagsterRun]:
    """The runs on these inputs that did not succeed since the last publication, the latest first."""
    records = instance.get_run_records(dg.RunsFilter(tags={WANTED_TAG: wanted}), limit=_MOST_SENSOR_RETRIES)
    ended = [r.dagster_run for r in records if (r.end_time or r.create_timestamp.timestamp()) > since]
    return [run for run in ended if not run.is_success]


def _reason_to_wait(instance: dg.DagsterInstance, failed: list[dg.DagsterRun], online: bool) -> str | None:
    last = failed[0]
    if NO_RETRY_TAG in last.tags:
        return f"Run {last.run_id[:8]} failed on these same inputs, and would fail again."
    if len(failed) == _MOST_SENSOR_RETRIES and not online:
        return f"{len(failed)} runs in a row failed, so the next is left to the schedule."
    waited = int(last.tags.get(WAITED_TAG, 0))
    wait = _WAITS[min(len(failed), len(_WAITS)) - 1]
    if waited < wait:
        instance.add_run_tags(last.run_id, {WAITED_TAG: str(waited + 1)})
        return f"{len(failed)} runs in a row failed, so this tick waits ({waited + 1} of {wait})."
    return None
