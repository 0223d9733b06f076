"""`dataset`: audits the recordings, and prepares the kept clips for any trainer."""

from argparse import Namespace

from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.runtime.launch import Launch


def main(arguments: Namespace) -> int:
    """Runs the job dataset, and prints its summary."""
    store = open_store(arguments)
    outcome = execute(arguments, store, Launch("dataset", changes_of(arguments)))
    return print_summary(arguments, outcome, store.command("finetune"))
