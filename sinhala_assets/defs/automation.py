"""The jobs, and the schedule and sensor that share one decision about converting again."""

import time
from pathlib import Path

import dagster as dg

from sinhala_assets.defs.assets import HOPELESS_TAG, TRAINING
from sinhala_assets.defs.resources import clear_ended_runs
from sinhala_assets.errors import UserError, from_os_error
from sinhala_assets.pipeline.release import CONVERSION, decide
from sinhala_assets.pipeline.step import SNAPSHOT
from sinhala_assets.settings import load_settings
from sinhala_assets.store import Store

WANTED_TAG = "sinhala_assets/wanted"
MOST_ATTEMPTS_A_DAY = 3
_DAY = 24 * 3600
# How long a run with no live process may be taken to be starting, or to be between two workers.
_PATIENCE = 600
_UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]

convert_indicf5 = dg.define_asset_job(
    "convert_indicf5",
    [kind.name for kind in CONVERSION],
    description="From IndicF5 to a checked Sinhala checkpoint and its q4nx form. Reuses what it can.",
)
finetune = dg.define_asset_job(
    "finetune",
    [kind.name for kind in TRAINING],
    description="Builds the dataset and fine-tunes the checkpoint. Nothing starts this automatically.",
)


def tick(instance: dg.DagsterInstance, data_dir: Path, ask_upstream: bool) -> dg.RunRequest | dg.SkipReason:
    store = Store(data_dir, quick=True)
    clear_ended_runs(store, instance)
    if run_id := _run_in_progress(instance, store):
        return dg.SkipReason(f"Run {run_id[:8]} is in progress. The next tick will look at what it built.")
    try:
        decision = decide(store, load_settings(data_dir), ask_upstream)
    except UserError as error:
        return dg.SkipReason(f"The inputs cannot be read, so the current build stays. {error}")
    except OSError as error:
        return dg.SkipReason(f"The inputs cannot be read, so the current build stays. {from_os_error(error)}")
    if not decision.due:
        return dg.SkipReason(decision.why)
    if refusal := _tried_enough(instance, decision.wanted, since=store.last_publication()["time"]):
        return dg.SkipReason(f"{refusal} Due because {decision.why}.")
    # No run key: Dagster would hold it against all past runs, and never go from A to B and back to A.
    return dg.RunRequest(
        run_config={"ops": {SNAPSHOT: {"config": {"commit": decision.commit or ""}}}},
        tags={WANTED_TAG: decision.wanted, "sinhala_assets/why": decision.why[:200]},
    )


def _run_in_progress(instance: dg.DagsterInstance, store: Store) -> str | None:
    states = store.run_states()
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        converts = run.job_name == convert_indicf5.name or dg.AssetKey(SNAPSHOT) in (
            run.asset_selection or ()
        )
        recent = time.time() - record.create_timestamp.timestamp() < _PATIENCE
        if converts and (states.get(run.run_id) == "alive" or recent):
            return run.run_id
    return None


def _tried_enough(instance: dg.DagsterInstance, wanted: str, since: float) -> str | None:
    records = instance.get_run_records(dg.RunsFilter(tags={WANTED_TAG: wanted}), limit=MOST_ATTEMPTS_A_DAY)
    failed = [r for r in records if not r.dagster_run.is_success and (r.end_time or time.time()) > since]
    if failed and HOPELESS_TAG in failed[0].dagster_run.tags:
        return f"Run {failed[0].dagster_run.run_id[:8]} failed on these same inputs, and would fail again."
    if (
        sum(time.time() - record.create_timestamp.timestamp() < _DAY for record in failed)
        >= MOST_ATTEMPTS_A_DAY
    ):
        return f"{len(failed)} runs failed on these inputs within a day. Run it by hand, or wait a day."
    return None


def upstream_schedule(data_dir: Path, cron: str) -> dg.ScheduleDefinition:
    @dg.schedule(job=convert_indicf5, cron_schedule=cron, default_status=dg.DefaultScheduleStatus.RUNNING)
    def upstream_changes(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Asks upstream for the hashes of its weights and vocab, and converts again when they differ."""
        return tick(context.instance, data_dir, ask_upstream=True)

    return upstream_changes


def local_sensor(data_dir: Path) -> dg.SensorDefinition:
    @dg.sensor(
        job=convert_indicf5, minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def local_changes(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Converts again when the corpus, a vocab, local weights, a setting or an output has changed."""
        return tick(context.instance, data_dir, ask_upstream=False)

    return local_changes
