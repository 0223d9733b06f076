"""Executes the jobs of a command, and prints what came of them."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import redirect_stdout

import dagster as dg

from sinhala_assets.cli import signals
from sinhala_assets.cli.arguments import with_flags
from sinhala_assets.defs.runtime.launch import Launch, Outcome, history_at, instance_home, launch
from sinhala_assets.defs.runtime.metadata import full_result
from sinhala_assets.store import Store


def execute(arguments: Namespace, store: Store, wanted: Launch) -> Outcome:
    """Runs a job in the history that the UI shows."""
    # Ctrl-C may land as a connection closes. SQLAlchemy passes it on, but would print a traceback too.
    logging.getLogger("sqlalchemy.pool").addHandler(logging.NullHandler())
    with redirect_stdout(sys.stderr), history_at(instance_home(store.root, own=arguments.demo)) as instance:
        outcome = launch(wanted, store, instance)
    # Dagster catches an interruption, and ends only the run.
    if signals.received():
        raise KeyboardInterrupt
    return outcome


def print_summary(
    arguments: Namespace, outcome: Outcome, following: str, more_json: Mapping[str, object] = {}
) -> int:
    """Prints a run's warnings, its result and the next command, or all as JSON. Returns the exit status."""
    lines = []
    for check in outcome.checks:
        name = f"{check.asset_key.path[0]}.{check.check_name}"
        if not check.passed and check.severity == dg.AssetCheckSeverity.WARN:
            lines.append(f"warning: {name}: {with_flags(full_result(check.metadata), arguments)}")
        elif not check.passed:
            lines.append(f"FAILED: {name}")
    if outcome.builds:
        passed = f"{sum(check.passed for check in outcome.checks)} of {len(outcome.checks)}"
        built = len(outcome.builds) - len(outcome.reused)
        lines.append(f"Assets built: {built}, reused: {len(outcome.reused)}. Checks passed: {passed}.")
    lines += outcome.results
    if following and not outcome.errors:
        lines.append(f"Next: {following}")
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
        print(json.dumps({"ok": not errors, "assets": assets, "checks": results, **more_json, **failure}))
    return 1 if errors else 0
