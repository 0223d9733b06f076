"""How time and memory grow: transcript rows through `vocab`, and tensors through `open_weights`."""

import json
import os
import random
import tempfile
import time
from pathlib import Path

from speed import PROGRAM, measure

LETTERS = [c + sign for c in "කගචජටඩතදනපබමයරලවසහ" for sign in ("", "ා", "ි", "ු", "ෙ", "්", "්‍රී", "ං")]


def transcripts() -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices(LETTERS, k=chance.randint(2, 4))) for _ in range(50_000)]
    print("| rows | MB | seconds | peak MiB |\n|---|---|---|---|")
    for rows in (100_000, 1_000_000):
        with open("corpus.txt", "w", encoding="utf-8") as file:
            file.writelines(
                f"sin_{n}|roman text|{' '.join(chance.choices(words, k=8))}|amal\n" for n in range(rows)
            )
        seconds, memory = measure([PROGRAM, "vocab", "corpus.txt", "--output", "vocab.txt"])
        print(f"| {rows:,} | {os.path.getsize('corpus.txt') / 1e6:.0f} | {seconds:.1f} | {memory:.0f} |")


def shards() -> None:
    import numpy as np
    from safetensors.numpy import save_file

    from sinhala_assets import open_weights

    print("\n| tensors | shards | ms to open | µs a look-up |\n|---|---|---|---|")
    for count in (10, 100):
        shard_of = {f"layer.{n}.weight": f"model-{n // 100}.safetensors" for n in range(100 * count)}
        for shard in set(shard_of.values()):
            save_file({name: np.zeros(4, "f4") for name, at in shard_of.items() if at == shard}, shard)
        Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
        start = time.perf_counter()
        weights = open_weights(".")
        opened = time.perf_counter()
        for name in shard_of:
            weights.shape(name)
        each = (time.perf_counter() - opened) / len(shard_of)
        print(f"| {len(shard_of):,} | {count} | {1e3 * (opened - start):.0f} | {1e6 * each:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        transcripts()
        shards()
