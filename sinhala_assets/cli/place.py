"""The data folder that --data-dir and --demo name."""

from argparse import Namespace
from pathlib import Path

from sinhala_assets.demo import prepare_demo
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.settings import default_data_dir


def data_dir_of(arguments: Namespace) -> Path:
    folder = Path(arguments.data_dir).expanduser().absolute() if arguments.data_dir else default_data_dir()
    if encodable(str(folder)) != str(folder):
        raise UserError(
            folder, "is not UTF-8, so it cannot be recorded", "Rename it, or give another --data-dir"
        )
    if arguments.demo:
        prepare_demo(folder := folder / "demo")
    return folder
