"""What each shortcut in speech and training costs in quality, on a trained model. Needs espeak-ng.

Trains the small model of donors.py on synthetic Sinhala words. Its spectrograms need no vocoder here: a head
of the listener learns from the real clips' spectrograms, and then hears the model's. Prints Markdown.
"""

import argparse
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import torch
from donors import ARCHITECTURE, BATCH_FRAMES, spoken
from rapidfuzz.distance import Levenshtein
from safetensors.torch import load_file, save_file

from sinhala_assets.dataset.arrow import write_split
from sinhala_assets.listen.align import best_phonemes
from sinhala_assets.listen.head import train_head
from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.model.f5 import load_model, tokenise
from sinhala_assets.speech.f5.flow import Flow, Item
from sinhala_assets.speech.f5.precision_choice import Probe
from sinhala_assets.train import trainer
from sinhala_assets.train.batches import ClipDataset, load_batch
from sinhala_assets.train.checkpoints import checkpoint_path
from sinhala_assets.train.journal import validation_losses
from sinhala_assets.train.launcher import TrainerArguments

HELD_OUT = 200


def even(mel: torch.Tensor) -> torch.Tensor:
    return mel[: len(mel) // 2 * 2]


def speech(work: Path, weights: Path, tokens: list[str]) -> None:
    """Each held-out word is made from its text and length alone, since the model never heard two in a row."""
    model = load_model(weights, ARCHITECTURE, tokens, "cpu").requires_grad_(False)
    clips, held = ClipDataset(work / "data"), ClipDataset(work / "data/validation")
    examples = [
        (even(clip["mel_spec"].T), listener_phonemes("".join(clip["text"])))
        for clip in map(clips.__getitem__, range(len(clips)))
    ]
    head = train_head(examples, 600, 0, "cpu", lambda: None).requires_grad_(False)
    words = [load_batch(held, [at], model.vocab_char_map) for at in range(len(held))]
    phonemes = [listener_phonemes("".join(held[at]["text"])) for at in range(len(held))]

    def error_rate(mels: list[torch.Tensor]) -> float:
        heard = ("".join(sound for _, sound in best_phonemes(head(even(mel)).numpy())) for mel in mels)
        return sum(map(Levenshtein.distance, heard, phonemes)) / sum(map(len, phonemes))

    def sample(precision: str, steps: int, seed: int) -> list[torch.Tensor]:
        generator, flow = torch.Generator().manual_seed(seed), Flow(model.transformer, precision)
        items = [
            Item(word.mel[0, :0], word.tokens[0], torch.randn(word.mel.shape[1:], generator=generator))
            for word in words
        ]
        return [mel for item in items for mel in flow.solve([item], steps, 2.0)]

    exact, probe = (
        sample("fp32", 32, 0),
        Probe(Flow(model.transformer, "fp32"), words[0].mel[0], words[0].tokens[0]),
    )
    print("| speech | phonemes misheard | distance, dB | added error |\n|---|---|---|---|")
    print(f"| the real clips | {error_rate([word.mel[0] for word in words]):.1%} | | |")
    for precision, steps, seed in (
        ("fp32", 32, 0),
        ("fp32", 32, 1),
        ("fp32", 16, 0),
        ("fp32", 7, 0),
        ("fp16", 32, 0),
        ("bf16", 32, 0),
        ("int8", 32, 0),
    ):
        mels = exact if (precision, steps, seed) == ("fp32", 32, 0) else sample(precision, steps, seed)
        distance = 8.686 * (torch.cat(mels) - torch.cat(exact)).square().mean().sqrt()
        added = "" if precision == "fp32" else f"{probe.added_error(Flow(model.transformer, precision)):.4%}"
        name = f"{precision}, {steps} steps" + ", other noise" * seed
        print(f"| {name} | {error_rate(mels):.1%} | {distance:.2f} | {added} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder; a trained model in it is used again")
    parser.add_argument("--words", type=int, default=2000)
    parser.add_argument("--updates", type=int, default=2500)
    parser.add_argument("--more-updates", type=int, default=60, help="in each dtype, on the trained model")
    arguments = parser.parse_args()
    work, updates = arguments.work.absolute(), arguments.updates
    examples = spoken(work / "clips", "si", arguments.words)
    tokens = [" ", *sorted(set("".join(example.text for example in examples)))]
    (work / "vocab.txt").write_text("".join(token + "\n" for token in tokens), encoding="utf-8")
    (work / "architecture.yaml").write_text(ARCHITECTURE.as_yaml())
    write_split(work / "data", examples[HELD_OUT:], tokenise)
    write_split(work / "data/validation", examples[:HELD_OUT], tokenise)
    paths = (str(work / part) for part in ("first", "architecture.yaml", "vocab.txt", "data"))
    job = TrainerArguments(*paths, updates, 1e-3, BATCH_FRAMES, updates, 0, "", str(work / "data/validation"))

    def train(job: TrainerArguments) -> float:
        Path(job.folder).mkdir(exist_ok=True)
        torch.manual_seed(0)
        with redirect_stdout(sys.stderr):
            trainer.main(job)
        return validation_losses(Path(job.folder))[job.updates]

    if not (weights := checkpoint_path(work / "first", updates)).exists():
        train(job)
    speech(work, weights, tokens)
    # The EMA's count starts again, so that it follows these few updates.
    state = load_file(weights)
    save_file(state | {"step": torch.zeros_like(state["step"])}, work / "trained.safetensors")
    print(f"\n| {arguments.more_updates} more updates | held-out loss |\n|---|---|")
    for precision, seed in (("fp32", 0), ("bf16", 0), ("fp32", 1)):
        more = {
            "updates": arguments.more_updates,
            "weights": str(work / "trained.safetensors"),
            "learning_rate": 3e-4,
        }
        loss = train(
            replace(job, folder=str(work / f"{precision}-{seed}"), precision=precision, seed=seed, **more)
        )
        print(f"| {precision}{', other noise' * seed} | {loss:.4f} |")


if __name__ == "__main__":
    main()
