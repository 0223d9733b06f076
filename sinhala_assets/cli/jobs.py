"""`run` and `finetune`: the commands that execute a Dagster job."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.f5.bridge import load_ahead
from sinhala_assets.f5.upstream import copy_ahead, published_origin
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT, VOCAB
from sinhala_assets.overlap import meanwhile, without_gc
from sinhala_assets.settings import Settings, checked, load_settings
from sinhala_assets.store.folder import Store


def run(arguments: Namespace) -> int:
    store, changes = Store(data_dir_of(arguments)), changes_of(arguments)
    settings = load_settings(store.root, changes)

    def copy_weights() -> None:
        with store.turn():
            copy_ahead(store, settings)

    # A first run has f5-tts to import and weights to copy. Neither need wait for Dagster's import.
    first = not store.latest().builds
    load_ahead(store)
    with meanwhile(copy_weights) if first else nullcontext(), without_gc():
        from sinhala_assets.cli.outcome import execute, summarise
        from sinhala_assets.defs.launch import Launch
        from sinhala_assets.defs.sources import finetune_command

    outcome = execute(arguments, store, [Launch("convert_indicf5", changes)])
    return summarise(arguments, store, outcome, [store.command("ui"), finetune_command(store, settings)])


def finetune(arguments: Namespace) -> int:
    from sinhala_assets.cli.outcome import execute, summarise
    from sinhala_assets.defs.finetune import export_command, speak_command
    from sinhala_assets.defs.launch import Launch

    store, changes = Store(data_dir_of(arguments), quick=True), changes_of(arguments)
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
            # Until the changes are saved, the sensor may move `current` back.
            inputs=(VOCAB, CHECKPOINT),
        ),
    ]
    outcome = execute(arguments, store, launches)
    trained = outcome.builds.get(FINETUNED)
    following = (
        [store.command("evaluate"), speak_command(store, trained.key), export_command(store, trained.key)]
        if trained
        else []
    )
    return summarise(arguments, store, outcome, following)


def changes_of(arguments: Namespace) -> dict[str, Any]:
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    return checked(
        {key: given[key] for key in Settings.model_fields if key in given}, Path.cwd(), "the flags"
    )
