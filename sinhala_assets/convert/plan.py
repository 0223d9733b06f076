"""Decides what becomes of every tensor, from names and shapes alone, before any byte moves."""

from dataclasses import dataclass

from sinhala_assets.errors import UserError, first_few
from sinhala_assets.model.architecture import EMBEDDING, VOCODER_PREFIX, Architecture, plain_name
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.q4nx.tiles import tile_size
from sinhala_assets.weights.source import WeightSource, is_float

PREFIX = "ema_model.transformer."
# A large step would freeze the EMA near its starting weights, so both start afresh.
EMA_STATE: Layout = {"initted": ("BOOL", ()), "step": ("I64", ())}
_USE_F5 = "Use IndicF5's model.safetensors or an F5-TTS checkpoint"
# f5-tts's other backbones, by a name that only they have.
_SIBLINGS = {
    "layers.": "an E2-TTS checkpoint (UNetT)",
    "audio_embed.": "an F5-TTS checkpoint with the MMDiT backbone",
}
# Older checkpoints store these constants, and f5-tts ignores them.
_MEL_BUFFERS = ("mel_spec.mel_stft.mel_scale.fb", "mel_spec.mel_stft.spectrogram.window")


@dataclass(frozen=True)
class TensorPlan:
    """`sources` maps each output weight to its name in the input. `trained_tokens` counts the old vocab."""

    layout: Layout
    sources: dict[str, str]
    dropped: list[str]
    trained_tokens: int

    def accounting(self) -> dict[str, int]:
        """Counts the tensors by what becomes of them."""
        return {
            "in": len(self.sources) + len(self.dropped),
            "dropped": len(self.dropped),
            "copied": len(self.sources) - 1,
            "rebuilt": 1,
            "added": len(EMA_STATE),
            "out": len(self.layout),
        }


def sort_tensors(source: WeightSource) -> tuple[dict[str, str], list[str]]:
    """Returns the tensors to keep, as {output name: input name}, and those to drop."""
    kept: dict[str, str] = {}
    dropped = []
    for name in source.names():
        bare = plain_name(name).removeprefix("ema_model.")
        if bare.startswith(VOCODER_PREFIX) or bare in EMA_STATE or bare in _MEL_BUFFERS:
            dropped.append(name)
            continue
        target = f"ema_model.{bare}" if bare.startswith("transformer.") else name
        if kept.setdefault(target, name) != name:
            cause = f"holds one tensor under two names: {first_few([kept[target], name])}"
            raise UserError(source.path, cause, "Save the checkpoint with only one of them")
    for mark, sibling in _SIBLINGS.items():
        if PREFIX + EMBEDDING in kept and any(name.startswith(PREFIX + mark) for name in kept):
            raise UserError(source.path, f"is {sibling}, and only F5-TTS's DiT is supported", _USE_F5)
    if any(tile_size(source.dtype(name), source.shape(name)) for name in kept.values()):
        cause = "is a q4nx file, whose tiles do not record their matrices' shapes"
        raise UserError(source.path, cause, "Use the checkpoint that it was packed from")
    if not any(name.startswith(PREFIX + "transformer_blocks.") for name in kept):
        held = f"it holds {first_few(source.names(), 3)}" if source.names() else "it holds no tensors"
        cause = f"is not an F5 model: it has no DiT blocks ({PREFIX}transformer_blocks.*), and {held}"
        raise UserError(source.path, cause, _USE_F5)
    return kept, dropped


def make_plan(source: WeightSource, architecture: Architecture, tokens: int) -> TensorPlan:
    """Plans the conversion to a vocab of so many tokens, or names the tensors that do not fit."""
    kept, dropped = sort_tensors(source)
    stored = source.shape(kept[PREFIX + EMBEDDING]) if PREFIX + EMBEDDING in kept else ()
    trained_tokens = max(1, stored[0] - 1) if stored else 1
    wanted = {PREFIX + name: shape for name, shape in architecture.shapes(trained_tokens).items()}
    both = sorted(wanted.keys() & kept.keys())
    faults = {
        "missing": sorted(wanted.keys() - kept.keys()),
        "unknown": sorted(kept[name] for name in kept.keys() - wanted.keys()),
        "misshapen": [
            f"{kept[name]} is {list(source.shape(kept[name]))}, not {list(wanted[name])}"
            for name in both
            if source.shape(kept[name]) != wanted[name]
        ],
        "not floats": [kept[name] for name in both if not is_float(source.dtype(kept[name]))],
    }
    if found := [f"{len(names)} {kind}: {first_few(names, 15)}" for kind, names in faults.items() if names]:
        cause = f"does not fit the architecture {architecture.name}; {'; '.join(found)}"
        remedy = "Set `architecture` to the one that these weights were trained with"
        raise UserError(source.path, cause, remedy)
    layout: Layout = {PREFIX + name: ("F32", shape) for name, shape in architecture.shapes(tokens).items()}
    return TensorPlan(dict(sorted(layout.items())) | EMA_STATE, kept, dropped, trained_tokens)
