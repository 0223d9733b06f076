"""q4nx_model: the checkpoint in q4nx tiles."""

from pathlib import Path
from typing import Any

from sinhala_assets.errors import UserError, some
from sinhala_assets.pipeline.display import Metadata
from sinhala_assets.pipeline.step import CHECKPOINT, Q4NX, Check, Step, Verdict, require_unaltered
from sinhala_assets.store import Build, Written
from sinhala_assets.weights.fidelity import GROUP_LIMIT, measure
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import read_header
from sinhala_assets.weights.pack import pack

NO_RUNTIME = "No NPU runtime loads an F5 q4nx today: FastFlowLM has no F5-TTS kernel."


class PackedModel(Step):
    name, version, group = Q4NX, "1", "q4nx"
    description = f"The checkpoint in FastFlowLM's 4-bit q4nx tiles. {NO_RUNTIME}"
    needs = (CHECKPOINT,)
    checks = (
        Check("header_well_formed", "The header is well formed and accounts for every byte."),
        Check(
            "decodes_to_source", "Every group of 32 weights decodes to the checkpoint's, within 4-bit error."
        ),
    )

    def recipe(self) -> dict[str, Any]:
        return {"flavour": self.settings.flavour}

    def write(self, folder: Path) -> Written:
        checkpoint = self.inputs[CHECKPOINT]
        sha256 = pack(open_weights(checkpoint.path), folder / "model.q4nx", self.settings.flavour)
        details = {key: checkpoint.manifest[key] for key in ("tokens", "stand_in", "licence")}
        return Written("model.q4nx", {"model.q4nx": sha256}, details | {"note": NO_RUNTIME})

    def describe(self, build: Build) -> Metadata:
        dtypes = [dtype for dtype, _ in read_header(build.path).layout.values()]
        return {
            "flavour": self.settings.flavour,
            "bytes": build.path.stat().st_size,
            "tiled matrices": dtypes.count("I8"),
            "BF16 tensors": dtypes.count("BF16"),
            "note": NO_RUNTIME,
        }

    def header_well_formed(self, build: Build) -> Verdict:
        return Verdict(True, f"{len(read_header(build.path).layout)} tensors")

    def decodes_to_source(self, build: Build) -> Verdict:
        made_from = build.manifest.get("inputs", {}).get(CHECKPOINT)
        source = next((b for b in self.store.builds(CHECKPOINT) if b.sha256 == made_from), None)
        if source is None:
            raise UserError(build.path, "its checkpoint or its manifest is gone", "Materialize it again")
        found = measure(
            open_weights(build.path), open_weights(source.path), build.manifest["recipe"]["flavour"]
        )
        if found.problems:
            cause = f"does not decode to the checkpoint: {some(found.problems)}"
            raise UserError(build.path, cause, "Materialize it again")
        require_unaltered(build)
        message = f"the worst group's relative error is {found.worst_group:.3f}; the limit is {GROUP_LIMIT}"
        return Verdict(True, message, {"errors": found.errors})
