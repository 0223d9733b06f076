"""f5-tts's own commands for our builds, ready to paste."""

import shlex

from sinhala_assets.convert.conversion import ConversionRecord, F5Flags, f5_tts_flags
from sinhala_assets.model.architecture import f5_tts_folder
from sinhala_assets.records import MANIFEST, read_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build

NEEDS = (
    "FFmpeg (on Debian: apt-get install ffmpeg). Inference also downloads charactr/vocos-mel-24khz, and is "
    "kept on the CPU because on a GPU it rounds the weights to float16, in which IndicF5 gives noise."
)


def infer_command(flags: F5Flags) -> str:
    """f5-tts's inference command. It uses f5-tts's English reference unless given --ref_audio."""
    what = ["--gen_text", "ආයුබෝවන්", "--output_dir", ".", "--output_file", "out.wav", "--device", "cpu"]
    return shlex.join(["f5-tts_infer-cli", *flags.infer, *what])


def train_command(checkpoint: Build, dataset: Build, settings: Settings) -> str | None:
    """f5-tts's training command, or None for an architecture that it cannot train."""
    architecture = read_record(checkpoint.folder / MANIFEST, ConversionRecord).architecture
    flags = f5_tts_flags(architecture, str(checkpoint.path), str(checkpoint.folder / "vocab.txt"), "").train
    if not flags:
        return None
    # f5-tts keeps its copy of the starting weights under this name, so other weights need another.
    name = f"sinhala_{checkpoint.key[:8]}_{dataset.key[:8]}"
    # It looks for data only beside the folder of packages.
    data = f5_tts_folder().parent.parent / "data"
    flags += ["--dataset_name", name, "--learning_rate", str(settings.learning_rate)]
    flags += ["--batch_size_per_gpu", str(settings.batch_frames), "--num_warmup_updates", "100"]
    steps = (
        ["mkdir", "-p", str(data)],
        ["ln", "-sfn", str(dataset.folder), str(data / f"{name}_custom")],
        ["f5-tts_finetune-cli", *flags],
    )
    return " && ".join(map(shlex.join, steps))
