"""The q4nx validation report, of the pipeline's own model or of anyone's pair of files."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import Any

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import read_json, sha256_json, stamp, write_json, write_text
from sinhala_assets.pipeline import page
from sinhala_assets.pipeline.display import Metadata, Rows, write_csv
from sinhala_assets.pipeline.packed import NO_RUNTIME
from sinhala_assets.pipeline.step import (
    PAIR_REPORT,
    Q4NX,
    REFERENCE,
    REPORT,
    Check,
    Step,
    Verdict,
    require_equal,
    require_unaltered,
)
from sinhala_assets.store import Build, Written
from sinhala_assets.weights.header import Layout, read_header
from sinhala_assets.weights.layout import Comparison

_IMPLIED = "the layout that f5-tts's model implies under the tile rule"


def _sides_of(build: Build) -> dict[str, str]:
    """What this report compared, which the settings may no longer name."""
    require_unaltered(build)
    report = read_json(build.path)
    return {side: report[side] for side in ("converted", "reference")}


class _Report(Step):
    version, group = "1", "q4nx"
    checks = (
        Check(
            "header_well_formed", "The headers of the converted file and of the reference are well formed."
        ),
        Check("reference_layout", "Both hold the same tensors, with the same dtypes and shapes."),
    )

    @abstractmethod
    def sides(self) -> dict[str, str]:
        """The "converted" file and the "reference"."""

    def decode_errors(self) -> dict[str, float]:
        return {}

    def layout_of(self, location: str) -> Layout:
        if location.startswith("hf://"):
            from sinhala_assets.hub import Hub

            return Hub().header(location).layout
        return read_header(location).layout

    def _read(self, sides: dict[str, str]) -> tuple[dict[str, Layout], dict[str, str]]:
        """The layouts that could be read, and why the others could not."""
        layouts, faults = {}, {}
        for side, location in sides.items():
            try:
                layouts[side] = self.layout_of(location)
            except CircumstanceError:
                raise
            except UserError as error:
                faults[side] = str(error)
        return layouts, faults

    def made_from(self) -> dict[str, str]:
        # A reference on the Hub can change under the same address.
        return super().made_from() | {"headers": sha256_json([self.sides(), self._read(self.sides())])}

    def write(self, folder: Path) -> Written:
        layouts, faults = self._read(self.sides())
        comparison = Comparison(layouts.get("converted", {}), layouts.get("reference", {}))
        table = page.tensor_table(comparison, self.decode_errors(), compared=not faults)
        report: dict[str, Any] = {
            **self.sides(),
            "ok": comparison.matches and not faults,
            "malformed": faults,
            "comparison": None if faults else comparison.as_json(),
            "summary": list(faults.values()) or comparison.lines(),
            "notes": [page.WHAT_A_MATCH_PROVES, NO_RUNTIME],
            "tensors": table.astype(object).where(table.notna(), None).to_dict("records"),
        }
        files = {
            "report.json": write_json(folder / "report.json", report),
            "report.html": write_text(folder / "report.html", page.as_html(report, table)),
            "tensors.csv": write_csv(
                folder / "tensors.csv", list(table.columns), (r.values() for r in report["tensors"])
            ),
        }
        return Written("report.json", files, {})

    def describe(self, build: Build) -> Metadata:
        report = read_json(build.path)
        metadata: Metadata = {
            **self.sides(),
            "result": report["summary"][-1],
            "page": build.folder / "report.html",
            "tensors": Rows(report["tensors"]),
            "what this proves": " ".join(report["notes"]),
        }
        plot = page.error_plot(report["tensors"])
        return metadata | ({"decode error by layer": plot} if plot else {})

    def header_well_formed(self, build: Build) -> Verdict:
        faults = self._read(sides := _sides_of(build))[1]
        return Verdict(not faults, " ".join(faults.values()) or "both headers are well formed", sides)

    def reference_layout(self, build: Build) -> Verdict:
        layouts, faults = self._read(sides := _sides_of(build))
        if faults:
            return Verdict(False, f"Not compared. {' '.join(faults.values())}", sides)
        remedy = f"See {build.folder / 'report.html'}, and check that the reference is the right model's"
        require_equal(
            sides["converted"], layouts["converted"], layouts["reference"], sides["reference"], remedy
        )
        return Verdict(True, f"all {len(layouts['converted'])} tensors match {sides['reference']}", sides)


class ValidationReport(_Report):
    name = REPORT
    description = (
        "The header and layout of q4nx_model against a reference, tensor by tensor, as JSON and as a page. "
        "Give `converted` and `reference` in the launchpad to check any other pair; that is recorded "
        f"under {PAIR_REPORT}. {NO_RUNTIME}"
    )
    needs, outside = (Q4NX,), (REFERENCE,)

    def recipe(self) -> dict[str, Any]:
        reference = self.settings.q4nx_reference
        return {"reference": reference, "stamp": stamp(Path(reference)) if reference else None}

    def sides(self) -> dict[str, str]:
        return {
            "converted": str(self.inputs[Q4NX].path),
            "reference": self.settings.q4nx_reference or _IMPLIED,
        }

    def decode_errors(self) -> dict[str, float]:
        return dict(self.inputs[Q4NX].verdicts["decodes_to_source"]["data"]["errors"])

    def layout_of(self, location: str) -> Layout:
        if location != _IMPLIED:
            return super().layout_of(location)
        # The tile rule is stated again here, so that the reference owes nothing to the packer.
        layout, embeddings = self.real_ema(self.inputs[Q4NX].manifest["tokens"])
        for name, (dtype, shape) in layout.items():
            if len(shape) == 2 and shape[0] % 32 == shape[1] % 32 == 0 and name not in embeddings:
                layout[name] = "I8", (shape[0] // 32 * math.ceil(shape[1] / 256), 5120)
            elif dtype == "F32":
                layout[name] = "BF16", shape
        return layout


class PairReport(_Report):
    name = PAIR_REPORT
    description = (
        "The validation report of any converted q4nx against its reference, such as a Llama or Qwen model "
        "for FastFlowLM. Give `converted` and `reference` (a path or hf://OWNER/REPO/FILE) in the launchpad. "
        "It needs no IndicF5, and has no bearing on the pipeline's own validation."
    )
    pair: dict[str, str]

    def recipe(self) -> dict[str, Any]:
        return dict(self.pair)

    def sides(self) -> dict[str, str]:
        return self.pair
