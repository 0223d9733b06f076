"""An F5 model behind `Voice`, from a data folder's files or from an exported voice."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sinhala_assets.files import log
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.names import STAND_IN_NOTICE, WEIGHTS
from sinhala_assets.options import Hardware, SpeechOptions
from sinhala_assets.speech.f5.folder import CLIP, CLIP_TEXT, VOCODER, VoiceManifest, files_of
from sinhala_assets.speech.f5.reference import read_reference
from sinhala_assets.speech.f5.sampler import ModelFiles, Sampler, read_model_files
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import Part
from sinhala_assets.text.tokens import f5_tokens, has_sinhala, show_tokens
from sinhala_assets.text.verbalize import spoken_form
from sinhala_assets.weights.source import Floats


def as_reference_text(text: str, lexicon: Lexicon | None = None) -> str:
    """Turns a reference's text into its spoken form. Text in another script is left as it is."""
    text = " ".join(normalize(text.encode(errors="replace").decode()).split())
    return spoken_form(text, lexicon) if has_sinhala(text) else text


class F5Synthesizer:
    """`steps` is the number of sampling steps that it takes unless it is told another."""

    cross_fade = 0.15
    # Each part costs the whole reference again, so a short one would save little.
    opening = 0

    def __init__(
        self, model: ModelFiles, vocoder: Vocoder, clip: Path, clip_text: str, hardware: Hardware, steps: int
    ) -> None:
        self._model = model
        self._vocoder = vocoder
        self._clip = clip
        self._hardware = hardware
        self._tokens = set(model.tokens)
        self._loading = threading.Lock()
        self.steps = steps
        self.reference = read_reference(clip, as_reference_text(clip_text))
        if unknown := sorted(c for c in set(self.reference.text) if not self.can_say(c)):
            log.warning(
                "The reference's text has unknown characters, which are left out: %s", show_tokens(unknown)
            )

    @cached_property
    def sampler(self) -> Sampler:
        """The loaded model. The first use imports torch."""
        return Sampler(self._model, self._vocoder, self.reference, self._hardware)

    def warm_up(self) -> None:
        """Loads the model, and samples one word in one step."""
        list(self.synthesize([Part("මම", 0)], SpeechOptions(steps=1), None))

    def files(self) -> list[Path]:
        """Lists the weights, the reference, the vocoder and the voice folder's files."""
        return [self._model.weights, self._clip, *self._vocoder.files, *files_of(self._model.weights.parent)]

    def check(self, options: SpeechOptions) -> None:
        """Refuses nothing, since an F5 voice has every option."""

    def can_say(self, character: str) -> bool:
        """Says whether the vocab has the character."""
        return character.isspace() or self._tokens.issuperset(f5_tokens(character))

    def longest_part(self, speed: float) -> int:
        """Returns the letters that fit beside the reference."""
        return self.reference.most_letters(speed)

    def seconds_for(self, text: str, speed: float) -> float:
        """Estimates a part's length at the reference's pace."""
        return self.reference.seconds_for(text, speed)

    def synthesize(
        self, parts: Sequence[Part], options: SpeechOptions, cancel: threading.Event | None
    ) -> Iterator[Floats]:
        """Samples each part as a continuation of the reference."""
        with self._loading:
            sampler = self.sampler
        options = replace(options, steps=options.steps or self.steps)
        return sampler.sample(((sampler.prompt, part.text) for part in parts), options, cancel)


def exported_synthesizer(
    folder: Path, manifest: VoiceManifest, reference: tuple[Path, str] | None, hardware: Hardware
) -> F5Synthesizer:
    """Opens an exported voice that has been verified. A `reference` clip and text replace its own."""
    if manifest.stand_in:
        log.warning(STAND_IN_NOTICE)
    clip, text = reference or (folder / CLIP, " ".join(line for _, line in read_lines(folder / CLIP_TEXT)))
    model = read_model_files(folder, folder / WEIGHTS, manifest.files[WEIGHTS])
    return F5Synthesizer(model, Vocoder(folder / VOCODER), clip, text, hardware, manifest.steps)
