"""ema_checkpoint: the weights that f5-tts fine-tunes from."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sinhala_assets.errors import UserError, some
from sinhala_assets.f5.audit import changed_weights
from sinhala_assets.f5.convert import Conversion, f5_tts_flags
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.files import write_chunks, write_text
from sinhala_assets.pipeline import step
from sinhala_assets.pipeline.display import Metadata, Rows
from sinhala_assets.pipeline.origin import BASE_VOCAB
from sinhala_assets.pipeline.step import CHECKPOINT, SNAPSHOT, VOCAB, Check, Step, Verdict
from sinhala_assets.store import Build, Written
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.formats import open_weights

MODEL_FILES = ("model.safetensors", "vocab.txt", "architecture.yaml")


class Checkpoint(Step):
    name, version, group = CHECKPOINT, "1", "conversion"
    description = (
        "The EMA checkpoint that f5-tts fine-tunes from, as .safetensors and .pt, with its vocab and "
        "manifest. Trained weights are kept bit for bit; each Sinhala letter gets an embedding row."
    )
    needs = (SNAPSHOT, VOCAB)
    checks = (
        Check("header_well_formed", "Both files open, and the header accounts for every byte."),
        Check("reference_layout", "Names, dtypes and shapes equal those of f5-tts's own EMA(CFM(DiT))."),
        Check("weights_preserved", "Every trained weight equals its source bit for bit, and all are finite."),
    )

    def recipe(self) -> dict[str, Any]:
        chosen = {key: getattr(self.settings, key) for key in ("embedding", "seed", "write_pt")}
        return chosen | {"architecture": asdict(self.architecture), "libraries": step.f5_versions()}

    def write(self, folder: Path) -> Written:
        snapshot, settings = self.inputs[SNAPSHOT], self.settings
        vocab, base = read_vocab(self.inputs[VOCAB].path), read_vocab(snapshot.folder / BASE_VOCAB)
        conversion = Conversion(
            open_weights(snapshot.path),
            self.architecture,
            vocab.tokens,
            base.tokens,
            settings.embedding,
            settings.seed,
        )
        names = ["model.safetensors", *["model.pt"] * settings.write_pt]
        with ThreadPoolExecutor() as pool:
            files = dict(
                zip(names, pool.map(conversion.write, [folder / name for name in names]), strict=True)
            )
        files["vocab.txt"] = write_chunks(folder / "vocab.txt", [vocab.raw])
        files["architecture.yaml"] = write_text(folder / "architecture.yaml", self.architecture.as_yaml())
        origin = snapshot.manifest["origin"]
        details = {
            "source": origin["source"],
            "revision": origin["commit"],
            "stand_in": origin["stand_in"],
            "input_sha256": {"snapshot": snapshot.manifest["files"], "vocab": files["vocab.txt"]},
            "f5_tts_flags": f5_tts_flags(self.architecture, *MODEL_FILES),
        }
        return Written("model.safetensors", files, details | conversion.record())

    def describe(self, build: Build) -> Metadata:
        manifest = build.manifest
        flags = f5_tts_flags(self.architecture, *(str(build.folder / name) for name in MODEL_FILES))
        metadata: Metadata = {
            "tensor accounting": Rows([manifest["tensors"]]),
            "embedding rows by source": Rows([manifest["row_sources"]]),
            "manifest": build.folder / "manifest.json",
            "stable path": self.store.current,
            "infer with f5-tts": shlex.join(["f5-tts_infer-cli", *flags["infer"]]),
            "licence": manifest["licence"],
            "next": "The stable path moves here once the q4nx checks have passed too. "
            "Then: sinhala-assets finetune --corpus TRANSCRIPTS --audio CLIPS",
        }
        if flags["train"]:
            metadata["train with f5-tts"] = shlex.join(["f5-tts_finetune-cli", *flags["train"]])
        return metadata | ({"stand-in": NOTICE} if manifest["stand_in"] else {})

    def header_well_formed(self, build: Build) -> Verdict:
        counts = [f"{path.name}: {len(open_weights(path).names())} tensors" for path in _weight_files(build)]
        return Verdict(True, "; ".join(counts))

    def reference_layout(self, build: Build) -> Verdict:
        reference, _ = self.real_ema(len(read_vocab(build.folder / "vocab.txt").tokens))
        for path in _weight_files(build):
            step.require_equal(
                path, open_weights(path).layout(), reference, "f5-tts's EMA", "Materialize it again"
            )
        return Verdict(True, f"all {len(reference)} tensors are as f5-tts's EMA has them")

    def weights_preserved(self, build: Build) -> Verdict:
        # The snapshot that it was made from, which a run of checks alone may not have at hand.
        snapshot = self.store.build(SNAPSHOT, build.manifest.get("inputs", {}).get(SNAPSHOT, "none"))
        if not snapshot:
            raise UserError(build.path, "its snapshot or its manifest is gone", "Materialize it again")
        tokens = read_vocab(build.folder / "vocab.txt").tokens
        reset = build.manifest["settings"]["embedding"] == "reset"
        kept = None if reset else read_vocab(snapshot.folder / BASE_VOCAB).tokens
        paths, source = _weight_files(build), open_weights(snapshot.path)
        with ThreadPoolExecutor() as pool:
            found = pool.map(
                lambda written: changed_weights(written, source, tokens, kept), map(open_weights, paths)
            )
        for path, faults in zip(paths, found, strict=True):
            if faults:
                raise UserError(path, some(faults), "Materialize it again; if this recurs, check the disk")
        step.require_unaltered(build)
        return Verdict(True, "every kept weight equals its source bit for bit, and all are finite")


def _weight_files(build: Build) -> list[Path]:
    return [build.folder / name for name in build.hashes if name.startswith("model.")]
