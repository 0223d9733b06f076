"""Is a clip that was cleaned or encoded again told from a new take? Needs FFmpeg and espeak-ng."""

import argparse
import io
import subprocess
from collections import Counter
from pathlib import Path

import soundfile

from sinhala_assets.audio.takes import fingerprint_of, is_same_take

NOISE = "aeval=val(0)+0.02*(random(0)-0.5)"
SAME = {
    "MP3 at 32 kbit/s": "-b:a 32k -f mp3",
    "Opus at 16 kbit/s": "-c:a libopus -b:a 16k -f ogg",
    "denoised and filtered": "-af afftdn=nr=20,highpass=120,equalizer=f=500:g=8 -f flac",
    "compressed": "-af acompressor=threshold=0.02:ratio=8,volume=2 -f flac",
    "with noise, and silence before it": f"-af adelay=333,{NOISE} -f flac",
    "trimmed": "-af atrim=start=0.12 -f flac",
}
# The nearest that a real reader could come to an earlier take.
NEW = {
    "5% faster, at the same pitch": "-af atempo=1.05 -f flac",
    "half a tone higher, at the same pace": "-af aresample=16000,asetrate=16960,atempo=0.9434 -f flac",
}


def read(data: bytes):
    return soundfile.read(io.BytesIO(data), dtype="float32")


def changed(clip: Path, flags: str):
    made = subprocess.check_output(["ffmpeg", "-v", "error", "-i", clip, "-ar", "16000", *flags.split(), "-"])
    return read(subprocess.check_output(["ffmpeg", "-v", "error", "-i", "-", "-f", "au", "-"], input=made))


def espeak(text: str, pace: int):
    return read(subprocess.check_output(f"espeak-ng -v si -s {pace} --stdout".split(), input=text.encode()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path, help="id|text, with the clips below its folder")
    parser.add_argument("--clips", type=int, default=30)
    arguments = parser.parse_args()
    rows = [line.split("|") for line in arguments.transcript.read_text(encoding="utf-8").splitlines()]
    same = Counter()
    for name, text, *_ in rows[: arguments.clips]:
        clip = next(arguments.transcript.parent.rglob(f"{name}.*"))
        earlier = fingerprint_of(*read(clip.read_bytes()))
        for kind, flags in (SAME | NEW).items():
            same[kind] += is_same_take(earlier, *changed(clip, flags))
        first = fingerprint_of(*espeak(text, 160))
        same["espeak-ng, at another pace"] += is_same_take(first, *espeak(text, 150))
    for kind, count in same.items():
        print(f"| {kind} | {count} of {arguments.clips} |")


if __name__ == "__main__":
    main()
