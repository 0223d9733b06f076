"""`run` and `finetune`: the commands that execute a Dagster job."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.cli import signals
from sinhala_assets.cli.arguments import with_flags
from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.defs import dataset
from sinhala_assets.defs.finetune import speak_command
from sinhala_assets.defs.launch import (
    Outcome,
    history_at,
    instance_home,
    launch,
)
from sinhala_assets.f5.upstream import published_origin
from sinhala_assets.names import DATASET, FINETUNED, REPORT
from sinhala_assets.settings import Settings, checked, load_settings
from sinhala_assets.store.folder import Store


def run(arguments: Namespace) -> int:
    store, changes = Store(data_dir_of(arguments)), _changes(arguments)
    settings = load_settings(store.root, changes)
    outcome = _launch(arguments, store, changes, {"convert_indicf5": ""})
    return _summarise(
        arguments, store, outcome, [store.command("ui"), dataset.finetune_command(store, settings)]
    )


def finetune(arguments: Namespace) -> int:
    store, changes = Store(data_dir_of(arguments), quick=True), _changes(arguments)
    settings = load_settings(store.root, changes)
    dataset.recipe(store, settings)  # a wrong path should fail now, not after a download
    # The corpus may need new tokens, so convert first; but on the weights that are here, not on newer ones.
    origin = published_origin(store, settings)
    outcome = _launch(
        arguments, store, changes, {"convert_indicf5": (origin and origin.commit) or "", "finetune": ""}
    )
    trained = outcome.builds.get(FINETUNED)
    following = [speak_command(store, trained.key, outcome.builds[DATASET])] if trained else []
    return _summarise(arguments, store, outcome, following)


def _changes(arguments: Namespace) -> dict[str, Any]:
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    return checked(
        {key: given[key] for key in Settings.model_fields if key in given}, Path.cwd(), "the flags"
    )


def _launch(arguments: Namespace, store: Store, changes: dict[str, Any], jobs: dict[str, str]) -> Outcome:
    """Runs `jobs`, each at its commit, until one fails."""
    home, outcome = instance_home(store.root, own=arguments.demo), Outcome()
    with redirect_stdout(sys.stderr), history_at(home) as instance:
        for job, commit in jobs.items():
            launch(job, store, instance, changes, outcome, commit)
            # Dagster catches an interruption, and ends only the run.
            if signals.received():
                raise KeyboardInterrupt
            if outcome.errors:
                break
    return outcome


def _summarise(arguments: Namespace, store: Store, outcome: Outcome, following: list[str]) -> int:
    lines = []
    for name, build in outcome.builds.items():
        checks = [check.passed for check in outcome.checks if check.asset_key.path[0] == name]
        passed = f"{sum(checks)}/{len(checks)} checks" if checks else ""
        how = "reused" if name in outcome.reused else "built"
        lines.append(f"{name:<23} {how:<7} {passed:<11} {_short(build.path)}")
    for check in (check for check in outcome.checks if not check.passed):
        label, warns = (
            f"{check.asset_key.path[0]}.{check.check_name}",
            check.severity == dg.AssetCheckSeverity.WARN,
        )
        lines.append(f"warning: {label}: {check.description}" if warns else f"FAILED: {label}")
    lines += outcome.notices
    if report := outcome.builds.get(REPORT):
        lines.append(
            f"Report: {_short(report.folder / 'report.html')} (no NPU runtime loads an F5 q4nx today)"
        )
    if not outcome.errors:
        lines.append(f"Checkpoint, vocab and manifest: {_short(store.current)}")
        lines += [f"Next: {command}" for command in following]
    if lines:
        print("\n" + "\n".join(lines), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    errors = [with_flags(error, arguments) for error in outcome.errors]
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    if arguments.json:
        assets = {
            name: {"path": str(build.path), "sha256": build.sha256, "reused": name in outcome.reused}
            for name, build in outcome.builds.items()
        }
        results = [
            {"asset": c.asset_key.path[0], "name": c.check_name, "passed": c.passed} for c in outcome.checks
        ]
        failure = {"error": "\n".join(errors)} if errors else {}
        print(json.dumps({"ok": not errors, "assets": assets, "checks": results, **failure}))
    return 1 if errors else 0


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
