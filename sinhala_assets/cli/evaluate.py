"""`evaluate`."""

import os
from argparse import Namespace
from dataclasses import asdict

from sinhala_assets.cli.outcome import execute, summarise
from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.defs.evaluation import EvaluationManifest
from sinhala_assets.defs.finetune import export_command
from sinhala_assets.defs.launch import Launch
from sinhala_assets.names import EVALUATION
from sinhala_assets.store.folder import Store


def evaluate(arguments: Namespace) -> int:
    store = Store(data_dir_of(arguments))
    config = {"name": arguments.name or [], "sentences": arguments.sentences, "steps": arguments.steps}
    for key in ("asr_model", "vocoder"):
        given = getattr(arguments, key) or ""
        config[key] = os.path.abspath(given) if os.path.exists(given) else given
    outcome = execute(arguments, store, [Launch("evaluate", {}, {EVALUATION: config})])
    if not (build := outcome.builds.get(EVALUATION)):
        return summarise(arguments, store, outcome, [])
    manifest = build.manifest(EvaluationManifest)
    best = min(manifest.models[1:], key=lambda score: score.loss)
    found = {key: value for key, value in asdict(manifest).items() if key not in ("main", "files")}
    return summarise(
        arguments, store, outcome, [export_command(store, best.name or "")], found | {"page": str(build.path)}
    )
