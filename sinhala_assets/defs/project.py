"""Puts the assets, jobs and automation together for one data folder."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs import (
    audit,
    automation,
    checkpoint,
    dataset,
    evaluation,
    finetune,
    q4nx,
    snapshot,
    sources,
    validation,
    vocab,
    voice,
)
from sinhala_assets.defs.resources import pipeline_resource
from sinhala_assets.errors import UserError
from sinhala_assets.settings import Settings, load_settings


def build_definitions(
    data_dir: Path, executor: dg.ExecutorDefinition = dg.in_process_executor
) -> dg.Definitions:
    """The steps form a chain, so a process for each would only add its start-up time."""
    try:
        cron = load_settings(data_dir).cron
    except (UserError, OSError):
        # The UI must load all the same. Every tick and run fails with the cause.
        cron = Settings().cron
    modules = [
        sources,
        snapshot,
        vocab,
        checkpoint,
        q4nx,
        validation,
        audit,
        dataset,
        finetune,
        evaluation,
        voice,
    ]
    return dg.Definitions(
        assets=dg.load_assets_from_modules(modules),
        jobs=[
            automation.convert_indicf5,
            automation.audit,
            automation.finetune,
            automation.evaluate,
            automation.export,
        ],
        schedules=[automation.upstream_schedule(data_dir, cron)],
        sensors=[automation.local_sensor(data_dir)],
        resources={"pipeline": pipeline_resource(data_dir)},
        executor=executor,
    )
