"""The folder that holds a voice on its own: its record, and copying it out of the data folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from sinhala_assets import files
from sinhala_assets.errors import CircumstanceError, DamagedError, UserError, some
from sinhala_assets.files import sha256_file
from sinhala_assets.store.build import MANIFEST, Build
from sinhala_assets.store.records import ModelManifest, find_record, read_record

WEIGHTS, VOCODER, CARD = "model.safetensors", "vocoder.safetensors", "README.md"
CLIP, CLIP_TEXT, LEXICON = "reference.wav", "reference.txt", "lexicon.tsv"
# The others are the owner's to edit.
_FIXED = (WEIGHTS, VOCODER, "vocab.txt", "architecture.yaml")
_AGAIN = "Copy or download the voice's folder again, or export it again"


@dataclass(frozen=True)
class Training:
    """The losses are on the held-out clips, if there were any. `parent` is a fine-tune that it began from."""

    name: str
    update: int
    first_loss: float | None
    loss: float | None
    clips: int | None
    hours: float | None
    parent: str


@dataclass(frozen=True)
class VoiceManifest(ModelManifest):
    source_sha256: str | None
    licence: str
    training: Training


def verify(folder: Path) -> VoiceManifest:
    if not (folder / CLIP).exists() and not (folder / VOCODER).exists():
        raise UserError(folder, "is not the folder of a voice", "Give one that `sinhala-assets export` wrote")
    try:
        manifest = read_record(folder / MANIFEST, VoiceManifest)
    except DamagedError as error:
        raise DamagedError(error.subject, error.cause, _AGAIN) from None
    for name in (*_FIXED, CLIP, CLIP_TEXT, LEXICON):
        if not (folder / name).is_file():
            raise DamagedError(folder / name, "is gone", _AGAIN)
        if name in _FIXED and sha256_file(folder / name) != manifest.files.get(name):
            raise DamagedError(folder / name, "is not the file that was exported", _AGAIN)
    return manifest


def files_of(folder: Path) -> list[Path]:
    return [folder / name for name in (*_FIXED, CLIP, CLIP_TEXT, LEXICON, CARD, MANIFEST)]


def _refuse_unless_free(output: Path, ours: dict[str, str]) -> None:
    """An export replaces an earlier export, but no file that the user made or edited."""
    if output.exists() and not output.is_dir():
        raise UserError(output, "is a file", "Give a new folder as `output`")
    earlier = find_record(output / MANIFEST, VoiceManifest)
    known = earlier.files | {MANIFEST: sha256_file(output / MANIFEST)} if earlier else {}

    def is_in_the_way(path: Path) -> bool:
        if path.name not in ours:
            return earlier is None
        return not path.is_file() or sha256_file(path) not in (ours[path.name], known.get(path.name))

    in_the_way = [path.name for path in sorted(output.glob("[!.]*")) if is_in_the_way(path)]
    if in_the_way:
        cause = f"has files that no export wrote, or that were edited: {some(in_the_way)}"
        raise UserError(output, cause, "Move them away, or give a new folder as `output`")


def copy_out(build: Build, output: Path) -> None:
    """No file is replaced until all are written."""
    _refuse_unless_free(output, build.state.files)
    partial = output / ".export.partial"
    try:
        for name, sha256 in build.state.files.items():
            if files.copy(build.folder / name, partial / name) != sha256:
                raise CircumstanceError(
                    build.folder / name, "changed while it was being copied", "Export again"
                )
        for name in build.state.files:
            (partial / name).replace(output / name)
        files.sync(output)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
