"""`record`: a page on which to record sentences."""

import shlex
from argparse import Namespace
from pathlib import Path

from sinhala_assets.cli.progress import heartbeat
from sinhala_assets.names import READY_VOICE
from sinhala_assets.options import Hardware
from sinhala_assets.record.folder import RecordingFolder
from sinhala_assets.record.prompts import EVERYDAY_SENTENCES, read_prompts
from sinhala_assets.serve.record import recording_app
from sinhala_assets.serve.server import address_of, listen, run
from sinhala_assets.speech.voice import Voice
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.transcripts.transcript import Reading


def main(arguments: Namespace) -> int:
    """Serves the page until it is stopped."""
    with listen("127.0.0.1", arguments.port) as listener:
        with heartbeat():
            reading = Reading(arguments.layout, arguments.text_column)
            lexicon = Lexicon({}).overlaid(arguments.lexicon)
            prompts = read_prompts(Path(arguments.corpus or EVERYDAY_SENTENCES), reading, lexicon)
            folder = RecordingFolder(Path(arguments.audio).expanduser().absolute())
        command = shlex.join(["sinhala-assets", "audit", "--corpus", str(folder.metadata)])
        # The sentences are in their spoken form already, so the voice needs no lexicon.
        voice = Voice.ready(READY_VOICE, "", Lexicon({}), Hardware())
        app = recording_app(folder, prompts, voice, command=command, is_model_written=not arguments.corpus)
        done = sum(prompt.id in folder.seconds for prompt in prompts)
        kind = "sentences" if arguments.corpus else "model-written sentences"
        print(f"{done} of {len(prompts)} {kind} are recorded in {folder.root}")
        print(f"Record at {address_of(listener)}. Ctrl-C stops it.")
        print(f"Next: {command}", flush=True)
        run(app, [listener], log_requests=False)
    return 0
