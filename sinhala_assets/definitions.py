"""What Dagster loads. The data folder is ./data, or SINHALA_ASSETS_DATA_DIR."""

from sinhala_assets.defs.project import build_definitions
from sinhala_assets.settings import default_data_dir

defs = build_definitions(default_data_dir())
