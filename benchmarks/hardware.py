"""Speech and training at full size on this machine's device, beside 74ae409 and f5-tts's own code.

On a GPU it also checks what no test can: CUDA graphs, batches, compiled blocks and the fit to memory.
74ae409's sampler is f5-tts's in float32, and its loop is f5-tts's Trainer. Run it in a clone.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import torch

RELEASE, ROOT = "74ae409", Path(__file__).parent.parent
HAS_GPU = torch.cuda.is_available()
# For a frame in the 22 blocks: the layers, and attention for each frame of length.
LAYER_FLOP, ATTENTION_FLOP = 369e6, 0.09e6


def now() -> float:
    if HAS_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def matrix_rate(precision: str) -> float:
    from sinhala_assets.model.precision import HALVES, linear, tensor_floats, time_of

    device = torch.device("cuda" if HAS_GPU else "cpu")
    values, weight = (torch.randn(rows, 2048, device=device) for rows in (16384 if HAS_GPU else 2048, 2048))
    layer, values = linear(weight, weight[0], precision), values.to(HALVES.get(precision, torch.float32))
    with tensor_floats(precision == "tf32"):
        return 2 * values.numel() * 2048 / time_of(lambda: layer(values), device, 20)


def speak(job: dict) -> dict:
    """Runs under either release. Loading, and the first call's checks, are not timed."""
    from sinhala_assets import Voice

    voice = Voice.load(job["voice"], ref_audio=job["clip"], ref_text=job["said"], **job.get("options", {}))
    voice.speak("මම", steps=1)
    # 74ae409 has both in the voice itself.
    f5 = getattr(voice, "synthesizer", None)
    sampler, reference = (f5.sampler, f5.reference) if f5 else (voice._sampler, voice._reference)
    if job.get("half"):
        sampler.model.half()
    start, (samples, rate) = now(), voice.speak(job["text"], steps=job["steps"])
    seconds, flow = now() - start, getattr(sampler, "flow", None)
    np.save(job["output"], samples)
    frames = [(reference.seconds + 0.1 + len(samples) / rate / job["parts"]) * 93.75] * job["parts"]
    flop = sum(2 * job["steps"] * own * (LAYER_FLOP + ATTENTION_FLOP * own) for own in frames)
    return {
        "rate": len(samples) / rate / seconds,
        "flops": flop / seconds,
        "precision": flow and flow.precision,
    }


class Done(Exception):
    pass


def train(job: dict) -> dict:
    """Runs under either release. Counts the frames from the end of the warm-up to the last update."""
    from importlib import import_module

    from f5_tts.model.backbones.dit import InputEmbedding
    from torch.optim.optimizer import register_optimizer_step_post_hook

    trainer, lengths, marks = import_module(job["module"]), [], []

    def count(module, inputs, named, output):
        if isinstance(module, InputEmbedding):
            lengths.append((named["audio_mask"].sum(dim=1), inputs[0].shape[1]))

    def mark(*_):
        marks.append((now(), len(lengths)))
        if len(marks) == job["warm"] + job["timed"]:
            raise Done

    torch.nn.modules.module.register_module_forward_hook(count, with_kwargs=True)
    register_optimizer_step_post_hook(mark)
    with suppress(Done):
        trainer.main(trainer.TrainerArguments(**job["arguments"]))
    (start, first), (end, last) = marks[job["warm"] - 1], marks[-1]
    frames = torch.cat([own for own, _ in lengths[first:last]]).double()
    flop = 3 * float((frames * (LAYER_FLOP + ATTENTION_FLOP * frames)).sum())
    return {
        "rate": float(frames.sum()) / (end - start),
        "flops": flop / (end - start),
        "padding": 1 - float(frames.sum()) / sum(len(own) * padded for own, padded in lengths[first:last]),
        "gigabytes": torch.cuda.max_memory_reserved() / 1e9 if HAS_GPU else None,
    }


def measure(work: Path, is_ours: bool, kind: str, **job: object) -> dict:
    environment = os.environ | {"PYTHONPATH": str(ROOT if is_ours else work / RELEASE), "TQDM_DISABLE": "1"}
    command = [sys.executable, "-P", __file__, "--one", kind, json.dumps(job, default=str)]
    return json.loads(subprocess.check_output(command, env=environment))


def prepare(work: Path, source: Path, transcript: Path) -> list:
    """Writes the release, a voice and a dataset. Returns the dataset's examples, the shortest first."""
    from sinhala_assets.audio.io import read_clip, resample, write_wav
    from sinhala_assets.dataset.arrow import Example, write_split
    from sinhala_assets.files import sha256_file
    from sinhala_assets.model.architecture import load_architecture
    from sinhala_assets.model.f5 import tokenise
    from sinhala_assets.model.vocoder import Vocoder
    from sinhala_assets.records import write_record
    from sinhala_assets.segments.clip_index import audio_files
    from sinhala_assets.speech.f5.folder import Training, VoiceManifest

    (work / RELEASE).mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "sinhala_assets"], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=work / RELEASE, check=True)
    voice, weights = work / "voice", source / "model.safetensors"
    for words in (
        (
            "vocab",
            transcript,
            "--base-vocab",
            source / "checkpoints/vocab.txt",
            "--output",
            voice / "vocab.txt",
        ),
        (
            "convert",
            "--input",
            weights,
            "--vocab",
            voice / "vocab.txt",
            "--output",
            voice / "model.safetensors",
        ),
    ):
        subprocess.run([sys.executable, "-m", "sinhala_assets", *words], check=True, stdout=sys.stderr)
    (voice / "architecture.yaml").write_text(load_architecture("F5TTS_Base").as_yaml())
    Vocoder(weights).write(voice / "vocoder.safetensors")
    for name in ("reference.wav", "reference.txt", "lexicon.tsv"):
        (voice / name).touch()
    hashes, training = (
        {path.name: sha256_file(path) for path in voice.iterdir()},
        Training("", 0, *[None] * 4, ""),
    )
    write_record(
        voice / "manifest.json",
        VoiceManifest("model.safetensors", hashes, "", None, False, None, "", training),
    )
    clips, examples = {path.stem: path for path in audio_files(transcript.parent)}, []
    for name, text, *_ in (line.split("|") for line in transcript.read_text(encoding="utf-8").splitlines()):
        clip = work / f"dataset/wavs/{name}.wav"
        examples.append(Example(clip, text, write_wav(clip, [resample(*read_clip(clips[name], 60))])))
    # On a CPU, a batch of the longest clips would take minutes.
    examples = sorted(
        (one for one in examples if one.duration < (30 if HAS_GPU else 10)), key=lambda one: one.duration
    )
    write_split(work / "dataset", examples, tokenise)
    return examples


def speech_table(work: Path, examples: list) -> None:
    def near(seconds: float):
        return min(examples, key=lambda one: abs(one.duration - seconds))

    texts = [near(5 + n / 4).text for n in range(12 if HAS_GPU else 1)]
    rows = {
        f"{RELEASE}, 32 steps, a reference of 6 s": (False, 6, 32, {}),
        "here, 32 steps, a reference of 3.5 s": (True, 3.5, 32, {}),
        "here, 7 steps": (True, 3.5, 7, {}),
        f"{RELEASE}, 7 steps, with that reference": (False, 3.5, 7, {}),
        "here, 32 steps, in float32": (True, 3.5, 32, {"options": {"precision": "fp32"}}),
        "here, 7 steps, in float32": (True, 3.5, 7, {"options": {"precision": "fp32"}}),
    }
    if HAS_GPU:
        rows["f5-tts in float16, 32 steps, with that reference"] = False, 3.5, 32, {"half": True}
    print("| speech | type | seconds for a second | speed | of the matrix rate |\n|---|---|---|---|---|")
    first = None
    for number, (name, (is_ours, seconds, steps, more)) in enumerate(rows.items()):
        found = measure(
            work, is_ours, "speak", voice=work / "voice", clip=near(seconds).clip, said=near(seconds).text,
            text="\n\n".join(texts), parts=len(texts), steps=steps, output=work / f"{number}.npy", **more,
        )  # fmt: skip
        first, precision = (
            first or found["rate"],
            found["precision"] or ("fp16" if "half" in more else "fp32"),
        )
        share = found["flops"] / matrix_rate(precision)
        print(
            f"| {name} | {precision} | {1 / found['rate']:.3g} "
            f"| {found['rate'] / first:.2f} x | {share:.0%} |"
        )
    # On a GPU, the release draws other noise. There the graphs, batches and type are checked against float32.
    ours, exact = np.load(work / "2.npy"), np.load(work / ("5.npy" if HAS_GPU else "3.npy"))
    error = np.linalg.norm(ours - exact) / np.linalg.norm(exact)
    print(f"\nAt 7 steps, the samples differ from float32's by {error:.3%}.\n")


def training_table(work: Path) -> None:
    frames, accumulate = (3200, 6) if HAS_GPU else (1000, 1)
    tuned = {"batch_frames": frames * accumulate, "accumulate": 1, "tune": True, "may_split": True}
    rows = {
        f"{RELEASE}: f5-tts's Trainer in float32": (False, {}),
        "here": (True, {"precision": "auto", **(tuned if HAS_GPU else {})}),
    }
    if HAS_GPU:
        rows["f5-tts's Trainer in bfloat16"] = False, {"precision": "bf16"}
    print("| training | frames a second | speed | of matrix rate | padding | GB |\n|---|---|---|---|---|---|")
    first, rate = None, matrix_rate("bf16" if HAS_GPU else "fp32")
    for number, (name, (is_ours, changes)) in enumerate(rows.items()):
        (folder := work / f"training{number}").mkdir()
        arguments = {
            "folder": folder, "dataset": work / "dataset", "weights": work / "voice/model.safetensors",
            "architecture": work / "voice/architecture.yaml", "vocab": work / "voice/vocab.txt",
            "updates": 5000, "learning_rate": 1e-5, "save_every": 5000, "seed": 0,
            "batch_frames": frames, "accumulate": accumulate,
        }  # fmt: skip
        module = "sinhala_assets.train.trainer" if is_ours else "sinhala_assets.f5.trainer"
        counts = {"warm": 10, "timed": 30} if HAS_GPU else {"warm": 1, "timed": 4}
        found = measure(work, is_ours, "train", module=module, arguments=arguments | changes, **counts)
        first = first or found["rate"]
        speeds = f"{found['rate']:,.0f} | {found['rate'] / first:.2f} x | {found['flops'] / rate:.0%}"
        print(f"| {name} | {speeds} | {found['padding']:.1%} | {found['gigabytes'] or ''} |")


def main() -> None:
    if sys.argv[1:2] == ["--one"]:
        with redirect_stdout(sys.stderr):
            found = {"speak": speak, "train": train}[sys.argv[2]](json.loads(sys.argv[3]))
        print(json.dumps(found))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="IndicF5's folder, or one that `stand-in` wrote")
    parser.add_argument("transcript", type=Path, help="id|text, with the clips beside it")
    parser.add_argument("scratch", type=Path, help="a new folder")
    arguments = parser.parse_args()
    work = arguments.scratch.absolute()
    speech_table(work, prepare(work, arguments.source, arguments.transcript))
    training_table(work)


if __name__ == "__main__":
    main()
