"""The files and the manifest of an exported voice."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from sinhala_assets.errors import DamagedError, UserError
from sinhala_assets.files import sha256_file
from sinhala_assets.names import STAND_IN_NOTICE, WEIGHTS
from sinhala_assets.options import DEFAULT_STEPS
from sinhala_assets.records import MANIFEST, ModelManifest, read_record

VOCODER = "vocoder.safetensors"
CARD = "README.md"
CLIP = "reference.wav"
CLIP_TEXT = "reference.txt"
LEXICON = "lexicon.tsv"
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
    # The hours that each speaker was trained on, and whose clip the reference is, if it is one of theirs.
    speakers: dict[str, float] = field(default_factory=dict)
    reference_speaker: str | None = None
    data_is_assumed: bool = False


@dataclass(frozen=True)
class VoiceManifest(ModelManifest):
    source_sha256: str | None
    licence: str
    training: Training
    # The sampling steps that it takes by default.
    steps: int = DEFAULT_STEPS

    @property
    def about(self) -> str:
        """A line for the person who chooses among voices."""
        training = self.training
        loss = "" if training.loss is None else f", with a validation loss of {training.loss:.4f}"
        made = f"The fine-tune '{training.name}' at update {training.update}{loss}."
        return f"{made} {STAND_IN_NOTICE}" if self.stand_in else made


def locate(place: str | PathLike[str]) -> Path:
    """Returns a voice's folder. One at hf://OWNER/REPO[@REVISION] is downloaded first."""
    if not str(place).startswith("hf://"):
        return Path(place)
    from sinhala_assets.hub.voice import download_voice

    return download_voice(str(place), (MANIFEST, CLIP, CLIP_TEXT, LEXICON, *_FIXED))


def verify(folder: Path) -> VoiceManifest:
    """Returns a voice folder's manifest, once its files are found to be whole."""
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
    """Lists every file that an export writes."""
    return [folder / name for name in (*_FIXED, CLIP, CLIP_TEXT, LEXICON, CARD, MANIFEST)]
