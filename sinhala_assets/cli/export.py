"""`export`."""

import os
import shlex
from argparse import Namespace

from sinhala_assets.cli.jobs import changes_of
from sinhala_assets.cli.outcome import execute, summarise
from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.defs.launch import Launch
from sinhala_assets.names import VOICE
from sinhala_assets.store.folder import Store


def export(arguments: Namespace) -> int:
    store, changes = Store(data_dir_of(arguments)), changes_of(arguments)
    # Exporting a fine-tune does not make it the one that `finetune` resumes.
    config = {"name": changes.pop("name", ""), "ref_text": arguments.ref_text or ""}
    config |= {} if arguments.update is None else {"update": arguments.update}
    for key in ("output", "ref_audio", "vocoder"):
        config[key] = os.path.abspath(path) if (path := getattr(arguments, key)) else ""
    outcome = execute(arguments, store, [Launch("export", changes, {VOICE: config})])
    speak = [
        "sinhala-assets",
        "speak",
        "--voice",
        config["output"],
        "--text",
        "ආයුබෝවන්",
        "--output",
        "out.wav",
    ]
    return summarise(arguments, store, outcome, [shlex.join(speak)])
