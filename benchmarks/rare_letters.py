"""Does the audit drop right clips for their rare letters? Writes a corpus for `audit`, read by espeak-ng."""

import argparse
import subprocess
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path, help="Google's Sinhala prompts.tsv")
    parser.add_argument("folder", type=Path, help="a new folder")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    rows = []
    for number, line in enumerate(arguments.prompts.read_text(encoding="utf-8").splitlines()[900:1140]):
        text, pace = line.split("\t")[-1], "130" if number < 120 else "190"
        clip = arguments.folder / f"r{number:03}.wav"
        subprocess.run(["espeak-ng", "-v", "si", "-s", pace, "-w", clip], input=text.encode(), check=True)
        rows.append(f"{clip.stem}|{text}\n")
    (arguments.folder / "metadata.csv").write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
