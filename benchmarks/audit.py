"""How many planted faults the audit finds, how many sound clips it doubts, and how fast it is.

Needs espeak-ng and a file of Sinhala sentences. Prints Markdown.
"""

import argparse
import io
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from sinhala_assets.audit.pairing import slip_by_length
from sinhala_assets.audit.table import read_table
from sinhala_assets.transcripts.corpus import read_corpus
from sinhala_assets.transcripts.transcript import Reading

RATE = 22050
STATUSES = ("dropped", "flagged", "kept")
# espeak-ng's variant, and its words a minute.
SPEAKERS = {"slow": ("m3", 115), "calm": ("f2", 140), "usual": ("m1", 165), "quick": ("f4", 200)}
# This one's clips get no silence and no noise, and start at their first sound.
TRIMMED = "usual"
# A real reader's pace varies by about this much from sentence to sentence, and espeak-ng's does not.
PACE_SPREAD = 0.1
FAULTS = (
    "missing", "unreadable", "silent", "only noise", "noisy", "clipped", "quiet", "narrow band",
    "truncated file", "start cut off", "end cut off", "duplicate", "duplicate, made quieter", "text too long",
    "text too short", "over 30 s",
)  # fmt: skip


def say(text: str, speaker: str, seed: int) -> np.ndarray:
    """With a pace, a level, a room's noise and silences of its own."""
    rng, (variant, pace) = np.random.default_rng(seed), SPEAKERS[speaker]
    command = ["espeak-ng", "-v", f"si+{variant}", "-s", str(round(pace * rng.lognormal(0, PACE_SPREAD)))]
    wav = subprocess.check_output([*command, "--stdout"], input=text.encode())
    speech = soundfile.read(io.BytesIO(wav))[0]
    speech *= 10 ** (rng.uniform(-16, -2) / 20) / np.abs(speech).max()
    if speaker == TRIMMED:
        return speech
    padded = np.pad(speech, (rng.uniform(0.05, 1, 2) * RATE).astype(int))
    return padded + noise(len(padded), rng) * speech.std() * 10 ** (-rng.uniform(25, 55) / 20)


def noise(count: int, rng: np.random.Generator) -> np.ndarray:
    """From white to pink."""
    spectrum = np.fft.rfft(rng.standard_normal(count))
    spectrum /= np.maximum(np.fft.rfftfreq(count, 1 / RATE), 50) ** rng.uniform(0, 0.5)
    return (samples := np.fft.irfft(spectrum, count)) / samples.std()


def spoil(fault: str, speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    heard = np.flatnonzero(np.abs(speech) > np.abs(speech).max() / 10)
    if fault == "silent":
        return noise(len(speech), rng) * 1e-4
    if fault == "only noise":
        return noise(len(speech), rng) * 0.05
    if fault == "noisy":
        return (
            speech
            + noise(len(speech), rng) * speech[heard[0] : heard[-1]].std() * 10 ** (-rng.uniform(0, 10) / 20)
        ) / 3
    if fault == "clipped":
        return np.clip(speech / np.abs(speech).max() * rng.choice([3, 10, 40]), -1, 1) * rng.choice([1, 0.5])
    if fault == "quiet":
        return speech / np.abs(speech).max() * 10 ** (-rng.uniform(35, 50) / 20)
    if fault == "narrow band":
        return soxr.resample(soxr.resample(speech, RATE, 8000), 8000, RATE)
    if fault == "start cut off":
        return speech[int(heard[0] + (heard[-1] - heard[0]) * rng.uniform(0.2, 0.6)) :]
    if fault == "end cut off":
        return speech[: int(heard[0] + (heard[-1] - heard[0]) * rng.uniform(0.4, 0.8))]
    return np.tile(speech, 31 * RATE // len(speech) + 1) if fault == "over 30 s" else speech


def write_corpus(folder: Path, sentences: list[str], each: int) -> list[str]:
    """Returns each row's fault, or '' for a sound one."""
    faults = [fault for fault in FAULTS for _ in range(each)]
    faults += [""] * (len(sentences) - len(faults) - 1)
    random.Random(0).shuffle(faults)
    faults.insert(0, "")
    speakers = [list(SPEAKERS)[n * len(SPEAKERS) // len(sentences)] for n in range(len(sentences))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clips = list(pool.map(say, sentences, speakers, range(len(sentences))))
    (folder / "wavs").mkdir(parents=True)
    rows, rng, original = [], np.random.default_rng(0), 0
    for n, (text, fault) in enumerate(zip(sentences, faults, strict=True)):
        path, speech, speaker = folder / f"wavs/s{n:05}.wav", spoil(fault, clips[n], rng), speakers[n]
        if fault.startswith("duplicate"):
            text, speaker = sentences[original], speakers[original]
            speech = clips[original] * (1 if fault == "duplicate" else 0.6)
        elif fault == "text too long":
            text += " " + max(sentences[n - 1], text[::-1], key=len)
        elif fault == "text too short":
            text = text[: len(text) * 2 // 5]
        original = original if fault else n
        if fault != "missing":
            soundfile.write(path, speech, RATE)
        if fault in ("unreadable", "truncated file"):
            os.truncate(
                path, 20 if fault == "unreadable" else int(path.stat().st_size * rng.uniform(0.4, 0.9))
            )
        rows.append(f"{path.stem}|{text}|{speaker}\n")
    (folder / "metadata.csv").write_text("id|text|speaker\n" + "".join(rows), encoding="utf-8")
    return faults


def audit(folder: Path, data: Path) -> tuple[dict, float, float]:
    """Its JSON, seconds and peak MiB."""
    command = [
        sys.executable,
        "-m",
        "sinhala_assets",
        "audit",
        "--json",
        "--data-dir",
        data,
        "--corpus",
        folder,
    ]
    # The kernel's figure for a child would include the memory of this process, from which it is forked.
    timed = ["/usr/bin/time", "--format=%M", f"--output={folder}.peak", "--quiet", *command]
    started = time.monotonic()
    output = subprocess.run(timed, capture_output=True).stdout
    return json.loads(output), time.monotonic() - started, int(Path(f"{folder}.peak").read_text()) / 1024


def slips(table: pd.DataFrame) -> None:
    print("\n| rows | in step, but blocked | slip found: from the start | from half way |\n|---|---|---|---|")
    chance = random.Random(0)
    for size in (20, 40, 100, 400):
        blocked, found = 0, Counter()
        for _ in range(100):
            first, offset = chance.randrange(len(table) - size), chance.choice([-3, -1, 1, 2])
            rows = table[first : first + size].reset_index(drop=True)
            blocked += bool(slip_by_length(rows))
            for start in (0, size // 2):
                texts = list(rows["spoken"][:start]) + list(np.roll(rows["spoken"][start:], offset))
                found[start] += f"(offset {offset:+d})" in slip_by_length(rows.assign(spoken=texts))
        print(f"| {size} | {blocked}% | {found[0]}% | {found[size // 2]}% |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a transcript file")
    parser.add_argument("work", type=Path, help="a new scratch folder")
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--each", type=int, default=20, help="clips with each kind of fault")
    parser.add_argument("--seed", type=int, default=0, help="for the choice of sentences")
    arguments = parser.parse_args()
    texts = list(
        dict.fromkeys(
            row.text for row in read_corpus(dict.fromkeys([arguments.sentences], Reading())).utterances
        )
    )
    folder = arguments.work.absolute() / "corpus"
    faults = write_corpus(
        folder, random.Random(arguments.seed).sample(texts, arguments.clips), arguments.each
    )
    result, seconds, peak = audit(folder, arguments.work / "data")
    table = read_table(Path(result["utterances"])).assign(planted=faults)
    print("| planted | clips | dropped | flagged | not found |\n|---|---|---|---|---|")
    for fault in (*FAULTS, ""):
        counts = Counter(table["status"][table["planted"] == fault])
        print("", fault or "nothing", counts.total(), *map(counts.__getitem__, STATUSES), "", sep=" | ")
    alarms = table["reason"][(table["planted"] == "") & (table["status"] != "kept")]
    print(f"\nFalse alarms: {dict(Counter(reason.partition(':')[0] for reason in alarms))}")
    for rows in (table[table["planted"] == ""], table):
        print(f"\nAmong {len(rows)} rows, {sum(rows['planted'] != '')} of them faulty:")
        slips(rows)

    print("\n| hours | seconds | times real time | peak MiB |\n|---|---|---|---|")
    hours = table["duration"].sum() / 3600
    print(f"| {hours:.1f} | {seconds:.1f} | {hours * 3600 / seconds:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
