"""Puts the assets, jobs and automation together for one data folder."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs import assets
from sinhala_assets.defs.automation.ticks import local_sensor, upstream_schedule
from sinhala_assets.defs.runtime.resources import pipeline_resource
from sinhala_assets.names import (
    AUDITING,
    CONVERSION,
    CONVERSION_JOB,
    DATASET,
    EVALUATION,
    FINETUNED,
    TO_CHECKPOINT,
    VOICE,
)
from sinhala_assets.settings import load_cron

_NO_TOKEN = "It needs no IndicF5 and no token."
_JOBS = {
    CONVERSION_JOB: (CONVERSION, "From IndicF5 to a checked Sinhala checkpoint and its q4nx form."),
    "audit": (AUDITING, f"Cuts, measures, hears and judges the recordings. {_NO_TOKEN}"),
    "dataset": ((*AUDITING, DATASET), f"Audits, and prepares the kept clips for any trainer. {_NO_TOKEN}"),
    "finetune": (
        (*AUDITING, *TO_CHECKPOINT, DATASET, FINETUNED),
        "Audits, converts, builds the dataset and fine-tunes. Nothing starts this automatically.",
    ),
    "evaluate": ((EVALUATION,), "Measures fine-tunes on held-out sentences, with a page to listen."),
    "export": ((VOICE,), "Makes a fine-tune into one folder that speaks on its own."),
}


def build_definitions(
    data_dir: Path, executor: dg.ExecutorDefinition = dg.in_process_executor
) -> dg.Definitions:
    """Returns the definitions. Steps run in one process by default, since more only add start-up time."""
    return dg.Definitions(
        assets=dg.load_assets_from_package_module(assets),
        jobs=[dg.define_asset_job(name, [*own], description=about) for name, (own, about) in _JOBS.items()],
        schedules=[upstream_schedule(data_dir, load_cron(data_dir))],
        sensors=[local_sensor(data_dir)],
        resources={"pipeline": pipeline_resource(data_dir)},
        executor=executor,
    )
