"""The speech server: its cost over `Voice.speak`, and its memory and audio under many clients.

Each client asks for random texts, speeds and formats through OpenAI's own client. Some leave early, and some
send a bad request. Every answer must equal, byte for byte, what `Voice.encode` gives in this process.
"""

import argparse
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

import openai
import psutil

from sinhala_assets import Voice
from sinhala_assets.audio.encode import FORMATS

SENTENCES = ["ආයුබෝවන්.", "මම හෙට ගෙදර යනවා.", "මිල රු. 250යි.", "ශ්‍රී ලංකාව ලස්සන රටක්.", "අද කාලගුණය හොඳයි."]


@contextmanager
def server(voice: Path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "sinhala_assets", "serve", "--voice", voice, "--port", str(port)]
    process = psutil.Popen(command, stdout=subprocess.PIPE)
    try:
        next(line for line in process.stdout if line.startswith(b"Serving"))
        ThreadPoolExecutor(1).submit(process.stdout.read)
        yield process, openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    finally:
        process.kill()


def overhead(voice: Voice, speech, name: str, rounds: int, sentences: int) -> None:
    text, direct, served, first = " ".join(SENTENCES[:sentences]), [], [], []
    voice.speak("මම", steps=1)
    for _ in range(rounds):
        start = time.perf_counter()
        voice.speak(text)
        direct.append((middle := time.perf_counter()) - start)
        with speech.with_streaming_response.create(model="", voice=name, input=text) as answer:
            arrivals = [time.perf_counter() - middle for _ in answer.iter_bytes()]
        first.append(arrivals[0])
        served.append(arrivals[-1])
    added = median(ours / own for ours, own in zip(served, direct, strict=True)) - 1
    print(
        f"{sentences} sentences: Voice.speak {median(direct):.2f} s, served as MP3 {median(served):.2f} s "
        f"({added:+.1%}), with the first sound after {median(first):.2f} s"
    )


def load(voice: Voice, process, speech, name: str, clients: int, seconds: float) -> None:
    texts = [" ".join(SENTENCES[start:end]) for start, end in ((0, 1), (1, 2), (2, 4), (0, 5))]
    wanted = {
        (text, speed, kind): b"".join(voice.encode(text, kind, speed=speed))
        for text, speed, kind in product(texts, (1, 1.5), FORMATS)
    }
    end = time.monotonic() + seconds

    def client(seed: int) -> Counter:
        draw, outcomes = random.Random(seed), Counter()
        while time.monotonic() < end:
            (text, speed, kind), chance = (key := draw.choice([*wanted])), draw.random()
            request = {"voice": name if chance > 0.05 else "nobody", "speed": speed, "response_format": kind}
            try:
                with speech.with_streaming_response.create(model="", input=text, **request) as answer:
                    outcomes[
                        "left early" if chance > 0.9 else "right" if answer.read() == wanted[key] else "WRONG"
                    ] += 1
            except openai.APIError as error:
                outcomes["refused" if chance <= 0.05 else f"FAILED: {error}"] += 1
        return outcomes

    with ThreadPoolExecutor(clients) as pool:
        running, memory = [pool.submit(client, seed) for seed in range(clients)], []
        for _ in range(10):
            time.sleep(seconds / 10)
            memory.append(process.memory_info().rss >> 20)
    counts = [one.result() for one in running]
    print(f"{clients} clients for {seconds:.0f} s: {dict(sum(counts, Counter()))}")
    print(f"Answers for each client: {min(c['right'] for c in counts)} to {max(c['right'] for c in counts)}")
    print(f"The server's MiB, after each tenth: {memory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path, help="a folder that `export` wrote")
    parser.add_argument("--rounds", type=int, default=9, help="of the comparison with Voice.speak")
    parser.add_argument("--sentences", type=int, default=5, help="in that comparison")
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=600, help="of the load; 0 leaves it out")
    arguments = parser.parse_args()
    voice, name = Voice.load(arguments.voice), arguments.voice.absolute().name
    with server(arguments.voice) as (process, client):
        overhead(voice, client.audio.speech, name, arguments.rounds, arguments.sentences)
        if arguments.seconds:
            load(voice, process, client.audio.speech, name, arguments.clients, arguments.seconds)


if __name__ == "__main__":
    main()
