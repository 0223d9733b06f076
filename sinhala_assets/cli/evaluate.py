"""`evaluate`: measures fine-tunes on held-out sentences."""

import os
from argparse import Namespace
from dataclasses import asdict

from sinhala_assets.cli.data_folder import given_options, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.assets.finetune import export_command
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.evaluate.verdict import best_of, verdict_on
from sinhala_assets.names import EVALUATION
from sinhala_assets.options import EvaluationOptions
from sinhala_assets.reports.evaluation_page import EvaluationManifest


def main(arguments: Namespace) -> int:
    """Runs the job evaluate, and prints its summary."""
    store = open_store(arguments)
    config = given_options(arguments, EvaluationOptions)
    config |= {
        key: os.path.abspath(config[key])
        for key in ("asr_model", "vocoder")
        if os.path.exists(config.get(key, ""))
    }
    outcome = execute(arguments, store, Launch("evaluate", {}, {EVALUATION: config}))
    build = outcome.builds.get(EVALUATION)
    if not build:
        return print_summary(arguments, outcome, "")
    manifest = build.manifest(EvaluationManifest)
    best = best_of(manifest.models)
    found = {key: value for key, value in asdict(manifest).items() if key not in ("main", "files")}
    return print_summary(
        arguments,
        outcome,
        export_command(store, best.name or "", best.update),
        found | {"verdict": verdict_on(best, manifest.real_error_rate).message, "page": str(build.path)},
    )
