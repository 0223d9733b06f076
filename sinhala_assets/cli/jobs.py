"""`run`, `finetune` and `ui`: the commands that go through Dagster."""

import json
import os
import signal
import socket
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

from sqlalchemy.exc import DBAPIError

from sinhala_assets.cli.place import command_here, data_dir_of
from sinhala_assets.defs.launch import MODULE, Outcome, instance_home, launch, open_instance
from sinhala_assets.defs.project import build_definitions
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.pipeline.dataset import TrainingDataset
from sinhala_assets.pipeline.demo import prepare_demo_audio
from sinhala_assets.pipeline.release import built_commit
from sinhala_assets.pipeline.step import FINETUNED, REPORT, SNAPSHOT
from sinhala_assets.settings import DATA_DIR_VARIABLE, Settings, load_settings, with_absolute_paths
from sinhala_assets.store import Store


def _changes(arguments: Namespace) -> dict[str, Any]:
    given = {
        f.name: value for f in fields(Settings) if (value := getattr(arguments, f.name, None)) is not None
    }
    return with_absolute_paths(given, Path.cwd())


def _launch(
    arguments: Namespace, data_dir: Path, changes: dict[str, Any], jobs: dict[str, str | None]
) -> Outcome:
    """Runs `jobs`, each at its commit, until one fails."""
    home, total = instance_home(data_dir, own=arguments.demo), Outcome()
    try:
        with redirect_stdout(sys.stderr), open_instance(home) as instance:
            for job, commit in jobs.items():
                if not total.errors:
                    more = launch(job, data_dir, instance, changes, commit)
                    total = Outcome(total.assets | more.assets, total.checks + more.checks, more.errors)
    except DBAPIError as error:
        cause = f"the run history cannot be written ({error.orig})"
        raise CircumstanceError(
            home, cause, "Free some disk space or check the database, then try again"
        ) from None
    return total


def run(arguments: Namespace) -> int:
    data_dir, changes = data_dir_of(arguments), _changes(arguments)
    load_settings(data_dir, changes)
    outcome = _launch(arguments, data_dir, changes, {"convert_indicf5": None})
    training = "" if arguments.demo else " --corpus TRANSCRIPTS --audio CLIPS"
    following = [f"{command_here(arguments, 'ui')}", f"{command_here(arguments, 'finetune')}{training}"]
    return _summarise(arguments, data_dir, outcome, following)


def finetune(arguments: Namespace) -> int:
    data_dir, changes = data_dir_of(arguments), _changes(arguments)
    if arguments.demo and "audio" not in changes:
        changes["audio"] = str(next(iter(prepare_demo_audio(data_dir))).parent)
    store, settings = Store(data_dir, quick=True), load_settings(data_dir, changes)
    TrainingDataset(store, settings).recipe()  # a wrong path should fail now, not after a download
    # The corpus may need new tokens, so convert first; but on the weights that are here, not on newer ones.
    jobs = {"convert_indicf5": built_commit(store, settings), "finetune": None}
    outcome = _launch(arguments, data_dir, changes, jobs)
    reference = "" if arguments.demo else " --ref-audio CLIP --ref-text TEXT"
    following = [f"{command_here(arguments, 'speak')} --text 'ආයුබෝවන්'{reference} --output out.wav"]
    return _summarise(arguments, data_dir, outcome, following)


def _summarise(arguments: Namespace, data_dir: Path, outcome: Outcome, following: list[str]) -> int:
    lines = []
    for name, made in outcome.assets.items():
        checks = [check["passed"] for check in outcome.checks if check["asset"] == name]
        passed = f"{sum(checks)}/{len(checks)} checks" if checks else ""
        lines.append(
            f"{name:<23} {'reused' if made['reused'] else 'built':<7} {passed:<11} {_short(made['path'])}"
        )
    for check in outcome.checks:
        if not check["passed"]:
            label = f"{check['asset']}.{check['name']}"
            lines.append(f"FAILED: {label}" if check["blocking"] else f"warning: {label}: {check['message']}")
    snapshot, trained = outcome.assets.get(SNAPSHOT, {}), outcome.assets.get(FINETUNED, {})
    lines += [snapshot[key] for key in ("offline", "what changed") if key in snapshot]
    if "validation loss" in trained:
        losses = f"{trained['validation loss at the start']:.4f} to {trained['validation loss']:.4f}"
        lines.append(f"Validation loss: {losses} in {trained['updates']} updates")
    if REPORT in outcome.assets:
        lines.append(
            f"Report: {_short(outcome.assets[REPORT]['page'])} (no NPU runtime loads an F5 q4nx today)"
        )
    if not outcome.errors:
        lines.append(f"Checkpoint, vocab and manifest: {_short(Store(data_dir).current)}")
        lines += [f"Next: {command}" for command in following]
    if "stand-in" in snapshot:
        lines.append(NOTICE)
    if lines:
        print("\n" + "\n".join(lines), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    for error in outcome.errors:
        print(f"error: {error}", file=sys.stderr)
    if arguments.json:
        assets = {
            name: {key: made[key] for key in ("path", "sha256", "reused")}
            for name, made in outcome.assets.items()
        }
        checks_run = [{key: check[key] for key in ("asset", "name", "passed")} for check in outcome.checks]
        failure = {"error": "\n".join(outcome.errors)} if outcome.errors else {}
        print(json.dumps({"ok": not outcome.errors, "assets": assets, "checks": checks_run, **failure}))
    return 1 if outcome.errors else 0


def _short(path: str | Path) -> Path:
    return Path(path).relative_to(Path.cwd()) if Path(path).is_relative_to(Path.cwd()) else Path(path)


def ui(arguments: Namespace) -> int:
    data_dir = data_dir_of(arguments)
    build_definitions(data_dir)  # wrong settings should be said here, not in the browser
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except OSError as error:
        raise UserError(
            f"port {arguments.port}", os.strerror(error.errno or 0), "Choose another --port"
        ) from None
    home = instance_home(data_dir, own=arguments.demo)
    open_instance(home).dispose()
    data_dir.mkdir(parents=True, exist_ok=True)
    print(
        f"Serving {data_dir} at http://127.0.0.1:{arguments.port} in a few seconds. Ctrl-C stops it.",
        flush=True,
    )
    command = [sys.executable, "-m", "dagster", "dev", "-m", MODULE, "--log-level", "warning"]
    command += ["--host", "127.0.0.1", "--port", str(arguments.port)]
    environment = {DATA_DIR_VARIABLE: str(data_dir), "DAGSTER_HOME": str(home)}
    # Dagster takes a dagster.yaml or a .env in the working folder to be meant for it.
    os.chdir(data_dir)
    # A shell's `&` ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, os.environ | environment)
