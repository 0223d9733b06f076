"""How well is the ready voice understood? Needs espeak-ng. Prints Markdown.

The listener learns from three quarters of a real reader's clips. It then hears other sentences as that reader
says them, as the ready voice does, and as espeak-ng does. The voice was tuned on one half of those sentences,
and is reported on the other.
"""

import argparse
import subprocess
from pathlib import Path
from unittest.mock import patch

from sinhala_assets import Voice, verbalize
from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.hub.encoder import find_encoder
from sinhala_assets.listen.features import Features
from sinhala_assets.listen.listener import Listener
from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.speech.kokoro import symbols
from sinhala_assets.store import Store
from sinhala_assets.text.phonemes import VOWELS, phonemes_of

RATE = 16000
# The encoder hears 30 s at once, and espeak-ng is slow.
MOST_CHARACTERS = 170
MOST_FRAMES = 1400
STRESS = 156


def with_stress(phonemes, plain=symbols.word_symbols) -> str:
    first = next((at for at, phoneme in enumerate(phonemes) if phoneme in VOWELS), 0)
    return f"{plain(phonemes[:first])}ˈ{plain(phonemes[first:])}"


# Each changes one choice: arguments of Voice.load, arguments of speak, and names in the module `symbols`.
VARIANTS = {
    "default": ({}, {}, {}),
    "hf_beta": ({"speaker": "hf_beta"}, {}, {}),
    "hm_omega": ({"speaker": "hm_omega"}, {}, {}),
    "hm_psi": ({"speaker": "hm_psi"}, {}, {}),
    "stress": ({}, {}, {"word_symbols": with_stress, "IDS": {"ˈ": STRESS}}),
    "ae": ({}, {}, {"MAPPING": {"æ": "æ", "æː": "æː"}, "IDS": {"æ": 72}}),
    "short-endings": ({}, {}, {"_as_read_aloud": phonemes_of}),
    "quick-start": ({}, {"quick_start": True}, {}),
    **{f"speed-{speed}": ({}, {"speed": speed}, {}) for speed in (0.5, 0.9, 1.12, 1.5, 2)},
}


def learnt_listener(rows: list[tuple[Path, str]], features: Features, saved: Path) -> Listener:
    if not saved.exists():
        pairs = [
            (features(resample(*read_clip(clip, 60), RATE)), listener_phonemes(text)) for clip, text in rows
        ]
        short = [pair for pair in pairs if len(pair[0]) < MOST_FRAMES]
        Listener.learn([short[::2], short[1::2]], "cpu").write(saved)
    return Listener.load(saved, "cpu")


def by_espeak(text: str, scratch: Path):
    subprocess.run(["espeak-ng", "-v", "si", "-w", scratch / "espeak.wav"], input=text.encode(), check=True)
    return read_clip(scratch / "espeak.wav", 60)


def by_ready_voice(folder: Path, variant: str, texts: list[str]) -> list:
    loading, speaking, changes = VARIANTS[variant]
    voice = Voice.load(folder, **loading)
    functions = {name: value for name, value in changes.items() if callable(value)}
    with (
        patch.dict(vars(symbols), functions),
        patch.dict(symbols.IDS, changes.get("IDS", {})),
        patch.dict(symbols.MAPPING, changes.get("MAPPING", {})),
    ):
        return [voice.speak(text, **speaking) for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with onnx/model.onnx and voices/")
    parser.add_argument("transcript", type=Path, help="rows of id|text, with the clips below its folder")
    parser.add_argument("scratch", type=Path, help="keeps the listener between runs")
    parser.add_argument("--tuning", action="store_true", help="use the half that the voice was tuned on")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=["default"])
    arguments = parser.parse_args()
    clips = {path.stem: path for path in arguments.transcript.parent.rglob("*.*")}
    cells = [line.split("|") for line in arguments.transcript.read_text(encoding="utf-8").splitlines()]
    rows = [(clips[Path(name).stem], verbalize(text)) for name, text in cells]
    features = Features(find_encoder(Store(arguments.scratch), "openai/whisper-tiny").path)
    learning = [row for number, row in enumerate(rows) if number % 4]
    listener = learnt_listener(learning, features, arguments.scratch / "heads.safetensors")
    heard = [row for row in rows[0 if arguments.tuning else 4 :: 8] if len(row[1]) < MOST_CHARACTERS]
    texts = [text for _, text in heard]

    def error_rate(speeches: list) -> float:
        frames = [features(resample(*speech, RATE)) for speech in speeches]
        pairs = zip(frames, texts, strict=True)
        hearings = [listener.hear(one, text, head) for one, text in pairs for head in (0, 1)]
        return sum(one.errors for one in hearings) / sum(one.phonemes for one in hearings)

    def report(name: str, speeches: list) -> None:
        rate, seconds = error_rate(speeches), sum(len(samples) / rate for samples, rate in speeches)
        print(f"| {name} | {rate:.1%} | {rate / real:.2f} | {seconds:.0f} |", flush=True)

    recordings = [read_clip(clip, 60) for clip, _ in heard]
    real = error_rate(recordings)
    print(f"{len(texts)} sentences, {sum(len(listener_phonemes(text)) for text in texts)} phonemes\n")
    print("| speech | phoneme error rate | against the reader | seconds |\n|---|---|---|---|")
    report("the real reader", recordings)
    report("espeak-ng", [by_espeak(text, arguments.scratch) for text in texts])
    for variant in arguments.variants:
        report(variant, by_ready_voice(arguments.folder, variant, texts))


if __name__ == "__main__":
    main()
