"""A tiny stand-in for Kokoro, and the real one for the tests that need it."""

import hashlib
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

from sinhala_assets.speech.kokoro import files
from sinhala_assets.speech.kokoro.synthesizer import SPEAKERS
from sinhala_assets_tests.support import require_public_hub

# Each symbol is a tone of 25 ms, as loud as its number. The zeros at the ends are silence.
GRAPH = """
<ir_version: 9, opset_import: ["" : 20]>
tiny (int64[1, n] input_ids, float[1, 256] style, float[1] speed) => (float[1, m] waveform) {
    zero = Constant <value = float {0}> ()
    one = Constant <value = float {1}> ()
    frame = Constant <value = float {600}> ()
    column = Constant <value = int64[2] {-1, 1}> ()
    row = Constant <value = int64[2] {1, -1}> ()
    lengths = Div(frame, speed)
    length = Squeeze(lengths)
    times = Range(zero, length, one)
    tone = Sin(times)
    numbers = Cast <to = 1> (input_ids)
    gain = ReduceMean <keepdims = 0> (style)
    levels = Mul(numbers, gain)
    standing = Reshape(levels, column)
    tones = Mul(standing, tone)
    waveform = Reshape(tones, row)
}
"""


def write_tiny_kokoro(folder):
    """Returns the model's hash."""
    import onnx.parser

    model = onnx.parser.parse_model(GRAPH).SerializeToString()
    for name in ("onnx", "voices"):
        (folder / name).mkdir(parents=True)
    (folder / files.MODEL).write_bytes(model)
    for number, speaker in enumerate(SPEAKERS):
        np.full((510, 256), 1 / (200 + 50 * number), "<f4").tofile(folder / f"voices/{speaker}.bin")
    return hashlib.sha256(model).hexdigest()


def publish(hub, folder):
    hub.repo = files.REPO
    contents = {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("[!.]*/*")}
    hub.commit(contents, files.REVISION)
    return hub


def download_real_kokoro(folder):
    """The model is from the Hub. The styles are from its makers' npm package, which more mirrors have."""
    from huggingface_hub import hf_hub_download

    require_public_hub()
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    for name in (files.MODEL, "tokenizer.json"):
        hf_hub_download(files.REPO, name, revision=files.REVISION, local_dir=folder)
    subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
    (folder / "voices").mkdir()
    with tarfile.open(folder / "kokoro-js-1.2.1.tgz") as package:
        for name in (f"voices/{speaker}.bin" for speaker in SPEAKERS):
            (folder / name).write_bytes(package.extractfile(f"package/{name}").read())
    return folder
