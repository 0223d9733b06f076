"""The Vocos vocoder that IndicF5's file carries."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sinhala_assets.errors import UserError, printable
from sinhala_assets.model.architecture import MEL_SPEC, VOCODER_PREFIX, plain_name
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.source import Floats
from sinhala_assets.weights.writers import FOR_TORCH, write_safetensors

_FIRST_LAYER = "backbone.convnext.0.pwconv1.weight"
_REMEDY = "Set `vocoder` to IndicF5's model.safetensors, or charactr/vocos-mel-24khz's pytorch_model.bin"


@dataclass(frozen=True)
class VocoderSize:
    dim: int
    wide: int
    layers: int


class Vocoder:
    """The vocoder's tensors in a weight file. Its size is read from their shapes."""

    def __init__(self, path: Path) -> None:
        self._weights = open_weights(path)
        self.files = self._weights.files
        names = {plain_name(name).removeprefix(VOCODER_PREFIX): name for name in self._weights.names()}
        if not {"head.istft.window", _FIRST_LAYER} <= names.keys():
            raise UserError(path, "carries no Vocos vocoder", _REMEDY)
        parts = ("backbone.", "head.", "feature_extractor.")
        self._names = {short: name for short, name in names.items() if short.startswith(parts)}
        wide, dim = self._weights.shape(names[_FIRST_LAYER])
        self.size = VocoderSize(dim, wide, sum(name.endswith("dwconv.weight") for name in self._names))

    def _load(self, short: str) -> Floats:
        return self._weights.load_float32(self._names[short])

    def write(self, path: Path) -> str:
        """Writes the vocoder alone, under the names that Vocos loads. Returns the sha256."""
        layout: Layout = {short: ("F32", self._weights.shape(name)) for short, name in self._names.items()}
        return write_safetensors(path, layout, lambda short: [self._load(short).data], FOR_TORCH)

    def load(self) -> Any:
        """Builds Vocos with these weights."""
        import torch
        from vocos import Vocos
        from vocos.feature_extractors import MelSpectrogramFeatures
        from vocos.heads import ISTFTHead
        from vocos.models import VocosBackbone

        n_fft = MEL_SPEC["n_fft"]
        hop = MEL_SPEC["hop_length"]
        mels = MEL_SPEC["n_mel_channels"]
        vocoder = Vocos(
            MelSpectrogramFeatures(MEL_SPEC["target_sample_rate"], n_fft, hop, mels, padding="center"),
            VocosBackbone(mels, self.size.dim, self.size.wide, self.size.layers),
            ISTFTHead(self.size.dim, n_fft, hop, padding="center"),
        )
        state = {short: torch.tensor(self._load(short)) for short in self._names}
        try:
            vocoder.load_state_dict(state)
        except RuntimeError as error:
            cause = f"has an incomplete vocoder ({printable(str(error))})"
            raise UserError(self._weights.path, cause, _REMEDY) from None
        return vocoder.eval()
