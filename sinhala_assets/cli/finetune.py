"""`finetune`: audits, converts and trains."""

from argparse import Namespace

from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.assets.finetune import export_command, speak_command
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.hub.upstream import published_origin
from sinhala_assets.names import DATASET, FINETUNED, SNAPSHOT
from sinhala_assets.settings import load_settings


def main(arguments: Namespace) -> int:
    store, changes = open_store(arguments, quick=True), changes_of(arguments)
    # The corpus may need new tokens, so convert too; but on the weights that are here, not on newer ones.
    origin = published_origin(store, load_settings(store.root, changes))
    commit = {SNAPSHOT: {"commit": (origin and origin.commit) or ""}}
    launches = [
        # First, so that bad recordings cost no download.
        Launch("audit", changes, saves_changes=False),
        Launch("convert_indicf5", changes, commit, saves_changes=False),
        Launch(
            "finetune",
            changes,
            {FINETUNED: {"from": getattr(arguments, "from") or ""}},
            assets=(DATASET, FINETUNED),
        ),
    ]
    outcome = execute(arguments, store, launches)
    trained = outcome.builds.get(FINETUNED)
    following = (
        [store.command("evaluate"), speak_command(store, trained.key), export_command(store, trained.key)]
        if trained
        else []
    )
    return print_summary(arguments, store, outcome, following)
