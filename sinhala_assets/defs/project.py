"""Puts the assets, jobs and automation together for one data folder."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs.assets import EXTERNAL, TRAINING, asset_for
from sinhala_assets.defs.automation import convert_indicf5, finetune, local_sensor, upstream_schedule
from sinhala_assets.defs.resources import Pipeline
from sinhala_assets.errors import UserError
from sinhala_assets.pipeline.release import CONVERSION
from sinhala_assets.pipeline.report import PairReport
from sinhala_assets.settings import FILE_NAME, load_settings


def build_definitions(
    data_dir: Path, executor: dg.ExecutorDefinition = dg.in_process_executor
) -> dg.Definitions:
    """The steps form a chain, so a process for each would only add its start-up time."""
    cron = load_settings(data_dir).cron
    try:
        schedule = upstream_schedule(data_dir, cron)
    except dg.DagsterInvalidDefinitionError:
        remedy = 'Give five fields, as in "0 * * * *"'
        raise UserError(
            data_dir / FILE_NAME, f"cron is {cron!r}, which is no cron schedule", remedy
        ) from None
    return dg.Definitions(
        assets=[*EXTERNAL, *map(asset_for, CONVERSION + TRAINING), asset_for(PairReport)],
        jobs=[convert_indicf5, finetune],
        schedules=[schedule],
        sensors=[local_sensor(data_dir)],
        resources={"pipeline": Pipeline(data_dir=str(data_dir))},
        executor=executor,
    )
