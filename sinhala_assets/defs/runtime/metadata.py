"""What the UI shows of a build or a source. Only plots, which hold no markup of a user's, are Markdown."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlencode

import dagster as dg

from sinhala_assets.defs.runtime.internals import input_tag, version_of
from sinhala_assets.errors import encodable
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store

MOST_TABLE_ROWS = 400
IN_FULL = "with full paths"
_LONGEST_PATH = 40
# A message starts with its subject, whose path may have spaces.
_path_or_command = re.compile(r"`[^`\n]*`|^/.*?(?=: )|(?<= )/[^\s`]*[^\s`.,;]", re.M).sub
Metadata = dict[str, Any]


class _HasPages(Protocol):
    store: Store
    settings: Settings


def materialization(
    build: Build, reused: bool, metadata: Metadata, *inputs: dg.AssetObservation | Build
) -> dg.MaterializeResult[None]:
    """Says which version of each input the build was made from: those of its plan, and other `inputs`.

    Left to itself, Dagster takes the latest at the step's start, and may call a stale build fresh.
    """
    versions = {name: version for name, version in build.plan.inputs.items() if name != "headers"}
    for one in inputs:
        if isinstance(one, Build):
            versions[one.asset] = one.identity
        else:
            versions[one.asset_key.path[0]] = version_of(one)
    about: Metadata = {"path": build.path, "sha256": build.sha256, "reused": reused}
    # The page is short, so what people came for is at its top.
    first = {key: value for key, value in metadata.items() if isinstance(value, dg.UrlMetadataValue)}
    first = ({"result": metadata["result"]} if "result" in metadata else {}) | first
    return dg.MaterializeResult(
        asset_key=build.asset,
        metadata=first | (metadata | about if "result" in metadata else about | metadata),
        data_version=dg.DataVersion(build.identity),
        tags={input_tag(name): version for name, version in versions.items()},
    )


def table(columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> dg.TableMetadataValue | str:
    """Makes a table of at most MOST_TABLE_ROWS rows, or "none"."""
    shown = islice(rows, MOST_TABLE_ROWS + 1)
    cells = [[encodable(c) if isinstance(c, str) else c for c in row] for row in shown]
    if len(cells) > MOST_TABLE_ROWS:
        cells[-1] = ["and more"] + [""] * (len(columns) - 1)
    records = [dg.TableRecord(dict(zip(columns, row, strict=True))) for row in cells]
    schema = dg.TableSchema([dg.TableColumn(name) for name in columns])
    return dg.MetadataValue.table(records, schema) if records else "none"


def link(run: _HasPages, page: str, **query: str) -> dg.UrlMetadataValue:
    """Links to a page of `ui`. `query` names what this event made, so that the link opens that."""
    return dg.MetadataValue.url(f"{run.settings.page(page)}?{urlencode(query | {'folder': run.store.id})}")


def image(svg: str) -> dg.MarkdownMetadataValue:
    """Shows a plot in the UI."""
    encoded = base64.b64encode(svg.encode()).decode()
    return dg.MetadataValue.md(f"![plot](data:image/svg+xml;base64,{encoded})")


def plot(store: Store, build: Build, draw: Callable[[], str]) -> dg.MarkdownMetadataValue:
    """Shows a build's plot in the UI. It is drawn once, and then read from the cache."""
    return image(store.cache.remembered("plots", build.state.files, str, draw))


def with_short_paths(message: str) -> str:
    """Cuts each long path to its end, so that a narrow page still shows the cause. Commands stay whole."""

    def shortened(found: re.Match[str]) -> str:
        if found[0].startswith("`") or len(found[0]) <= _LONGEST_PATH:
            return found[0]
        endings = ("/".join(found[0].split("/")[-count:]) for count in (3, 2, 1))
        return "…/" + next((ending for ending in endings if len(ending) < _LONGEST_PATH), Path(found[0]).name)

    return _path_or_command(shortened, message)


def result_metadata(message: str) -> Metadata:
    """Shows a message with short paths, and also whole if that differs."""
    short = with_short_paths(message)
    return {"result": short} | ({} if short == message else {IN_FULL: message})


def full_result(metadata: Mapping[str, dg.MetadataValue[Any]]) -> str:
    """Reads back what `result_metadata` wrote."""
    return str(metadata.get(IN_FULL, metadata["result"]).value)
