"""The data folder that --data-dir and --demo name."""

import shlex
from argparse import Namespace
from pathlib import Path

from sinhala_assets.pipeline.demo import prepare_demo
from sinhala_assets.settings import default_data_dir


def data_dir_of(arguments: Namespace) -> Path:
    folder = Path(arguments.data_dir).expanduser().absolute() if arguments.data_dir else default_data_dir()
    if arguments.demo:
        prepare_demo(folder := folder / "demo")
    return folder


def command_here(arguments: Namespace, command: str) -> str:
    """Another command on the same data folder, ready to paste."""
    place = ["--demo"] * arguments.demo + (["--data-dir", arguments.data_dir] if arguments.data_dir else [])
    return shlex.join(["sinhala-assets", command, *place])
