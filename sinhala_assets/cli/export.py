"""`export`: writes a fine-tune as a voice folder."""

from argparse import Namespace
from pathlib import Path

from sinhala_assets.cli.data_folder import changes_of, given_options, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.assets.voice import VoiceConfig, voice_commands
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.names import VOICE
from sinhala_assets.settings import absolute


def main(arguments: Namespace) -> int:
    """Runs the job export, and prints its summary."""
    store = open_store(arguments)
    config = given_options(arguments, VoiceConfig)
    config |= {key: absolute(config.get(key, ""), Path.cwd()) for key in ("output", "ref_audio", "vocoder")}
    # The other flags choose a voice for this export only, so they are not saved as settings.
    changes = {key: value for key, value in changes_of(arguments).items() if key == "lexicon"}
    outcome = execute(arguments, store, Launch("export", changes, {VOICE: config}))
    return print_summary(arguments, outcome, voice_commands(config["output"])[0])
