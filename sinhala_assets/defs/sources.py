"""The inputs from outside. Ticks and the assets that read them observe them, as does the Observe button."""

import warnings
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from sinhala_assets.corpus.clips import audio_files, audio_folders
from sinhala_assets.corpus.parse import corpus_hashes
from sinhala_assets.defs.metadata import DATA_VERSION_TAG, Metadata, table
from sinhala_assets.defs.run import Events, Run
from sinhala_assets.demo import prepare_demo_audio
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.f5.bridge import f5_versions
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.upstream import find_origin
from sinhala_assets.files import sha256_json, stamp
from sinhala_assets.names import CORPUS, RECORDINGS, REFERENCE, UPSTREAM
from sinhala_assets.pair import read_side
from sinhala_assets.settings import FILE_NAME, Settings
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import Origin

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


def corpus_recipe(store: Store, settings: Settings) -> dict[str, str | None]:
    hashes = corpus_hashes(store, settings)
    # Only where it is set, so that the builds of the first release keep their names.
    layout = {"layout": settings.layout} if settings.layout != "auto" else {}
    return {"corpus": sha256_json(hashes) if hashes else None, "text_column": settings.text_column} | layout


def recording_folders(store: Store, settings: Settings) -> list[Path]:
    if not settings.corpus:
        remedy = f"Set `corpus` and `audio`, as in `{finetune_command(store, settings)}`"
        raise UserError(store.root / FILE_NAME, "an audit or a fine-tune needs a corpus", remedy)
    audio = Path(settings.audio) if settings.audio else None
    if store.is_demo:
        tones = next(iter(prepare_demo_audio(store.root))).parent
        audio = audio or (tones if store.root / "corpus.txt" in settings.corpus_paths else None)
    return audio_folders(settings.corpus_paths, audio)


def finetune_command(store: Store, settings: Settings) -> str:
    """With a word in capitals for what only the user knows."""
    corpus = [] if settings.corpus else ["--corpus", "TRANSCRIPTS"]
    audio = [] if settings.audio or store.is_demo else ["--audio", "CLIPS"]
    return store.command("finetune", *corpus, *audio)


def observe_recordings(store: Store, settings: Settings) -> dg.AssetObservation:
    """By stamps and not hashes, since there may be hours of audio."""
    folders = recording_folders(store, settings)
    stamps = [(str(file), stamp(file)) for folder in folders for file in audio_files(folder)]
    size = sum(found[0] for _, found in stamps if found)
    metadata = {"folders": encodable(", ".join(map(str, folders))), "files": len(stamps), "bytes": size}
    return _observation(RECORDINGS, sha256_json(stamps), metadata)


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


@_source(specs=[dg.AssetSpec(RECORDINGS, kinds={"audio"})], group_name="finetuning")
def sinhala_recordings(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """Your clips: in the folder that the setting `audio` names, or where the transcripts are."""
    with pipeline.working(context):
        if pipeline.settings.corpus:
            yield _result(observe_recordings(pipeline.store, pipeline.settings))
        else:
            yield _result(_observation(RECORDINGS, "none", {"folders": "No corpus is set"}))


@_source(specs=[dg.AssetSpec(REFERENCE, kinds={"q4nx"})], group_name="q4nx")
def q4nx_reference(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """The q4nx file that the setting `q4nx_reference` names, else the layout that f5-tts's model implies."""
    with pipeline.working(context):
        yield _result(observe_reference(pipeline.settings))
