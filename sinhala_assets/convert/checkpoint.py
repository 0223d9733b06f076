"""Writes the checkpoint's folder: the converted weights, their vocab and architecture, and a manifest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sinhala_assets.convert.conversion import Conversion, ConversionRecord, F5Flags, f5_tts_flags
from sinhala_assets.files import write_chunks, write_text
from sinhala_assets.hub.upstream import BASE_VOCAB
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.names import MODEL_FILES
from sinhala_assets.records import ModelManifest
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, SnapshotManifest
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.formats import open_weights


@dataclass(frozen=True)
class _Lineage(ModelManifest):
    input_sha256: dict[str, Any]
    f5_tts_flags: F5Flags


@dataclass(frozen=True)
class CheckpointManifest(ConversionRecord, _Lineage):
    pass


def write_checkpoint(
    folder: Path, settings: Settings, snapshot: Build, vocab_build: Build
) -> CheckpointManifest:
    """Converts a snapshot for a vocab, into the folder of a build."""
    architecture = load_architecture(settings.architecture)
    upstream = snapshot.manifest(SnapshotManifest)
    vocab = read_vocab(vocab_build.path)
    trained = read_vocab(snapshot.folder / BASE_VOCAB).tokens
    source = open_weights(snapshot.path)
    conversion = Conversion(source, architecture, vocab.tokens, trained, settings.embedding, settings.seed)
    names = ["model.safetensors", "model.pt"] if settings.write_pt else ["model.safetensors"]
    with ThreadPoolExecutor() as pool:
        files = dict(zip(names, pool.map(conversion.write, [folder / name for name in names]), strict=True))
    files["vocab.txt"] = write_chunks(folder / "vocab.txt", [vocab.raw])
    files["architecture.yaml"] = write_text(folder / "architecture.yaml", architecture.as_yaml())
    return CheckpointManifest(
        main="model.safetensors",
        files=files,
        source=upstream.origin.source,
        revision=upstream.origin.commit,
        stand_in=upstream.origin.stand_in,
        input_sha256={"snapshot": upstream.files, "vocab": files["vocab.txt"]},
        f5_tts_flags=f5_tts_flags(architecture, *MODEL_FILES),
        **vars(conversion.record()),
    )
