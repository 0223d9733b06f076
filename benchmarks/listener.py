"""How well the audit hears wrong texts, on a corpus of id|text rows with faults planted in it.

The limits were chosen on the even rows of the real corpus, so the odd rows give the figures to report.
"""

import argparse
import copy
import json
import random
import resource
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.audit.judge import drop_mismatches
from sinhala_assets.audit.listening import ListenerManifest, hear_rows, open_listener
from sinhala_assets.audit.rows import measure_rows
from sinhala_assets.hub.encoder import find_encoder
from sinhala_assets.listen.align import RATE
from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.segments.build import read_segments
from sinhala_assets.settings import load_settings
from sinhala_assets.store import Store

KINDS = (
    "another text of the same length",
    "one word wrong",
    "one word absent from the text",
    "one word never said",
)


def plant(kind: str, text: str, texts: list[str], draw: random.Random) -> str:
    """Any word may be hit, even one of a single letter."""
    words = text.split()
    at = draw.choice([at for at, word in enumerate(words) if listener_phonemes(word)])
    if kind == KINDS[0]:
        return min((other for other in texts if other != text), key=lambda other: abs(len(other) - len(text)))
    others = [
        word
        for word in draw.choice(texts).split() + texts[0].split()
        if listener_phonemes(word) not in ("", listener_phonemes(words[at]))
    ]
    new = {KINDS[1]: [draw.choice(others)], KINDS[2]: [], KINDS[3]: [draw.choice(others), words[at]]}[kind]
    return " ".join([*words[:at], *new, *words[at + 1 :]])


def audit(scratch: Path, rows: list[list[str]], *flags: str) -> tuple[dict, float]:
    (scratch / "metadata.csv").write_text("".join("|".join(row) + "\n" for row in rows), encoding="utf-8")
    command = [
        sys.executable,
        "-m",
        "sinhala_assets",
        "audit",
        "--data-dir",
        scratch / "data",
        "--json",
        *flags,
    ]
    start = time.perf_counter()
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout), time.perf_counter() - start


def recall(store: Store, texts: dict[str, str], kind: str, draw: random.Random) -> list[bool | None]:
    """Gives every clip the fault in turn, a tenth of the corpus at a time, and says which are dropped."""
    settings, listener = load_settings(store.root), store.builds("sinhala_listener")[0]
    rows = read_segments(store.builds("corpus_segments")[0])
    for row in rows:
        row.text = texts[row.id]
    faulty = copy.deepcopy(rows)
    for row in faulty:
        row.text = plant(kind, row.text, list(texts.values()), draw)
    for own in (rows, faulty):
        hear_rows(store, settings, listener, measure_rows(own, store, settings))
    for tenth in range(10):
        drop_mismatches([faulty[at] if at % 10 == tenth else copy.copy(row) for at, row in enumerate(rows)])
    return [row.status == "dropped" if row.hearing else None for row in faulty]


def error_rates(store: Store) -> dict[str, float]:
    """The rate that `evaluate` reports, on every fourth clip: whole, damaged, and as noise of its length."""
    settings, listener = load_settings(store.root), store.builds("sinhala_listener")[0]
    hear = open_listener(listener, find_encoder(store, listener.manifest(ListenerManifest).features))
    noise, hearings = np.random.default_rng(0), defaultdict(list)
    for row in measure_rows(read_segments(store.builds("corpus_segments")[0]), store, settings)[::4]:
        a, b, c, d, e = np.array_split(samples := resample(*read_clip(Path(row.audio)), RATE), 5)
        for kind, parts in {
            "real": [samples],
            "a fifth cut out": [a, b, d, e],
            "two fifths swapped": [a, d, c, b, e],
            "noise": [0.1 * noise.standard_normal(len(samples), np.float32)],
        }.items():
            hearings[kind].append(hear(np.concatenate(parts), row.spoken, row.measured.digest))
    return {
        kind: round(sum(h.errors for h in own) / sum(h.phonemes for h in own), 3)
        for kind, own in hearings.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path, help="id|text or id|text|speaker, with the clips beside it")
    parser.add_argument("scratch", type=Path, help="a new folder")
    parser.add_argument("--listener", default="openai/whisper-tiny")
    arguments = parser.parse_args()
    scratch, draw = arguments.scratch.absolute(), random.Random(0)
    scratch.mkdir(parents=True)
    rows = [line.split("|") for line in arguments.transcript.read_text(encoding="utf-8").splitlines()]
    texts, planted = {row[0]: row[1] for row in rows}, set(draw.sample(range(len(rows)), len(rows) // 10))
    for at in planted:
        rows[at][1] = plant(draw.choice(KINDS), rows[at][1], list(texts.values()), draw)
    flags = "--corpus", str(scratch / "metadata.csv"), "--audio", str(arguments.transcript.parent.absolute())
    result, seconds = audit(scratch, rows[:-10], *flags, "--listener", arguments.listener)
    minutes, memory = (
        pd.read_parquet(result["utterances"])["duration"].sum() / 60,
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,
    )
    speed = f"{60 * minutes / seconds:.1f} x real time"
    print(f"{minutes:.1f} minutes from cold: {seconds:.0f} s, {speed}, {memory:.0f} MiB")
    result, seconds = audit(scratch, rows)
    print(f"ten more clips: {seconds:.1f} s; listener: {result['listener']}\n")
    table = pd.read_parquet(result["utterances"])
    found = {kind: recall(Store(scratch / "data"), texts, kind, draw) for kind in KINDS}
    found["good clips dropped or flagged"] = [
        None if at in planted else status != "kept" for at, status in enumerate(table["status"])
    ]
    print("| dropped | even rows | odd rows |\n|---|---|---|")
    for kind, answers in found.items():
        halves = ([answer for answer in answers[start::2] if answer is not None] for start in (0, 1))
        print(
            f"| {kind} |", *(f"{sum(half)} of {len(half)} ({sum(half) / len(half):.1%}) |" for half in halves)
        )
    print("\nError rates:", error_rates(Store(scratch / "data")))
    print(
        "Good clips by reason:",
        table.drop(index=planted)["reason"].str.partition(":")[0].value_counts().to_dict(),
    )


if __name__ == "__main__":
    main()
