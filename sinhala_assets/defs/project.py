"""Puts the assets, jobs and automation together for one data folder."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs import assets
from sinhala_assets.defs.automation.jobs import JOBS
from sinhala_assets.defs.automation.ticks import local_sensor, upstream_schedule
from sinhala_assets.defs.runtime.resources import pipeline_resource
from sinhala_assets.errors import UserError
from sinhala_assets.settings import Settings, load_settings


def build_definitions(
    data_dir: Path, executor: dg.ExecutorDefinition = dg.in_process_executor
) -> dg.Definitions:
    """Steps run in one process by default: they form a chain, so more would only add start-up time."""
    try:
        cron = load_settings(data_dir).cron
    except (UserError, OSError):
        # The UI must load all the same. Every tick and run fails with the cause.
        cron = Settings().cron
    return dg.Definitions(
        assets=dg.load_assets_from_package_module(assets),
        jobs=JOBS,
        schedules=[upstream_schedule(data_dir, cron)],
        sensors=[local_sensor(data_dir)],
        resources={"pipeline": pipeline_resource(data_dir)},
        executor=executor,
    )
