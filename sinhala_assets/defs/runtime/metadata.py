"""What the UI shows of a build or a source. Only plots, which hold no markup of a user's, are Markdown."""

import base64
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import dagster as dg

from sinhala_assets.defs.runtime.internals import DATA_VERSION_TAG, input_tag
from sinhala_assets.errors import encodable
from sinhala_assets.store import Build, Store

MOST_TABLE_ROWS = 400
Metadata = dict[str, Any]


def materialization(
    build: Build, reused: bool, metadata: Metadata, *sources: dg.AssetObservation
) -> dg.MaterializeResult[None]:
    """Says which version of each input the build was made from.

    Left to itself, Dagster takes the latest at the step's start, and may call a stale build fresh.
    """
    versions = {name: version for name, version in build.plan.inputs.items() if name != "headers"}
    versions |= {source.asset_key.path[0]: source.tags[DATA_VERSION_TAG] for source in sources}
    return dg.MaterializeResult(
        asset_key=build.asset,
        metadata={"path": build.path, "sha256": build.sha256, "reused": reused, **metadata},
        data_version=dg.DataVersion(build.identity),
        tags={input_tag(name): version for name, version in versions.items()},
    )


def table(columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> dg.TableMetadataValue | str:
    cells = [
        [encodable(c) if isinstance(c, str) else c for c in row] for row in islice(rows, MOST_TABLE_ROWS + 1)
    ]
    if len(cells) > MOST_TABLE_ROWS:
        cells[-1] = ["and more"] + [""] * (len(columns) - 1)
    records = [dg.TableRecord(dict(zip(columns, row, strict=True))) for row in cells]
    schema = dg.TableSchema([dg.TableColumn(name) for name in columns])
    return dg.MetadataValue.table(records, schema) if records else "none"


def image(svg: str) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(
        f"![plot](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
    )


def plot(store: Store, build: Build, draw: Callable[[], str]) -> dg.MarkdownMetadataValue:
    """A build's one plot, drawn once."""
    return image(store.remembered(["plot", build.state.files], str, draw))
