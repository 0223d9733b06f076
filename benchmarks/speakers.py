"""Writes a corpus for listener.py: four espeak-ng speakers, with noise 18 to 30 dB below their speech."""

import argparse
import random
from pathlib import Path

import numpy as np
import soundfile
from audit import RATE, SPEAKERS, noise, say

from sinhala_assets.transcripts.corpus import read_corpus
from sinhala_assets.transcripts.transcript import Reading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a transcript file")
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--clips", type=int, default=320)
    arguments, rng, rows = parser.parse_args(), np.random.default_rng(0), []
    texts = dict.fromkeys(row.text for row in read_corpus({arguments.sentences: Reading()}).utterances)
    arguments.folder.mkdir(parents=True)
    for n, text in enumerate(random.Random(0).sample([*texts], arguments.clips)):
        # In pairs, so that the even and the odd rows both have every speaker.
        speaker = [*SPEAKERS][n // 2 % len(SPEAKERS)]
        speech = np.pad(say(text, speaker, n), RATE // 5)
        speech += noise(len(speech), rng) * speech.std() * 10 ** (-rng.uniform(18, 30) / 20)
        soundfile.write(arguments.folder / f"s{n:04}.wav", speech, RATE)
        rows.append(f"s{n:04}|{text}|{speaker}\n")
    (arguments.folder / "metadata.csv").write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
