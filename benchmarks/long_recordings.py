"""How well long recordings are cut, on ones that are joined from a corpus of id|text rows.

Each opens with speech that its script lacks. Later, some sentences are unread or unscripted.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from sinhala_assets.audio.activity import find_activity
from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.segments.clip_index import audio_files

RATE, OPENING, UNREAD, UNSCRIPTED = 24000, 5, 0.05, 0.025
# A row may lack this much of its sentence's speech, or hold this much of another's.
SLACK = 0.1


class Said(NamedTuple):
    """`text` is empty for speech that is not in the script."""

    text: str
    start: float
    end: float


@cache
def samples_of(path: Path) -> np.ndarray:
    return resample(*read_clip(path, 60), RATE)


def join(path: Path, rows: list[tuple[Path, str]], seed: int, arguments: argparse.Namespace) -> list[Said]:
    """Writes a recording with its script, or with subtitles whose times are off by up to 0.7 s."""
    draw, noise, script, said = random.Random(seed), np.random.default_rng(seed), [], []
    level = samples_of(rows[0][0]).std() * 10 ** (arguments.noise / 20)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for at, (clip, text) in enumerate(rows):
            chance, samples = draw.random(), samples_of(clip)
            is_scripted = at >= OPENING and chance > UNSCRIPTED
            script += [text] * is_scripted
            if not is_scripted or chance < 1 - UNREAD:
                pause, speech = round(RATE * draw.uniform(*arguments.pauses)), find_activity(samples, RATE)
                start, samples = (file.frames + pause) / RATE, np.pad(samples, (pause, 0))
                said.append(Said(text * is_scripted, start + speech.start, start + speech.end))
                file.write(samples + level * noise.standard_normal(len(samples)))
        file.write(level * noise.standard_normal(RATE // 2))
    if arguments.subtitles:
        times = [[max(0, edge + draw.uniform(-0.7, 0.7)) for edge in one[1:]] for one in said]
        clocks = [
            " --> ".join(f"{t // 3600:02.0f}:{t // 60 % 60:02.0f}:{t % 60:06.3f}" for t in own)
            for own in times
        ]
        cues = (f"{clock}\n{one.text}\n\n" for clock, one in zip(clocks, said, strict=True) if one.text)
        path.with_suffix(".srt").write_text("".join(cues), encoding="utf-8")
    else:
        path.with_suffix(".txt").write_text("\n\n".join(script), encoding="utf-8")
    return said


def seconds_held(row, said: list[Said]) -> float | None:
    """The speech in a row that holds exactly its text, or None. It may be part of one."""
    inside = [one for one in said if min(one.end, row.end) - max(one.start, row.start) > SLACK]
    if len(inside) != 1 or row.text not in (whole := " ".join(inside[0].text.split())):
        return None
    start, end = max(inside[0].start, row.start), min(inside[0].end, row.end)
    lacks_start, lacks_end = start > inside[0].start + SLACK, end < inside[0].end - SLACK
    is_cut_short = (whole.startswith(row.text) and lacks_start) or (whole.endswith(row.text) and lacks_end)
    return None if is_cut_short else end - start


def report(name: str, rows: pd.DataFrame, truth: dict[str, list[Said]]) -> None:
    held = [seconds_held(row, truth[Path(row.clip).name]) for row in rows.itertuples()]
    exact = [seconds for seconds in held if seconds is not None]
    speech = sum(one.end - one.start for said in truth.values() for one in said if one.text)
    print(
        f"{name}: {len(exact)} of {len(held)} ({len(exact) / max(1, len(held)):.1%}) are exact, "
        f"with {sum(exact) / speech:.1%} of the scripted speech"
    )


def audit(scratch: Path, listener: str) -> tuple[dict, float]:
    command = [sys.executable, "-m", "sinhala_assets", "audit", "--json", "--listener", listener]
    start = time.perf_counter()
    done = subprocess.run(
        [*command, "--corpus", scratch / "in", "--data-dir", scratch / "data"], stdout=subprocess.PIPE
    )
    return json.loads(done.stdout), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path, help="id|text, with the clips beside it")
    parser.add_argument("scratch", type=Path, help="a new folder")
    parser.add_argument("--recordings", type=int, default=3)
    parser.add_argument(
        "--sentences", type=int, default=80, help="in each; the corpus repeats, shuffled, if need be"
    )
    parser.add_argument("--pauses", type=float, nargs=2, default=(0.2, 0.9))
    parser.add_argument("--noise", type=float, default=-30, help="in dB against the speech")
    parser.add_argument("--subtitles", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--listener", default="openai/whisper-tiny")
    arguments = parser.parse_args()
    scratch, count, draw = arguments.scratch.absolute(), arguments.sentences, random.Random(arguments.seed)
    (scratch / "in").mkdir(parents=True)
    clips = {path.stem: path for path in audio_files(arguments.transcript.parent)}
    cells = [line.split("|") for line in arguments.transcript.read_text(encoding="utf-8").splitlines()]
    rows: list[tuple[Path, str]] = []
    while len(rows) < arguments.recordings * count:
        rows += [(clips[name], text) for name, text, *_ in draw.sample(cells, len(cells))]
    truth = {
        f"talk{n}.flac": join(
            scratch / f"in/talk{n}.flac", rows[n * count :][:count], arguments.seed + n, arguments
        )
        for n in range(arguments.recordings)
    }
    (scratch / "truth.json").write_text(json.dumps(truth))
    result, seconds = audit(scratch, arguments.listener)
    length, memory = (
        sum(said[-1].end for said in truth.values()),
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss,
    )
    print(
        f"{length / 60:.1f} minutes from cold: {seconds:.0f} s, "
        f"{length / seconds:.1f} x real time, {memory / 1024:.0f} MiB"
    )
    table = pd.read_parquet(result["utterances"])
    report("rows cut", table[(table["text"] != "") & table["start"].notna()], truth)
    report("rows kept", table[table["status"] != "dropped"], truth)
    print(table["reason"].str.partition(":")[0].value_counts().to_dict(), result["listener"])


if __name__ == "__main__":
    main()
