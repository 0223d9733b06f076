"""Every use of Dagster that has no public API. Dagster is pinned, and tests cover each use."""

import logging

import dagster as dg

DATA_VERSION_TAG = "dagster/data_version"


def version_of(seen: dg.AssetObservation) -> str:
    """Returns the data version of what was observed."""
    return seen.tags.get(DATA_VERSION_TAG, "")


def input_tag(asset: str) -> str:
    """Returns the tag in which Dagster looks for the version of one input of an asset."""
    return f"dagster/input_data_version/{asset}"


def location_tags(module: str) -> dict[str, str]:
    """Returns the tags that make the UI list a run on its job's page."""
    return {".dagster/repository": f"__repository__@{module}"}


def mute_warnings_of_missing_checks() -> None:
    """Stops Dagster's warning that later steps go on unchecked, which is untrue after a failure or cancel."""
    logging.getLogger("dagster._core.execution.plan.active").disabled = True


def observe_now(context: dg.AssetExecutionContext, observation: dg.AssetObservation) -> None:
    """Logs an observation at once. `context.log_event` holds it until the step next yields."""
    dg.DagsterEvent.asset_observation(context.get_step_execution_context(), observation)


def checks_shown_as_passed(
    instance: dg.DagsterInstance, keys: list[dg.AssetCheckKey]
) -> set[dg.AssetCheckKey]:
    """Returns those of the checks that the UI shows as green."""
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {key for key, execution in latest.items() if execution.status.value == "SUCCEEDED"}


def checks_of_job(context: dg.AssetExecutionContext) -> set[dg.AssetCheckKey]:
    """Returns every check of the run's job, in any step."""
    return set(context.job_def.asset_layer.asset_graph.asset_check_keys)


def last_evaluation(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
    """Finds a check's last result, skipping runs that planned the check and did not get to it."""
    history = instance.event_log_storage.get_asset_check_execution_history(key, limit=50)
    results = (record.evaluation for record in history)
    return next((result for result in results if isinstance(result, dg.AssetCheckEvaluation)), None)
