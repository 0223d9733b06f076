"""Puts the assets, jobs and automation together for one data folder."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs import assets
from sinhala_assets.defs.automation.jobs import JOBS
from sinhala_assets.defs.automation.ticks import local_sensor, upstream_schedule
from sinhala_assets.defs.runtime.resources import pipeline_resource
from sinhala_assets.settings import load_cron


def build_definitions(
    data_dir: Path, executor: dg.ExecutorDefinition = dg.in_process_executor
) -> dg.Definitions:
    """Returns the definitions. Steps run in one process by default, since more only add start-up time."""
    return dg.Definitions(
        assets=dg.load_assets_from_package_module(assets),
        jobs=JOBS,
        schedules=[upstream_schedule(data_dir, load_cron(data_dir))],
        sensors=[local_sensor(data_dir)],
        resources={"pipeline": pipeline_resource(data_dir)},
        executor=executor,
    )
