"""`stand-in`: writes random weights with IndicF5's layout."""

from argparse import Namespace
from pathlib import Path

from sinhala_assets.demo.stand_in import write_stand_in
from sinhala_assets.errors import UserError
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.names import STAND_IN_MARKER, STAND_IN_NOTICE
from sinhala_assets.text.vocab import read_vocab


def main(arguments: Namespace) -> int:
    """Writes the stand-in, but never into a folder of other files."""
    folder = Path(arguments.output)
    if folder.exists() and any(folder.iterdir()) and not (folder / STAND_IN_MARKER).exists():
        cause = "is not empty, and real weights must never be overwritten"
        raise UserError(folder, cause, "Name a new folder")
    vocab = read_vocab(Path(arguments.base_vocab)) if arguments.base_vocab else None
    write_stand_in(folder, load_architecture(arguments.architecture), vocab)
    print(f"Wrote {folder}. {STAND_IN_NOTICE}")
    return 0
