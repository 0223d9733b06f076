"""Chooses the model, vocoder, reference clip and lexicon with which a data folder speaks."""

from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.errors import UserError, first_few, printable
from sinhala_assets.export.reference_choice import choose_reference
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.options import DEFAULT_STEPS, Hardware, VoiceChoice
from sinhala_assets.settings import Settings
from sinhala_assets.speech.f5.sampler import read_model_files
from sinhala_assets.speech.f5.synthesizer import F5Synthesizer, as_reference_text
from sinhala_assets.speech.voice import Voice
from sinhala_assets.store import Store
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.train.models import SavedModel, heard_speakers


@dataclass(frozen=True)
class ChosenVoice:
    """`text` is what the reference `clip` says, as it is spoken."""

    model: SavedModel
    vocoder: Vocoder
    clip: Path
    text: str
    # None for a clip that the user gave.
    speaker: str | None
    lexicon: Lexicon

    @property
    def about_reference(self) -> str:
        """Names the reference clip, and the other speakers that could be chosen."""
        others = [name for name in heard_speakers(self.model.clips) if name != self.speaker]
        if self.speaker is None or not others:
            return str(self.clip)
        choices = f"--speaker also takes {first_few(others)}"
        return f"{self.clip}, of the speaker {printable(self.speaker)} ({choices})"

    def load(self, hardware: Hardware, steps: int = DEFAULT_STEPS) -> Voice:
        """Returns the voice, ready to speak."""
        files = read_model_files(self.model.folder, self.model.checkpoint.path, self.model.checkpoint.sha256)
        synthesizer = F5Synthesizer(files, self.vocoder, self.clip, self.text, hardware, steps)
        return Voice(synthesizer, self.lexicon, about=self.model.about)


def choose_voice(
    store: Store, settings: Settings, model: SavedModel, choice: VoiceChoice, lexicon: Lexicon
) -> ChosenVoice:
    """Completes a model with a vocoder and a reference. `speak` and `export` both choose through this."""
    if bool(choice.ref_audio) != bool(choice.ref_text):
        raise UserError("the reference", "needs both a clip and its text", "Give `ref_audio` and `ref_text`")
    if choice.ref_audio and choice.speaker:
        raise UserError("the reference", "is chosen twice", "Give either `speaker` or `ref_audio`")
    speaker = None
    if choice.ref_audio:
        clip = Path(choice.ref_audio)
        text = as_reference_text(choice.ref_text, lexicon)
    else:
        clip, text, speaker = choose_reference(store, settings, model, choice.speaker)
    vocoder = model.vocoder(store, choice.vocoder)
    return ChosenVoice(model, vocoder, clip, as_reference_text(text), speaker, lexicon)
