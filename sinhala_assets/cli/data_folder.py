"""Opens the data folder that --data-dir and --demo name, and reads the settings that the flags change."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sinhala_assets.errors import UserError, encodable
from sinhala_assets.settings import Settings, default_data_dir, validated
from sinhala_assets.store import Store
from sinhala_assets.store.migration import migrate


def open_store(arguments: Namespace) -> Store:
    """Returns the data folder, migrated, and for --demo with its inputs written."""
    folder = Path(arguments.data_dir).expanduser().absolute() if arguments.data_dir else default_data_dir()
    if encodable(str(folder)) != str(folder):
        remedy = "Rename it, or give another --data-dir"
        raise UserError(folder, "is not UTF-8, so it cannot be recorded", remedy)
    if arguments.demo:
        from sinhala_assets.demo.inputs import prepare_demo

        folder = folder / "demo"
        prepare_demo(folder)
    store = Store(folder)
    migrate(store)
    return store


def changes_of(arguments: Namespace) -> dict[str, Any]:
    """Returns the settings that were given as flags, validated."""
    return validated(given_options(arguments, Settings), Path.cwd(), "the flags")


def given_options(arguments: Namespace, model: type[BaseModel]) -> dict[str, Any]:
    """Returns the model's fields that were given as flags."""
    given = vars(arguments)
    return {key: given[key] for key in model.model_fields if given.get(key) is not None}
