"""The options of one run of `speak`, `export` or `evaluate`. Unlike settings, they are never saved."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from sinhala_assets.errors import UserError, printable

PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
DEFAULT_STEPS = 32
DEFAULT_CFG = 2.0
_MOST_THREADS = 256


@dataclass(frozen=True)
class SpeechOptions:
    """How a text is spoken. `steps` and `cfg` are f5-tts's nfe_step and cfg_strength; None is the usual."""

    speed: float = 1.0
    seed: int = 0
    steps: int | None = None
    cfg: float | None = None
    # Keeps the first parts short, so that sound starts sooner.
    quick_start: bool = False
    as_written: bool = False

    def __post_init__(self) -> None:
        for name, low, high in (("speed", 0.25, 4), ("cfg", 0, 20), ("steps", 1, 1000)):
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise UserError(f"`{name}`", f"is {value}", f"Give a number from {low} to {high}")


@dataclass(frozen=True)
class Hardware:
    """Where a voice speaks, and in which dtype. With 0 `threads`, it takes the CPU's cores."""

    device: str = "auto"
    precision: str = "auto"
    threads: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.threads <= _MOST_THREADS:
            raise UserError("`threads`", f"is {self.threads}", f"Give a number from 1 to {_MOST_THREADS}")
        if self.precision not in PRECISIONS:
            remedy = f"Give one of {', '.join(PRECISIONS)}"
            raise UserError("`precision`", f"is {printable(self.precision)}", remedy)


class VoiceChoice(BaseModel):
    """Which of a data folder's voices speaks. An empty value means the default."""

    name: str = Field(default="", description="The fine-tune; '' for the last one trained.")
    update: int | None = Field(default=None, description="One of its checkpoints; by default the best.")
    speaker: str = Field(default="", description="Whose voice; '' for the speaker heard most.")
    ref_audio: str = Field(default="", description="Up to 15 s of the voice; '' for a clip that it heard.")
    ref_text: str = Field(default="", description="What that clip says.")
    vocoder: str = Field(default="", description="Vocos weights, if the snapshot carries none.")


class EvaluationOptions(BaseModel):
    name: list[str] = Field(default=[], description="The fine-tunes; none for the last one trained.")
    update: list[int] = Field(default=[], description="The checkpoints to compare; none for all.")
    asr_model: str = Field(default="", description="A speech recogniser for the character error rate.")
    sentences: int = Field(default=8, description="How many held-out sentences to speak.")
    steps: int = Field(default=DEFAULT_STEPS, description="Sampling steps.")
    vocoder: str = Field(default="", description="Vocos weights, if the snapshot carries none.")
