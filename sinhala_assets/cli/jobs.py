"""`run` and `finetune`: the commands that execute a Dagster job."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.f5.bridge import load_ahead
from sinhala_assets.f5.upstream import copy_ahead, published_origin
from sinhala_assets.names import FINETUNED, SNAPSHOT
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
        from sinhala_assets.defs.dataset import finetune_command
        from sinhala_assets.defs.launch import Launch

    outcome = execute(arguments, store, [Launch("convert_indicf5", changes)])
    return summarise(arguments, store, outcome, [store.command("ui"), finetune_command(store, settings)])


def finetune(arguments: Namespace) -> int:
    from sinhala_assets.cli.outcome import execute, summarise
    from sinhala_assets.defs import dataset
    from sinhala_assets.defs.finetune import export_command, speak_command
    from sinhala_assets.defs.launch import Launch

    store, changes = Store(data_dir_of(arguments), quick=True), changes_of(arguments)
    settings = load_settings(store.root, changes)
    dataset.recipe(store, settings)  # a wrong path should fail now, not after a download
    # The corpus may need new tokens, so convert first; but on the weights that are here, not on newer ones.
    origin = published_origin(store, settings)
    # Each job is given, and so saves, only its own settings.
    training: dict[str, Any] = {
        key: changes.pop(key) for key in ("audio", "name", "updates") if key in changes
    }
    conversion = Launch("convert_indicf5", changes, {SNAPSHOT: {"commit": (origin and origin.commit) or ""}})
    outcome = execute(arguments, store, [conversion, Launch("finetune", training)])
    trained = outcome.builds.get(FINETUNED)
    following = [speak_command(store, trained.key), export_command(store, trained.key)] if trained else []
    return summarise(arguments, store, outcome, following)


def changes_of(arguments: Namespace) -> dict[str, Any]:
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    return checked(
        {key: given[key] for key in Settings.model_fields if key in given}, Path.cwd(), "the flags"
    )
