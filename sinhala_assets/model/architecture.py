"""An F5 architecture and the tensors that it implies, described without importing torch or f5-tts."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, Field, StrictBool, ValidationError

from sinhala_assets.errors import CircumstanceError, UserError, expectation, printable
from sinhala_assets.weights.header import Shape

EMBEDDING = "text_embed.text_embed.weight"
# f5-tts's inference and its Vocos vocoder know no other.
MEL_SPEC: dict[str, Any] = {
    "target_sample_rate": 24000, "n_mel_channels": 100, "hop_length": 256, "win_length": 1024, "n_fft": 1024,
    "mel_spec_type": "vocos",
}  # fmt: skip
# What torch.compile and DistributedDataParallel put into names.
_wrapper = re.compile(r"(?<![^.])(_orig_mod|module)\.")
_SPELLINGS = {".grn.weight": ".grn.gamma", ".grn.bias": ".grn.beta"}
VOCODER_PREFIX = "vocoder."
_ONLY = "Use an F5-TTS model with the DiT backbone and Vocos's mel; no other kind is supported"
_Size = Annotated[int, Field(ge=1, le=1 << 16)]
# f5-tts only asks whether a switch is true, so 0 and 1 will do; the text "false" will not.
_Switch = StrictBool | Literal[0, 1] | None


class _DitArguments(BaseModel, strict=True, extra="forbid"):
    """What f5-tts's DiT takes, with its defaults."""

    dim: Annotated[_Size, Field(multiple_of=16)]
    depth: int = Field(8, ge=1, le=1000)
    heads: _Size = 8
    dim_head: _Size = 64
    ff_mult: float = Field(4, ge=1, le=1 << 16)
    text_dim: _Size = 100
    conv_layers: int = Field(0, ge=0, le=1000)
    dropout: float = Field(0.1, ge=0, lt=1)
    qk_norm: Literal["rms_norm"] | None = None
    pe_attn_head: int | None = Field(None, ge=0)
    attn_backend: Literal["torch", "flash_attn"] = "torch"
    text_mask_padding: _Switch = True
    text_embedding_average_upsampling: _Switch = False
    attn_mask_enabled: _Switch = False
    long_skip_connection: _Switch = False
    checkpoint_activations: _Switch = False


@dataclass(frozen=True)
class Architecture:
    """`flags` are the arguments of f5-tts's DiT, as written. `name` is one of its configs, or "custom"."""

    name: str
    flags: dict[str, Any]

    @property
    def dit(self) -> _DitArguments:
        """The flags, with f5-tts's defaults for the others."""
        return _DitArguments(**self.flags)

    def as_yaml(self) -> str:
        """Writes it as a config of f5-tts, which `load_architecture` reads too."""
        model = {"name": self.name, "backbone": "DiT", "arch": self.flags, "mel_spec": MEL_SPEC}
        return yaml.safe_dump({"model": model}, sort_keys=False)

    def shapes(self, tokens: int) -> dict[str, Shape]:
        """Returns the shape of each of the transformer's tensors, for a vocab of that many tokens."""
        dit = self.dit
        mel = MEL_SPEC["n_mel_channels"]
        dim = dit.dim
        text = dit.text_dim
        head = dit.dim_head
        inner = head * dit.heads
        wide = int(dim * dit.ff_mult)
        shapes: dict[str, Shape] = {EMBEDDING: (tokens + 1, text), "rotary_embed.inv_freq": (head // 2,)}
        layers: dict[str, Shape] = {
            "time_embed.time_mlp.0": (dim, 256),
            "time_embed.time_mlp.2": (dim, dim),
            "input_embed.proj": (dim, 2 * mel + text),
            "input_embed.conv_pos_embed.conv1d.0": (dim, dim // 16, 31),
            "input_embed.conv_pos_embed.conv1d.2": (dim, dim // 16, 31),
            "norm_out.linear": (2 * dim, dim),
            "proj_out": (mel, dim),
        }
        for at in (f"text_embed.text_blocks.{n}." for n in range(dit.conv_layers)):
            layers |= {at + "dwconv": (text, 1, 7), at + "norm": (text,)}
            layers |= {at + "pwconv1": (2 * text, text), at + "pwconv2": (text, 2 * text)}
            shapes |= dict.fromkeys((at + "grn.gamma", at + "grn.beta"), (1, 1, 2 * text))
        for at in (f"transformer_blocks.{n}." for n in range(dit.depth)):
            layers |= dict.fromkeys((at + "attn.to_q", at + "attn.to_k", at + "attn.to_v"), (inner, dim))
            layers |= {at + "attn.to_out.0": (dim, inner), at + "attn_norm.linear": (6 * dim, dim)}
            layers |= {at + "ff.ff.0.0": (wide, dim), at + "ff.ff.2": (dim, wide)}
            if dit.qk_norm:
                shapes |= dict.fromkeys((at + "attn.q_norm.weight", at + "attn.k_norm.weight"), (head,))
        if dit.long_skip_connection:
            shapes["long_skip_connection.weight"] = (dim, 2 * dim)
        return shapes | with_biases(layers)


def with_biases(layers: dict[str, Shape]) -> dict[str, Shape]:
    """Turns each layer's shape into its weight's and its bias's."""
    weights = {f"{name}.weight": shape for name, shape in layers.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in layers.items()}


def f5_tts_folder() -> Path:
    """Finds the installed f5-tts without importing it."""
    spec = importlib.util.find_spec("f5_tts")
    if spec is None or not spec.submodule_search_locations:
        raise CircumstanceError("f5-tts", "is not installed", "Install sinhala-assets with its dependencies")
    return Path(spec.submodule_search_locations[0])


def load_architecture(name_or_path: str) -> Architecture:
    """Reads an architecture, from the name of an f5-tts config or a YAML file of that form."""
    path = Path(name_or_path)
    name = "custom"
    if not path.is_file():
        configs = {p.stem: p for p in sorted(f5_tts_folder().glob("configs/F5*.yaml"))}
        if name_or_path.startswith("E2TTS_"):
            raise UserError(name_or_path, "is a config of E2-TTS, whose backbone is UNetT", _ONLY)
        if name_or_path not in configs:
            remedy = f"Set `architecture` to a YAML file or one of {', '.join(configs)}"
            raise UserError(name_or_path, "is neither a file nor an F5 config of f5-tts", remedy)
        path = configs[name_or_path]
        name = name_or_path
    remedy = "Write it like f5-tts's configs/F5TTS_Base.yaml"
    if path.stat().st_size > 1 << 20:
        raise UserError(path, "is over the limit of 1 MiB for an architecture", remedy)
    try:
        model = yaml.safe_load(path.read_bytes())["model"]
        flags = {**model["arch"]}
        mel_spec = {**model.get("mel_spec", {})}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(path, f"is not valid YAML ({' '.join(str(error).split())})", remedy) from None
    except (LookupError, TypeError):
        raise UserError(path, "has no model.arch section", remedy) from None
    if model.get("backbone", "DiT") != "DiT":
        raise UserError(path, f"has the backbone {printable(str(model['backbone']))}, not DiT", _ONLY)
    if odd := [key for key, value in MEL_SPEC.items() if mel_spec.get(key, value) != value]:
        raise UserError(path, f"mel_spec.{odd[0]} must be {MEL_SPEC[odd[0]]}", _ONLY)
    if cause := _fault(flags):
        raise UserError(path, cause, remedy)
    return Architecture(name, flags)


def _fault(flags: dict[str, Any]) -> str | None:
    try:
        dit = _DitArguments.model_validate(flags)
    except ValidationError as error:
        fault = error.errors()[0]
        key = f"model.arch.{printable(str(fault['loc'][0]))}"
        known = {"extra_forbidden": "is no argument of f5-tts's DiT", "missing": "is missing"}
        return f"{key} {known.get(fault['type'], 'must be ' + expectation(fault['msg']))}"
    if dit.text_embedding_average_upsampling and not dit.text_mask_padding:
        return "model.arch.text_mask_padding must be true for text_embedding_average_upsampling"
    return None


def plain_name(name: str) -> str:
    """Returns a tensor's name without wrappers, in f5-tts's current spelling."""
    for spelling, usual in _SPELLINGS.items():
        name = name.replace(spelling, usual)
    return _wrapper.sub("", name)
