"""The inputs from outside. Ticks and the assets that read them observe them, as does the Observe button."""

import warnings
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from sinhala_assets.defs.metadata import DATA_VERSION_TAG, Metadata, table
from sinhala_assets.defs.run import Events, Run
from sinhala_assets.f5.bridge import f5_versions
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.upstream import find_origin
from sinhala_assets.files import sha256_json
from sinhala_assets.names import CORPUS, REFERENCE, UPSTREAM
from sinhala_assets.pair import read_side
from sinhala_assets.settings import Settings
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import Origin
from sinhala_assets.text.transcripts import corpus_files

IMPLIED = "the layout that f5-tts's model implies under the tile rule"
warnings.filterwarnings("ignore", ".*observable_source_asset", dg.BetaWarning)

# Of Dagster's two decorators for sources, this one gives the context that our assets have.
_source: Callable[..., Callable[..., dg.AssetsDefinition]] = dg.multi_observable_source_asset


def _observation(source: str, version: str, metadata: Metadata) -> dg.AssetObservation:
    return dg.AssetObservation(source, metadata=metadata, tags={DATA_VERSION_TAG: version})


def observe_upstream(origin: Origin, settings: Settings) -> dg.AssetObservation:
    """Its version is the files' hashes, and not the commit, which an edit of the README changes too."""
    hashes = {name: file.digest for name, file in origin.files.items()}
    metadata: Metadata = {
        "source": origin.source,
        "revision": settings.revision or "the newest",
        "commit": origin.commit or "none: a local source",
        "files": table(("file", "hash"), hashes.items()),
    }
    return _observation(
        UPSTREAM, sha256_json(hashes), metadata | ({"stand-in": NOTICE} if origin.stand_in else {})
    )


def corpus_hashes(store: Store, settings: Settings) -> list[tuple[str, str]]:
    return [(str(file), store.digest(file)) for path in settings.corpus_paths for file in corpus_files(path)]


def corpus_recipe(store: Store, settings: Settings) -> dict[str, str | None]:
    hashes = corpus_hashes(store, settings)
    return {"corpus": sha256_json(hashes) if hashes else None, "text_column": settings.text_column}


def observe_corpus(store: Store, settings: Settings) -> dg.AssetObservation:
    hashes = corpus_hashes(store, settings)
    metadata = {
        "corpus": ", ".join(settings.corpus) or "not set",
        "files": table(("file", "sha256"), ((Path(file).name, sha256) for file, sha256 in hashes)),
    }
    return _observation(CORPUS, sha256_json(hashes), metadata)


def observe_reference(settings: Settings, attempts: int = 4) -> dg.AssetObservation:
    if not settings.q4nx_reference:
        return _observation(REFERENCE, sha256_json(f5_versions()), {"reference": IMPLIED, **f5_versions()})
    side = read_side(settings.q4nx_reference, attempts)
    version = sha256_json([side.layout, side.fault, side.remote and side.remote.digest])
    metadata = {"reference": side.location, "tensors": side.fault or len(side.layout), "version": version}
    if side.remote:
        metadata |= {"commit": side.remote.commit, "hash": side.remote.digest}
    return _observation(REFERENCE, version, metadata)


def _result(seen: dg.AssetObservation) -> dg.ObserveResult:
    return dg.ObserveResult(metadata=seen.metadata, data_version=dg.DataVersion(seen.tags[DATA_VERSION_TAG]))


@_source(specs=[dg.AssetSpec(UPSTREAM, kinds={"huggingface"})], group_name="upstream")
def indicf5_upstream(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """The weights and vocab that the setting `source` names: ai4bharat/IndicF5 by default."""
    with pipeline.working(context):
        yield _result(observe_upstream(find_origin(pipeline.store, pipeline.settings), pipeline.settings))


@_source(specs=[dg.AssetSpec(CORPUS, kinds={"csv"})], group_name="upstream")
def sinhala_corpus(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """Your Sinhala transcripts, which the setting `corpus` names. Conversion can do without."""
    with pipeline.working(context):
        yield _result(observe_corpus(pipeline.store, pipeline.settings))


@_source(specs=[dg.AssetSpec(REFERENCE, kinds={"q4nx"})], group_name="q4nx")
def q4nx_reference(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """The q4nx file that the setting `q4nx_reference` names, else the layout that f5-tts's model implies."""
    with pipeline.working(context):
        yield _result(observe_reference(pipeline.settings))
