"""The figures behind the limit of `decodes_to_source`: real trained weights, sound and with faults."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from sinhala_assets import open_weights
from sinhala_assets.names import FLAVOURS, ORDERS
from sinhala_assets.weights.q4nx.fidelity import measure_fidelity
from sinhala_assets.weights.q4nx.pack import pack
from sinhala_assets.weights.q4nx.tiles import Encoding, encodings
from sinhala_assets.weights.source import Stored, WeightSource

MODELS = ("openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct")
FAULTS = ("other flavour", "band order", "transposed", "one tile zeroed", "one tile's codes random")


def alone(array: np.ndarray, dtype: str) -> WeightSource:
    return WeightSource(
        [Path("memory")], "q4nx", {"w": Stored(dtype, array.shape, array.tobytes(), 0, array.nbytes)}
    )


def with_fault(fault: str, matrix: np.ndarray, tiles: np.ndarray, flavour: str) -> float:
    tiles = tiles.copy()
    if fault == "other flavour":
        flavour = next(other for other in FLAVOURS if other != flavour)
    elif fault == "band order":
        tiles[:, 1024:] = tiles[:, 1024:].reshape(-1, 2, 256, 8).transpose(0, 2, 1, 3).reshape(len(tiles), -1)
    elif fault == "transposed":
        matrix = matrix.T.reshape(matrix.shape)
    elif fault == "one tile zeroed":
        tiles[0] = 0
    else:
        tiles[0, 1024:] = np.random.default_rng(0).integers(-128, 128, 4096)
    return measure_fidelity(
        alone(tiles, "I8"), alone(matrix, "F32"), {"w": Encoding(flavour, "bands")}
    ).worst_group


def main() -> None:
    print(
        f"| model | flavour | matrices | worst tensor | worst group | {' | '.join(FAULTS)} |\n"
        + "|---" * 10
        + "|"
    )
    for model in MODELS:
        source = open_weights(hf_hub_download(model, "model.safetensors"))
        for flavour in FLAVOURS:
            with tempfile.TemporaryDirectory() as folder:
                pack(source, Path(folder, "model.q4nx"), flavour)
                packed = open_weights(Path(folder, "model.q4nx"))
            sound = measure_fidelity(
                packed, source, dict.fromkeys(packed.names(), Encoding(flavour, "bands"))
            )
            tiled = [name for name in packed.names() if packed.dtype(name) == "I8"]
            # For each fault, the matrix in which it shows least.
            least = [
                min(with_fault(f, source.load_float32(n), packed.load(n), flavour) for n in tiled)
                for f in FAULTS
            ]
            figures = " | ".join(
                f"{figure:.2f}" for figure in (max(sound.errors.values()), sound.worst_group, *least)
            )
            print(f"| {model} | {flavour} | {len(tiled)} | {figures} |")
    print("\n| model | encoding | told rightly | too weak | told wrongly |\n" + "|---" * 5 + "|")
    for model, flavour, order in product(MODELS, FLAVOURS, ORDERS):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.q4nx")
            pack(open_weights(hf_hub_download(model, "model.safetensors")), path, flavour, order)
            packed, true = open_weights(path), Encoding(flavour, order)
        told = list(encodings(packed.layout(), packed.read).values())
        right, wrong = told.count(true), sum(true.contradicts(encoding) for encoding in told)
        print(f"| {model} | {true} | {right} | {len(told) - right - wrong} | {wrong} |")


if __name__ == "__main__":
    main()
