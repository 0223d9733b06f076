"""Does starting Sinhala rows from donor letters help? A proxy on synthetic speech; needs espeak-ng.

Pretrains a very small F5 on Kannada and Telugu, converts it in each embedding mode, fine-tunes each
on Sinhala with the project's own trainer, and prints held-out losses as Markdown.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

from sinhala_assets.dataset.arrow import Example
from sinhala_assets.model.f5 import tokenise
from sinhala_assets.names import FLAVOURS

os.environ["TQDM_DISABLE"] = "1"

import numpy as np
import soundfile
import torch

from sinhala_assets import open_weights
from sinhala_assets.convert.conversion import Conversion
from sinhala_assets.dataset.arrow import write_split
from sinhala_assets.model.architecture import Architecture
from sinhala_assets.model.f5 import build_model
from sinhala_assets.text.vocab import build_vocab, read_vocab
from sinhala_assets.train import trainer
from sinhala_assets.train.batches import load_batches
from sinhala_assets.train.checkpoints import TRAINER_STATE
from sinhala_assets.train.journal import validation_losses
from sinhala_assets.train.launcher import TrainerArguments
from sinhala_assets.train.loss import held_out_loss
from sinhala_assets.weights.q4nx.codec import decode, from_tiles
from sinhala_assets.weights.q4nx.pack import pack
from sinhala_assets.weights.source import WeightSource

# IndicF5 learns for itself where each letter falls. A model this small does not within the hour, and
# then all but ignores its text, so f5-tts's option to spread the text evenly over the frames is on.
MODES = ("related", "sampled", "reset")
ARCHITECTURE = Architecture(
    "custom",
    {
        "dim": 128, "depth": 3, "heads": 2, "ff_mult": 2, "text_dim": 64, "conv_layers": 2, "dropout": 0.0,
        "text_embedding_average_upsampling": True,
    },
)  # fmt: skip
# espeak-ng voice: (first vowels, consonants, vowel signs, the sign that mutes a consonant's vowel)
LETTERS = {
    "kn": ("ಅಆಇಈಉಎಏಒ", "ಕಗಚಜಟಡಣತದನಪಬಮಯರಲವಶಷಸಹಳಖಧಭ", "ಾಿೀುೂೆೇೊೋ", "್"),
    "te": ("అఆఇఈఉఎఏఒ", "కగచజటడణతదనపబమయరలవశషసహళఖధభ", "ాిీుూెేొో", "్"),
    "si": ("අආඇඉඊඋඑඒඔ", "කගචජටඩණතදනපබමයරලවශෂසහළඛධභඳඹ", "ාැෑිීුූෙේොෝ", "්"),
}
BATCH_FRAMES = 1000


def made_up_words(voice: str, count: int) -> list[str]:
    """Two to four syllables. Made up, so that no word list need be shipped."""
    vowels, consonants, signs, mute = LETTERS[voice]
    chance, words = random.Random(voice), {}
    while len(words) < count:
        word = chance.choice(vowels) if chance.random() < 0.2 else ""
        for place in range(chance.randint(2, 4)):
            consonant = chance.choice(consonants)
            word += (consonant + mute) * (place > 0 and chance.random() < 0.15) + consonant
            word += chance.choice(signs) if chance.random() < 0.7 else ""
        words[word] = None
    return list(words)


def spoken(folder: Path, voice: str, count: int) -> list[Example]:
    def say(word: str) -> Example:
        clip = folder / f"{voice}_{word.encode().hex()}.wav"
        subprocess.run(["espeak-ng", "-z", "-v", voice, "-w", clip, word], check=True)
        samples, rate = soundfile.read(clip)
        # f5-tts skips clips under 0.3 s.
        soundfile.write(clip, samples := np.pad(samples, (0, max(0, int(0.31 * rate) - len(samples)))), rate)
        return Example(clip, word, len(samples) / rate)

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(say, made_up_words(voice, count)))


def train(work: Path, name: str, vocab: str, data: str, updates: int, rate: float, seed: int) -> Path:
    folder = work / name
    folder.mkdir(exist_ok=True)
    torch.manual_seed(seed)
    paths = (str(work / part) for part in (name, "architecture.yaml", vocab, data))
    weights = next(
        (str(path) for path in (folder / TRAINER_STATE, folder / "start.safetensors") if path.exists()), ""
    )
    held_out = str(work / data / "validation")
    arguments = TrainerArguments(
        *paths, updates, rate, BATCH_FRAMES, updates, seed, weights, held_out, BATCH_FRAMES
    )
    with redirect_stdout(sys.stderr):
        trainer.main(arguments)
    return folder


def unpacked(packed: WeightSource, source: WeightSource, name: str, flavour: str) -> np.ndarray:
    if packed.dtype(name) != "I8":
        return packed.load_float32(name)
    rows, columns = source.shape(name)
    weights = decode(from_tiles(packed.raw(name)), flavour)
    bands = weights.reshape(rows // 32, -1, 32, 2, 8, 16).transpose(0, 3, 5, 1, 4, 2)
    return bands.reshape(rows, -1)[:, :columns]


def probe_pretrained(work: Path, source: WeightSource, tokens: list[str]) -> dict[str, list[float]]:
    """Held-out loss under five draws of noise: as trained, with other words' text, and packed."""
    vocab = {token: i for i, token in enumerate(tokens)}
    batches = load_batches(work / "donor-data/validation", BATCH_FRAMES, vocab)
    # Within a batch the clips are of like length, so length gives nothing away.
    shuffled = [batch._replace(tokens=batch.tokens.roll(-1, 0)) for batch in batches]
    model = build_model(ARCHITECTURE, len(tokens), vocab)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    names = [name for name in source.names() if name.startswith("ema_model.")]

    def losses(weights: dict[str, np.ndarray], batches: list[dict]) -> list[float]:
        model.load_state_dict({n.removeprefix("ema_model."): torch.tensor(w) for n, w in weights.items()})
        return [held_out_loss(model, batches, seed) for seed in range(5)]

    floats = {name: source.load_float32(name) for name in names}
    results = {"true text": losses(floats, batches), "shuffled text": losses(floats, shuffled)}
    for flavour in FLAVOURS:
        pack(source, work / "model.q4nx", flavour)
        packed = open_weights(work / "model.q4nx")
        weights = {name: unpacked(packed, source, name, flavour) for name in names}
        results[f"true text, packed as {flavour}"] = losses(weights, batches)
    return results


def spread(values: list[float]) -> str:
    return f"{statistics.fmean(values):.4f} ± {statistics.stdev(values):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder; an interrupted run resumes from it")
    parser.add_argument("--words", type=int, default=2000, help="of each donor language")
    parser.add_argument("--pretrain", type=int, default=4000, help="updates")
    parser.add_argument("--finetune", type=int, default=200, help="updates")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    work, started = arguments.work.absolute(), time.monotonic()
    work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # a second thread only spins on a model this small

    kannada, telugu = (spoken(work / "clips", voice, arguments.words + 150) for voice in ("kn", "te"))
    sinhala = spoken(work / "clips", "si", 800)
    write_split(work / "donor-data", kannada[150:] + telugu[150:], tokenise)
    write_split(work / "donor-data/validation", kannada[:150] + telugu[:150], tokenise)
    write_split(work / "sinhala-data", sinhala[300:], tokenise)
    write_split(work / "sinhala-data/validation", sinhala[:300], tokenise)
    (work / "architecture.yaml").write_text(ARCHITECTURE.as_yaml())
    letters = " " + "".join(LETTERS["kn"] + LETTERS["te"])
    (work / "base.txt").write_text("".join(letter + "\n" for letter in letters), encoding="utf-8")
    base = read_vocab(work / "base.txt")
    (work / "vocab.txt").write_bytes(build_vocab(base, [])[0])
    tokens = read_vocab(work / "vocab.txt").tokens

    source = open_weights(
        train(work, "pretrained", "base.txt", "donor-data", arguments.pretrain, 1e-3, 0) / TRAINER_STATE
    )
    probes = probe_pretrained(work, source, base.tokens)
    print("| pretrained model | held-out loss | change, same noise |\n|---|---|---|")
    for name, losses in probes.items():
        changes = [loss - true for loss, true in zip(losses, probes["true text"], strict=True)]
        print(f"| {name} | {spread(losses)} | {spread(changes)} |", flush=True)
    if any(
        wrong < 1.02 * true for wrong, true in zip(probes["shuffled text"], probes["true text"], strict=True)
    ):
        raise SystemExit(
            "The pretrained model ignores its text, so a comparison would say nothing. Pretrain longer."
        )

    curves: dict[str, list[dict[float, float]]] = {mode: [] for mode in MODES}
    for seed in range(arguments.seeds):
        for mode in MODES:
            name = f"{mode}-{seed}"
            conversion = Conversion(source, ARCHITECTURE, tokens, base.tokens, mode, seed)
            conversion.write(work / name / "start.safetensors")
            folder = train(work, name, "vocab.txt", "sinhala-data", arguments.finetune, 2e-4, seed)
            curves[mode].append(validation_losses(folder))
    (work / "results.json").write_text(json.dumps({"probes": probes, "curves": curves}))
    print(f"\n| update | {' | '.join(MODES)} | seeds in which related is lowest |\n|---|---|---|---|---|")
    for update in curves["related"][0]:
        losses = [[curve[update] for curve in curves[mode]] for mode in MODES]
        wins = sum(related < min(others) for related, *others in zip(*losses, strict=True))
        print(f"| {update} | {' | '.join(map(spread, losses))} | {wins} of {arguments.seeds} |")
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    print(f"\n{time.monotonic() - started:.0f} s on {device}; {sum(os.times()[:4]):.0f} s of CPU")


if __name__ == "__main__":
    main()
