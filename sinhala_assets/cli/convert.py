"""`convert`: the conversion alone, without Dagster."""

import shlex
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.convert.conversion import Conversion, F5Flags, f5_tts_flags
from sinhala_assets.convert.plan import make_plan
from sinhala_assets.errors import UserError
from sinhala_assets.files import log, refuse_overwrite, sha256_file
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.names import STAND_IN_MARKER, STAND_IN_NOTICE
from sinhala_assets.records import find_record, write_record
from sinhala_assets.text.tokens import SINHALA
from sinhala_assets.text.vocab import base_vocab_beside, read_vocab, warn_if_stock
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.source import is_quantised


@dataclass(frozen=True)
class _Converted:
    """How OUTPUT.manifest.json starts."""

    files: dict[str, str]
    source: str
    stand_in: bool
    vocab: str
    f5_tts_flags: F5Flags


def _find_base_vocab(weights: Path, vocab: Path, trained_tokens: int) -> Path | None:
    for path in base_vocab_beside(weights):
        # The new vocab may itself lie beside the weights.
        if not path.samefile(vocab) or len(read_vocab(path).tokens) == trained_tokens:
            return path
    return None


def main(arguments: Namespace) -> int:
    """Writes the checkpoint and its manifest, and prints how to use them."""
    output = Path(arguments.output)
    vocab_path = Path(arguments.vocab)
    if output.suffix not in (".pt", ".safetensors"):
        raise UserError(output, "has a suffix that f5-tts does not load", "End it in .pt or .safetensors")
    architecture = load_architecture(arguments.architecture)
    weights = open_weights(arguments.input)
    vocab = read_vocab(vocab_path)
    trained_tokens = make_plan(weights, architecture, len(vocab.tokens)).trained_tokens
    given = arguments.base_vocab
    base_path = Path(given) if given else _find_base_vocab(weights.path, vocab_path, trained_tokens)
    base = read_vocab(base_path) if base_path else None
    inputs = [*weights.files, vocab_path, base_path or vocab_path]
    manifest = Path(f"{output}.manifest.json")
    earlier = find_record(manifest, _Converted)
    is_ours = earlier and output.is_file() and sha256_file(output) in earlier.files.values()
    refuse_overwrite(output, inputs, arguments.force or bool(is_ours))
    refuse_overwrite(manifest, inputs, arguments.force or bool(earlier))
    if base:
        warn_if_stock(base, base_path)
    elif arguments.embedding != "reset":
        fact = f"No base vocab lies beside {weights.path}, so trained rows cannot be matched to tokens"
        remedy = "Give --base-vocab IndicF5's checkpoints/vocab.txt to keep the rest"
        log.warning("%s. Only the filler and space rows are kept. %s.", fact, remedy)
    if not set(vocab.tokens) & set(SINHALA):
        log.warning("%s has no Sinhala letters. `sinhala-assets vocab` builds a vocab that has.", vocab_path)
    if any(is_quantised(dtype) for dtype, _ in weights.layout().values()):
        log.warning("%s is quantised, so the output has its rounding errors.", weights.path)
    trained = base.tokens if base else None
    conversion = Conversion(weights, architecture, vocab.tokens, trained, arguments.embedding, arguments.seed)
    sha256 = conversion.write(output)
    record = conversion.record()
    flags = f5_tts_flags(architecture, str(output), str(vocab_path), arguments.architecture)
    stand_in = (weights.path.parent / STAND_IN_MARKER).exists()
    origin = _Converted({output.name: sha256}, str(weights.path), stand_in, str(vocab_path), flags)
    write_record(manifest, origin, record)
    print(f"Wrote {output} (sha256 {sha256}) and {manifest.name}")
    counts = record.tensors | {"kept": len(conversion.plan.sources)}
    print("Tensors: {in} in, {kept} kept, {dropped} dropped, {out} out".format(**counts))
    print("Embedding rows: " + ", ".join(f"{count} {kind}" for kind, count in record.row_sources.items()))
    trainer = ["f5-tts_finetune-cli", *flags.train] if flags.train else ["sinhala-assets", "finetune"]
    print(f"Train with: {shlex.join(trainer)}")
    print(f"Infer with: f5-tts_infer-cli {shlex.join(flags.infer)}")
    if stand_in:
        print(STAND_IN_NOTICE)
    return 0
