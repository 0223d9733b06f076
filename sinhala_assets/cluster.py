"""What Dagster loads to run each step on a Celery worker. Needs the `cluster` extra."""

from dagster_celery import celery_executor

from sinhala_assets.defs.project import build_definitions
from sinhala_assets.settings import default_data_dir

_broker = {"env": "SINHALA_ASSETS_BROKER_URL"}
defs = build_definitions(
    default_data_dir(), celery_executor.configured({"broker": _broker, "backend": _broker})
)
