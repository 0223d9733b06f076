"""`finetune`: audits, converts and trains."""

from argparse import Namespace

from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.assets.finetune import export_command, speak_command
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.names import FINETUNED


def main(arguments: Namespace) -> int:
    """Runs the job finetune, and prints its summary."""
    store = open_store(arguments)
    config = {FINETUNED: {"from": getattr(arguments, "from") or ""}}
    outcome = execute(arguments, store, Launch("finetune", changes_of(arguments), config))
    trained = outcome.builds.get(FINETUNED)
    following = (
        [store.command("evaluate"), speak_command(store, trained.key), export_command(store, trained.key)]
        if trained
        else []
    )
    return print_summary(arguments, store, outcome, following)
