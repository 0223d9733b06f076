"""`pack`: writes a weight source as q4nx."""

from argparse import Namespace
from pathlib import Path

from sinhala_assets.files import is_own_output, refuse_overwrite, remember_output
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.q4nx import pack as packer


def main(arguments: Namespace) -> int:
    """Writes the q4nx file, and prints how it was tiled."""
    weights = open_weights(arguments.input)
    output = Path(arguments.output)
    refuse_overwrite(output, weights.files, arguments.force or is_own_output(output))
    flavour = arguments.flavour or packer.natural_flavour(weights)
    sha256 = packer.pack(weights, output, flavour, arguments.order)
    remember_output(output, sha256)
    tiled = sum(packer.is_tiled(name, *entry) for name, entry in weights.layout().items())
    how = f"{flavour} in {arguments.order}"
    print(f"Wrote {output}: {tiled} of {len(weights.names())} tensors tiled as {how}, sha256 {sha256}")
    if any("transformer_blocks." in name and "ema_model." in name for name in weights.names()):
        print("No NPU runtime loads an F5 q4nx today.")
    return 0
