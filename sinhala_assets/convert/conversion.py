"""Streams an F5 checkpoint into the EMA checkpoint that f5-tts trains from, for another vocab."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sinhala_assets.convert.embedding import build_table, plan_rows
from sinhala_assets.convert.plan import EMA_STATE, PREFIX, make_plan
from sinhala_assets.errors import UserError
from sinhala_assets.files import Bytes
from sinhala_assets.model.architecture import EMBEDDING, Architecture
from sinhala_assets.weights.header import nbytes
from sinhala_assets.weights.source import Floats, WeightSource
from sinhala_assets.weights.writers import FOR_TORCH, write_pt, write_safetensors

LICENCE_NOTE = (
    "IndicF5 is declared MIT by AI4Bharat, but was fine-tuned from F5-TTS weights that are CC-BY-NC. "
    "Weights derived from it come with no promise that commercial use is allowed."
)


@dataclass(frozen=True)
class ConversionRecord:
    """What a manifest says of the conversion."""

    architecture: Architecture
    settings: dict[str, str | int]
    licence: str
    tensors: dict[str, int]
    tokens: int
    row_sources: dict[str, int]
    dropped: list[str]
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class F5Flags:
    """For f5-tts's own commands. `train` is None for an architecture that they cannot train."""

    train: list[str] | None
    infer: list[str]


class Conversion:
    """One conversion. Without `base_tokens`, only the filler and the space keep their trained rows."""

    def __init__(
        self,
        source: WeightSource,
        architecture: Architecture,
        tokens: list[str],
        base_tokens: list[str] | None,
        mode: str,
        seed: int,
    ) -> None:
        self._source = source
        self._architecture = architecture
        self._settings: dict[str, str | int] = {"embedding": mode, "seed": seed}
        self.plan = make_plan(source, architecture, len(tokens))
        if base_tokens is not None and len(base_tokens) != self.plan.trained_tokens:
            rows = f"{PREFIX}{EMBEDDING} has rows for {self.plan.trained_tokens} tokens"
            cause = f"{rows}, but the base vocab has {len(base_tokens)}"
            raise UserError(source.path, cause, "Set `base_vocab` to the vocab that they were trained on")
        self.rows = plan_rows(tokens, base_tokens or [" "], mode)
        name = self.plan.sources[PREFIX + EMBEDDING]
        self._table = build_table(self.rows, self._finite(name, source.load_float32(name)), seed)

    def write(self, path: Path) -> str:
        """Writes the checkpoint in the format that the suffix names, and returns its sha256."""
        if path.suffix == ".pt":
            return write_pt(path, self.plan.layout, self._produce, "ema_model_state_dict")
        return write_safetensors(path, self.plan.layout, self._produce, FOR_TORCH)

    def record(self) -> ConversionRecord:
        """Describes the conversion for a manifest."""
        return ConversionRecord(
            architecture=self._architecture,
            settings=self._settings,
            licence=LICENCE_NOTE,
            tensors=self.plan.accounting(),
            tokens=len(self.rows) - 1,
            row_sources=dict(Counter(row.source for row in self.rows)),
            dropped=self.plan.dropped,
            rows=[{key: value for key, value in vars(row).items() if value != ()} for row in self.rows],
        )

    def _produce(self, name: str) -> Iterator[Bytes]:
        if name in EMA_STATE:
            yield bytes(nbytes(*EMA_STATE[name]))
        elif name == PREFIX + EMBEDDING:
            yield self._table.data
        else:
            stored = self.plan.sources[name]
            for values in self._source.float32_chunks(stored):
                yield self._finite(stored, values).data

    def _finite(self, name: str, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            cause = f"tensor {name} is not finite: it holds NaN or infinity"
            raise UserError(self._source.path, cause, "Use a checkpoint from before its training diverged")
        return values


def f5_tts_flags(architecture: Architecture, checkpoint: str, vocab: str, config: str) -> F5Flags:
    """Returns the flags for f5-tts's commands. Without them it builds v1, which computes something else."""
    model = ["--model_cfg", config] if architecture.name == "custom" else ["--model", architecture.name]
    train = ["--exp_name", architecture.name, "--finetune", "--pretrain", checkpoint]
    train += ["--tokenizer", "custom", "--tokenizer_path", vocab]
    trainable = architecture.name in ("F5TTS_Base", "F5TTS_v1_Base")
    return F5Flags(train if trainable else None, [*model, "--ckpt_file", checkpoint, "--vocab_file", vocab])
