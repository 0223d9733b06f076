"""The time and memory of a first audit of many hours of clips: a small corpus, repeated with new noise."""

import argparse
import resource
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
from long_recordings import RATE, audit, samples_of

from sinhala_assets.segments.clip_index import audio_files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path, help="id|text, with the clips beside it")
    parser.add_argument("scratch", type=Path, help="a new folder")
    parser.add_argument("--hours", type=float, default=10)
    arguments, noise = parser.parse_args(), np.random.default_rng(0)
    (folder := arguments.scratch.absolute() / "in").mkdir(parents=True)
    clips, seconds = {path.stem: path for path in audio_files(arguments.transcript.parent)}, 0.0
    rows = cycle(line.split("|") for line in arguments.transcript.read_text(encoding="utf-8").splitlines())
    with (folder / "metadata.csv").open("w", encoding="utf-8") as transcript:
        for number, (name, text, *_) in enumerate(rows):
            samples = samples_of(clips[name])
            soundfile.write(
                folder / f"c{number}.wav", samples + 1e-3 * noise.standard_normal(len(samples)), RATE
            )
            transcript.write(f"c{number}|{text}\n")
            if (seconds := seconds + len(samples) / RATE) > arguments.hours * 3600:
                break
    result, taken = audit(folder.parent, "openai/whisper-tiny")
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{result['rows']} clips: {taken:.0f} s, {seconds / taken:.1f} x real time, {memory:.0f} MiB")


if __name__ == "__main__":
    main()
