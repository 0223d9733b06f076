"""Do `evaluate`'s measures tell a better model from a worse one? Needs espeak-ng. Prints Markdown.

Trains the small model of donors.py on synthetic Sinhala words, through the commands themselves: briefly, for
longer, and for as long on texts that belong to other clips.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path

from donors import ARCHITECTURE, BATCH_FRAMES, spoken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder; an interrupted run resumes from it")
    parser.add_argument("--words", type=int, default=2000)
    parser.add_argument("--updates", type=int, default=2500)
    arguments = parser.parse_args()
    work = arguments.work.absolute()

    def command(*words: object) -> dict:
        program = [
            sys.executable,
            "-m",
            "sinhala_assets",
            *map(str, words),
            "--data-dir",
            work / "data",
            "--json",
        ]
        # A second thread only spins on a model this small.
        return json.loads(subprocess.check_output(program, env=os.environ | {"OMP_NUM_THREADS": "1"}))

    examples = spoken(work / "clips", "si", arguments.words)
    (work / "architecture.yaml").write_text(ARCHITECTURE.as_yaml())
    if not (work / "start").exists():
        stand_in = "stand-in", "--output", work / "start", "--architecture", work / "architecture.yaml"
        subprocess.run([sys.executable, "-m", "sinhala_assets", *stand_in], check=True, stdout=sys.stderr)
    texts = [example.text for example in examples]
    for name, own in (("true", texts), ("wrong", random.Random(0).sample(texts, len(texts)))):
        rows = (f"{example.clip}|{text}\n" for example, text in zip(examples, own, strict=True))
        (work / f"{name}.csv").write_text("".join(rows), encoding="utf-8")

    command("run", "--source", work / "start", "--architecture", work / "architecture.yaml")
    audit = command("audit", "--corpus", work / "true.csv", "--audio", work / "clips")
    training = "--learning-rate", 1e-3, "--batch-frames", BATCH_FRAMES, "--accumulate", 1
    runs = (
        ("wrong-texts", "wrong", arguments.updates),
        ("brief", "true", 100),
        ("long", "true", arguments.updates),
    )
    for name, corpus, updates in runs:
        command(
            "finetune", "--name", name, "--corpus", work / f"{corpus}.csv", "--updates", updates, *training
        )
    result = command("evaluate", "--name", "brief", "--name", "wrong-texts", "--name", "long")
    print(f"{audit['kept']} clips kept, {audit['hours']:.2f} hours; {result['clips']} held out\n")
    print("| model | update | held-out loss | with shuffled text | silent | clipped |")
    print("|---|---|---|---|---|---|")
    for score in result["models"]:
        shuffled = f"{score['shuffled_loss']:.3f} ({score['shuffled_loss'] / score['loss'] - 1:+.1%})"
        cells = score["name"] or "converted", score["update"], f"{score['loss']:.3f}", shuffled
        print("", *cells, score["silent"], score["clipped"], "", sep=" | ")
    print(f"\n{sum(os.times()[:4]) / 60:.1f} minutes of CPU. Page: {result['page']}")


if __name__ == "__main__":
    main()
