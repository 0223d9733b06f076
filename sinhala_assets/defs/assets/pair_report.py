"""q4nx_pair_report: the validation report of anyone's two q4nx files."""

import dagster as dg
from pydantic import Field

from sinhala_assets.defs.assets.validation import CHECKS, describe_report, what_is_compared
from sinhala_assets.defs.runtime.checks import checked_asset
from sinhala_assets.defs.runtime.metadata import materialization
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.errors import UserError
from sinhala_assets.files import log, stamp
from sinhala_assets.hub.q4nx import read_side
from sinhala_assets.names import PAIR_REPORT
from sinhala_assets.reports.validation import local_pair_files, write_comparison
from sinhala_assets.settings import absolute
from sinhala_assets.store import BuildPlan

VERSION = "3"


class PairConfig(dg.Config):
    converted: str = Field(default="", description="The absolute path of any converted q4nx file.")
    reference: str = Field(
        default="", description="Its reference: a path, or hf://OWNER/REPO[@REVISION]/FILE."
    )
    source: str = Field(
        default="", description="The weights it was made from, to decode it against. Optional."
    )


def _skipped(context: dg.AssetExecutionContext, run: Run, config: PairConfig) -> list[str]:
    if len(steps_of(context)) == 1 or config.converted or config.reference:
        return []
    log.info("Skipped %s, which has not been given a pair", PAIR_REPORT)
    return [PAIR_REPORT]


@checked_asset(CHECKS, [], VERSION, "q4nx", "q4nx", skips=_skipped)
def q4nx_pair_report(context: dg.AssetExecutionContext, pipeline: Pipeline, config: PairConfig) -> Events:
    """The validation report of any converted q4nx against its reference, such as a Llama or Qwen model
    for FastFlowLM. Give `converted` and `reference` in the launchpad, and `source` to decode it too; with
    none, it validates the last pair again. It has no bearing on the pipeline's own validation."""
    store = pipeline.store
    given = config.model_dump()
    last = store.find(PAIR_REPORT, pipeline.keys().get(PAIR_REPORT))
    if last and not any(given.values()):
        given = {name: last.plan.recipe.get(name, "") for name in given}
    if not (given["converted"] and given["reference"]):
        raise UserError("the launchpad", "a pair needs `converted` and `reference`", "Give both")
    pair = {name: absolute(location, store.root) for name, location in given.items() if location}
    sides = read_side(pair["converted"]), read_side(pair["reference"])

    def plan() -> BuildPlan:
        # A file that was replaced is another file, even with the same header.
        stamps = {"stamps": [stamp(file) for file in local_pair_files(pair)]}
        return BuildPlan(PAIR_REPORT, VERSION, pair | stamps, {"headers": what_is_compared(*sides)})

    build, reused = pipeline.build(
        plan, lambda folder: write_comparison(folder, *sides, pair.get("source"), is_a_pair=True)
    )
    yield materialization(build, reused, describe_report(pipeline, build))
