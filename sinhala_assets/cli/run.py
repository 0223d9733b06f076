"""`run`: converts IndicF5 through Dagster."""

from argparse import Namespace

from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.assets.sources import finetune_command
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.settings import load_settings


def main(arguments: Namespace) -> int:
    """Runs the job convert_indicf5, and prints its summary."""
    store = open_store(arguments)
    changes = changes_of(arguments)
    settings = load_settings(store.root, changes)
    outcome = execute(arguments, store, Launch("convert_indicf5", changes))
    if not outcome.errors:
        outcome.results.append(f"Checkpoint, vocab and manifest: {store.current}")
    return print_summary(arguments, outcome, finetune_command(store, settings))
