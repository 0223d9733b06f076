"""The commands that run a Dagster job, and the summary that they print."""

import json
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.audit.summary import AuditManifest
from sinhala_assets.audit.table import read_table
from sinhala_assets.cli import signals
from sinhala_assets.cli.arguments import with_flags
from sinhala_assets.cli.data_folder import changes_of, given_options, open_store
from sinhala_assets.defs.assets.sources import finetune_command
from sinhala_assets.defs.assets.voice import VoiceConfig, voice_commands
from sinhala_assets.defs.runtime.launch import Outcome, history_at, instance_home, launch
from sinhala_assets.defs.runtime.metadata import full_result
from sinhala_assets.evaluate.verdict import EvaluationManifest
from sinhala_assets.names import AUDIT, CONVERSION_JOB, EVALUATION, FINETUNED, VOICE
from sinhala_assets.options import EvaluationOptions
from sinhala_assets.reports import audit_page
from sinhala_assets.settings import absolute, load_settings
from sinhala_assets.store import Build, Store
from sinhala_assets.train.budget import seconds_in


def run(arguments: Namespace) -> int:
    """Converts IndicF5."""
    store = open_store(arguments)
    settings = load_settings(store.root, changes_of(arguments))
    outcome = _execute(arguments, store, CONVERSION_JOB, changes_of(arguments))
    if not outcome.errors:
        outcome.results.append(f"Checkpoint, vocab and manifest: {store.current}")
    return _print_summary(arguments, outcome, finetune_command(store, settings))


def audit(arguments: Namespace) -> int:
    """Measures, hears and judges the recordings."""
    store = open_store(arguments)
    outcome = _execute(arguments, store, "audit", changes_of(arguments))
    build = outcome.builds.get(AUDIT)
    return _print_summary(arguments, outcome, store.command("finetune"), _audit_json(build) if build else {})


def dataset(arguments: Namespace) -> int:
    """Audits the recordings, and prepares the kept clips for any trainer."""
    store = open_store(arguments)
    outcome = _execute(arguments, store, "dataset", changes_of(arguments))
    return _print_summary(arguments, outcome, store.command("finetune"))


def finetune(arguments: Namespace) -> int:
    """Audits, converts and trains."""
    store = open_store(arguments)
    limit = arguments.time_limit or ""
    # Refuses a wrong one now, and not after the audit and the download.
    seconds_in(limit)
    config = {FINETUNED: {"from": getattr(arguments, "from") or "", "time_limit": limit}}
    outcome = _execute(arguments, store, "finetune", changes_of(arguments), config)
    is_finished = FINETUNED in outcome.builds
    following = store.command("evaluate")
    if not (is_finished or outcome.errors):
        name = load_settings(store.root).name
        following = store.command("finetune", f"--name={name}", f"--time-limit={limit}")
    return _print_summary(arguments, outcome, following, {"finished": is_finished})


def evaluate(arguments: Namespace) -> int:
    """Measures fine-tunes on held-out sentences."""
    store = open_store(arguments)
    config = given_options(arguments, EvaluationOptions)
    for key in ("asr_model", "vocoder"):
        if os.path.exists(config.get(key, "")):
            config[key] = os.path.abspath(config[key])
    outcome = _execute(arguments, store, "evaluate", {}, {EVALUATION: config})
    build = outcome.builds.get(EVALUATION)
    if not build:
        return _print_summary(arguments, outcome, "")
    manifest = build.manifest(EvaluationManifest)
    found = {key: value for key, value in asdict(manifest).items() if key not in ("main", "files")}
    found |= {"verdict": manifest.verdict.message, "page": str(build.path)}
    best = f"--name={manifest.best.name}", f"--update={manifest.best.update}"
    return _print_summary(arguments, outcome, store.command("export", *best, "--output", "voice"), found)


def export(arguments: Namespace) -> int:
    """Writes a fine-tune as a voice folder."""
    store = open_store(arguments)
    config = given_options(arguments, VoiceConfig)
    config |= {key: absolute(config.get(key, ""), Path.cwd()) for key in ("output", "ref_audio", "vocoder")}
    # The other flags choose a voice for this export only, so they are not saved as settings.
    changes = {key: value for key, value in changes_of(arguments).items() if key == "lexicon"}
    outcome = _execute(arguments, store, "export", changes, {VOICE: config})
    return _print_summary(arguments, outcome, voice_commands(config["output"])[0])


def _execute(
    arguments: Namespace, store: Store, job: str, changes: dict[str, Any], ops: Mapping[str, Any] = {}
) -> Outcome:
    """Runs a job in the history that the UI shows."""
    # Ctrl-C may land as a connection closes. SQLAlchemy passes it on, but would print a traceback too.
    logging.getLogger("sqlalchemy.pool").addHandler(logging.NullHandler())
    with redirect_stdout(sys.stderr), history_at(instance_home(store.root, own=arguments.demo)) as instance:
        outcome = launch(job, changes, ops, store, instance)
    # Dagster catches an interruption, and ends only the run.
    if signals.received():
        raise KeyboardInterrupt
    return outcome


def _audit_json(build: Build) -> dict[str, object]:
    manifest = build.manifest(AuditManifest)
    table = read_table(build.path)
    rows = table[["file", "line", "clip", "reason"]]
    listener = {"features": manifest.listener.features, "error_rate": manifest.listener.error_rate}
    return {
        **{key: getattr(manifest.summary, key) for key in ("rows", "kept", "hours", "speakers")},
        **{status: rows[table["status"] == status].to_dict("records") for status in ("dropped", "flagged")},
        "listener": None if listener["error_rate"] is None else listener,
        "page": str(build.folder / audit_page.PAGE),
        "utterances": str(build.path),
    }


def _print_summary(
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
