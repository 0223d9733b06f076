"""The ready voice's speed, beside kokoro-onnx on the same phonemes and beside Piper's English medium voice.

It needs `pip install kokoro-onnx piper-tts`. The engines take turns, since a machine's speed drifts.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil
from huggingface_hub import hf_hub_download

from sinhala_assets import Voice
from sinhala_assets.speech.kokoro.files import MODEL, read_style
from sinhala_assets.speech.kokoro.symbols import symbols_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
PROGRAM = [sys.executable, "-m", "sinhala_assets"]
SENTENCE = "ආයුබෝවන්, අද කොළඹ කාලගුණය ඉතා හොඳයි."
ENGLISH = (
    "The harbour opened again on Monday, after three days of heavy rain. Officials said that the first ships "
    "would be unloaded by the evening, and that the road to the city was clear."
)
PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def beside_peers(folder: Path, paragraphs: list[str], scratch: Path) -> None:
    from kokoro_onnx import Kokoro
    from piper import PiperVoice

    ours = Voice.load(folder)
    np.savez(scratch / "voices.npz", own=read_style(folder / "voices/hf_alpha.bin")[:, None])
    theirs = Kokoro(str(folder / MODEL), str(scratch / "voices.npz"))
    piper = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", PIPER + end) for end in ("", ".json")))

    def phonemes(text: str) -> str:
        return " ".join(symbols_of(part, ours.lexicon) for part in ours.parts(text))

    engines = {
        "ours": lambda text: len(ours.speak(text).samples) / 24000,
        "kokoro-onnx": lambda text: len(theirs.create(phonemes(text), "own", is_phonemes=True)[0]) / 24000,
        "Piper": lambda _: sum(
            len(one.audio_float_array) / one.sample_rate for one in piper.synthesize(ENGLISH)
        ),
    }
    for kind, texts in (("paragraphs", paragraphs), ("one sentence", [SENTENCE] * 8)):
        times, lengths = defaultdict(list), defaultdict(list)
        for number, text in enumerate([texts[0], *texts]):
            for name in [*engines][:: 1 if number % 2 else -1]:
                start = time.perf_counter()
                length = engines[name](text)
                # The first round only warms up.
                if number:
                    times[name].append(time.perf_counter() - start)
                    lengths[name].append(length)
        rates = {name: f"{sum(times[name]) / sum(lengths[name]):.3f}" for name in engines}
        ratios = np.array(times["ours"]) / times["kokoro-onnx"]
        print(f"{kind}: seconds for a second {rates}", flush=True)
        print(f"  of kokoro-onnx's time: {median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})")


def cold_start(folder: Path, scratch: Path) -> None:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        flags = "--voice", folder, "--text", SENTENCE, "--output", scratch / "out.mp3"
        subprocess.run([*PROGRAM, "speak", *flags], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    print(
        f"speak, from a cold start: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})", flush=True
    )


@contextmanager
def server(folder: Path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.NamedTemporaryFile() as log:
        process = psutil.Popen(
            [*PROGRAM, "serve", "--voice", folder, "--port", str(port)], stdout=log, stderr=log
        )
        try:
            while b"Serving" not in Path(log.name).read_bytes():
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.2)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()


def served(folder: Path, paragraphs: list[str], minutes: float) -> None:
    """A gap is how long a player that starts at the first sound would later have to wait."""
    firsts, gaps, memory, spoken = [], [], {}, 0.0
    with server(folder) as (process, client):
        for text in paragraphs:
            start, seconds, behind = time.perf_counter(), 0.0, []
            with client.stream("POST", "/v1/audio/speech", json={"input": text}) as answer:
                for chunk in answer.raise_for_status().iter_bytes():
                    behind.append(time.perf_counter() - start - seconds)
                    seconds += 8 * len(chunk) / 96_000
            firsts.append(behind[0])
            gaps.append(max(behind) - behind[0])
            spoken += seconds
            memory[int(spoken / 60 / minutes * 6)] = process.memory_info().rss >> 20
            if spoken >= 60 * minutes:
                break
        peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"first sound of {len(firsts)}: {median(firsts):.2f} s ({min(firsts):.2f} to {max(firsts):.2f})")
    print(f"gaps: median {median(gaps):.2f} s, longest {max(gaps):.2f} s")
    print(f"MiB over {spoken / 60:.0f} minutes of speech: {[*memory.values()]}, peak {int(peak) >> 10}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with onnx/model.onnx and voices/")
    parser.add_argument("news", type=Path, help="Sinhala news, a sentence a line")
    parser.add_argument("--paragraphs", type=int, default=5, help="beside the peers; 0 leaves that out")
    parser.add_argument("--minutes", type=float, default=60, help="of speech from the server")
    arguments = parser.parse_args()
    lines = [line for line in arguments.news.read_text(encoding="utf-8").splitlines() if line.endswith(".")]
    paragraphs = [" ".join(lines[at : at + 2]) for at in range(0, len(lines), 2)]
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.paragraphs:
            beside_peers(arguments.folder, paragraphs[: arguments.paragraphs], Path(scratch))
            cold_start(arguments.folder, Path(scratch))
    if arguments.minutes:
        served(arguments.folder, paragraphs * 10, arguments.minutes)


if __name__ == "__main__":
    main()
