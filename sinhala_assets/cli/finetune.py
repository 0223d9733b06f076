"""`finetune`: audits, converts and trains."""

from argparse import Namespace

from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.names import FINETUNED
from sinhala_assets.train.budget import seconds_in


def main(arguments: Namespace) -> int:
    """Runs the job finetune, and prints its summary."""
    store = open_store(arguments)
    config = {FINETUNED: {"from": getattr(arguments, "from") or "", "time_limit": arguments.time_limit or ""}}
    # Refuses a wrong one now, and not after the audit and the download.
    seconds_in(arguments.time_limit or "")
    outcome = execute(arguments, store, Launch("finetune", changes_of(arguments), config))
    if FINETUNED in outcome.builds:
        return print_summary(arguments, outcome, store.command("evaluate"), {"finished": True})
    again = store.command(
        "finetune", *([f"--time-limit={arguments.time_limit}"] if arguments.time_limit else [])
    )
    return print_summary(arguments, outcome, again, {"finished": False})
