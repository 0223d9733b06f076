"""Whole-process time and peak memory on the full-size stand-in, as a Markdown table.

Needs 12 GB in the scratch folder, or 40 GB with --deep. Inputs are in the page cache; outputs are
removed and the disk is synced before each measurement.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from collections import defaultdict
from pathlib import Path

PYTHON, PROGRAM = sys.executable, str(Path(sys.executable).with_name("sinhala-assets"))
HERE = Path(__file__).absolute().parent
COPY = (
    "import os, shutil; shutil.copyfile('in/model.safetensors', 'out/copy'); os.fsync(os.open('out/copy', 0))"
)
# Prints the seconds spent inside gguf's quantiser alone, on the matrices that `pack` tiles.
GGUF = """
import time, gguf
from sinhala_assets import open_weights
from sinhala_assets.weights.q4nx.pack import is_tiled
weights, seconds = open_weights("checkpoint.safetensors"), 0
for name, entry in weights.layout().items():
    if is_tiled(name, *entry):
        matrix, start = weights.load(name).copy(), time.perf_counter()
        gguf.quantize(matrix, gguf.GGMLQuantizationType.Q4_1)
        seconds += time.perf_counter() - start
print(seconds)
"""
# The same for our quantiser and tile packer on both cores, without starting up or writing the file.
OURS = """
import functools, time
from sinhala_assets import open_weights
from sinhala_assets.weights.q4nx import pack
weights = open_weights("checkpoint.safetensors")
names, start = [n for n, entry in weights.layout().items() if pack.is_tiled(n, *entry)], time.perf_counter()
work = functools.partial(pack._tile, weights, "q4_1", "bands")
for _ in pack.map_strips(pack.workers(), weights, names, work):
    pass
print(time.perf_counter() - start)
"""
CONVERT = [PROGRAM, "convert", "--vocab", "vocab.txt", "--input"]
RUN = [PROGRAM, "run", "--source", "in", "--data-dir", "out/data"]
SLOW = {
    "synced copy": [PYTHON, "-c", COPY],
    "sha256": [
        PYTHON,
        "-c",
        "import hashlib; hashlib.file_digest(open('in/model.safetensors', 'rb'), 'sha256')",
    ],
    "convert to .safetensors": [*CONVERT, "in", "--output", "out/model.safetensors"],
    "baseline": [PYTHON, str(HERE / "baseline.py"), "in/model.safetensors", "out/model.pt", "vocab.txt"],
    "convert to .pt": [*CONVERT, "in", "--output", "out/model.pt"],
    "gguf's quantiser alone": [PYTHON, "-c", GGUF],
    "quantise and pack alone": [PYTHON, "-c", OURS],
    "pack, whole command": [
        PROGRAM,
        "pack",
        "--input",
        "checkpoint.safetensors",
        "--output",
        "out/model.q4nx",
    ],
    "first run": RUN,
    "run with nothing changed": RUN,
}
QUICK = {
    "bare Python": [PYTHON, "-c", "import json, argparse"],
    "check": [PROGRAM, "check", "model.q4nx", "model.q4nx"],
}
# What each is timed against: the slowest of these.
AGAINST = {
    "convert to .safetensors": ["synced copy", "sha256"],
    "convert to .pt": ["baseline"],
    "quantise and pack alone": ["gguf's quantiser alone"],
    "pack, whole command": ["gguf's quantiser alone"],
    "first run": ["baseline"],
    "run with nothing changed": ["baseline"],
    "check": ["bare Python"],
}


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak resident MiB."""
    with open("log", "w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"{command} failed:\n{Path('log').read_text()}")
    return float(Path("log").read_text()) if command[-1] in (GGUF, OURS) else seconds, usage.ru_maxrss / 1024


def clear_outputs() -> None:
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    os.sync()


def prepare() -> None:
    folders = [sysconfig.get_path("purelib"), HERE.parent / "sinhala_assets"]
    subprocess.run([PYTHON, "-m", "compileall", "-qq", "-j0", *folders], capture_output=True)
    if not Path("model.q4nx").exists():
        measure([PROGRAM, "stand-in", "--output", "in"])
        measure([PROGRAM, "vocab", "--base-vocab", "in/checkpoints/vocab.txt", "--output", "vocab.txt"])
        measure([*CONVERT, "in", "--output", "checkpoint.safetensors"])
        measure([PROGRAM, "pack", "--input", "checkpoint.safetensors", "--output", "model.q4nx"])


def deep() -> dict[str, list[tuple[float, float]]]:
    Path("deep.yaml").write_text(Path("in/architecture.yaml").read_text().replace("depth: 22", "depth: 220"))
    measure([PROGRAM, "stand-in", "--output", "deep", "--architecture", "deep.yaml"])
    results = {}
    for suffix in (".safetensors", ".pt"):
        clear_outputs()
        command = [*CONVERT, "deep", "--architecture", "deep.yaml", "--output", f"out/model{suffix}"]
        results[f"convert to {suffix}, ten times the depth (once)"] = [measure(command)]
    shutil.rmtree("deep")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a new folder, or one that this benchmark has used")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--deep", action="store_true", help="also convert a model of ten times the depth")
    arguments = parser.parse_args()
    if (
        arguments.scratch.exists()
        and any(arguments.scratch.iterdir())
        and not (arguments.scratch / "in/STAND-IN.txt").exists()
    ):
        parser.error(f"{arguments.scratch} holds other files")
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.scratch)
    prepare()
    results = defaultdict(list)
    for number in range(arguments.rounds):
        for name, command in SLOW.items():
            if name != "run with nothing changed":
                clear_outputs()
            results[name].append(measure(command))
            print(f"round {number + 1}: {name}: {results[name][-1][0]:.2f} s", file=sys.stderr)
        for name, command in [*QUICK.items()] * 20:
            results[name].append(measure(command))
    results |= deep() if arguments.deep else {}
    clear_outputs()
    medians = {name: [*map(statistics.median, zip(*runs, strict=True))] for name, runs in results.items()}
    print("| work | median s | range | peak MiB | time against |\n" + "|---" * 5 + "|")
    for name, (seconds, memory) in medians.items():
        other = max(AGAINST.get(name, ()), key=lambda work: medians[work][0], default=None)
        ratio = f"{seconds / medians[other][0]:.2f} × {other}" if other else ""
        spread = f"{min(results[name])[0]:.3g}–{max(results[name])[0]:.3g}"
        print(f"| {name} | {seconds:.3g} | {spread} | {memory:.0f} | {ratio} |")


if __name__ == "__main__":
    main()
