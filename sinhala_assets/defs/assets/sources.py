"""The inputs from outside. Ticks and the assets that read them observe them, as does the Observe button."""

import warnings
from collections.abc import Callable
from typing import Any

import dagster as dg

from sinhala_assets.defs.runtime.internals import DATA_VERSION_TAG, version_of
from sinhala_assets.defs.runtime.metadata import Metadata, table
from sinhala_assets.defs.runtime.run import Events, Pipeline
from sinhala_assets.defs.runtime.upstream_status import CONVERTS, upstream_status, upstream_version
from sinhala_assets.demo.inputs import prepare_demo_audio
from sinhala_assets.errors import UserError, encodable, short_names
from sinhala_assets.files import sha256_json, stamp
from sinhala_assets.hub.q4nx import read_side
from sinhala_assets.hub.upstream import find_origin
from sinhala_assets.model.f5 import f5_versions
from sinhala_assets.names import CORPUS, RECORDINGS, REFERENCE, STAND_IN_NOTICE, UPSTREAM
from sinhala_assets.segments.clip_index import audio_files
from sinhala_assets.segments.lookup import all_audio_folders
from sinhala_assets.settings import FILE_NAME, Settings
from sinhala_assets.store import Origin, Store
from sinhala_assets.transcripts.corpus import corpus_hashes

IMPLIED = "the layout that f5-tts's model implies under the tile rule"
warnings.filterwarnings("ignore", ".*observable_source_asset", dg.BetaWarning)


def _observation(source: str, version: str, metadata: Metadata) -> dg.AssetObservation:
    return dg.AssetObservation(source, metadata=metadata, tags={DATA_VERSION_TAG: version})


def observe_upstream(origin: Origin, settings: Settings) -> dg.AssetObservation:
    """Records upstream's commit and hashes. Only the hashes make its version."""
    metadata: Metadata = {
        "source": origin.source,
        "revision": settings.revision or "the newest",
        "commit": origin.commit or "none: a local source",
        "files": table(("file", "hash"), ((name, file.digest) for name, file in origin.files.items())),
    }
    metadata |= {"stand-in": STAND_IN_NOTICE} if origin.stand_in else {}
    return _observation(UPSTREAM, upstream_version(origin), metadata)


def with_recordings(store: Store, settings: Settings) -> Settings:
    """Returns the settings for an audit, which needs a corpus. The demo's gets tones for its clips."""
    if not settings.corpus:
        remedy = f"Set `corpus` and `audio`, as in `{finetune_command(store, settings)}`"
        raise UserError(store.root / FILE_NAME, "an audit or a fine-tune needs a corpus", remedy)
    if not store.is_demo:
        return settings
    tones = next(iter(prepare_demo_audio(store.root))).parent
    corpus = str(store.root / "corpus.txt")
    own = {"audio": settings.audio or str(tones)} | settings.corpus_settings.get(corpus, {})
    return settings.model_copy(update={"corpus_settings": settings.corpus_settings | {corpus: own}})


def finetune_command(store: Store, settings: Settings) -> str:
    """Returns the command that fine-tunes, with a placeholder for each path that is not set."""
    corpus = [] if settings.corpus else ["--corpus", "TRANSCRIPTS"]
    audio = [] if settings.has_audio or store.is_demo else ["--audio", "CLIPS"]
    return store.command("finetune", *corpus, *audio)


def observe_recordings(store: Store, settings: Settings) -> dg.AssetObservation:
    """Records the audio files, by their stamps, since hashing hours of audio is slow."""
    folders = all_audio_folders(with_recordings(store, settings))
    stamps = [(str(file), stamp(file)) for folder in folders for file in audio_files(folder)]
    size = sum(found[0] for _, found in stamps if found)
    metadata = {"folders": encodable(", ".join(map(str, folders))), "files": len(stamps), "bytes": size}
    return _observation(RECORDINGS, sha256_json(stamps), metadata)


def observe_corpus(store: Store, settings: Settings) -> dg.AssetObservation:
    """Records the hash of each transcript file."""
    hashes = corpus_hashes(store, settings)
    names = short_names(file for file, _ in hashes)
    metadata = {
        "corpus": ", ".join(settings.corpus) or "not set",
        "files": table(("file", "sha256"), ((names[file], sha256) for file, sha256 in hashes)),
    }
    return _observation(CORPUS, sha256_json(hashes), metadata)


def observe_reference(settings: Settings, attempts: int = 4) -> dg.AssetObservation:
    """Records the q4nx reference, whose version is its layout and, on the Hub, its hash."""
    if not settings.q4nx_reference:
        return _observation(REFERENCE, sha256_json(f5_versions()), {"reference": IMPLIED, **f5_versions()})
    side = read_side(settings.q4nx_reference, attempts)
    version = sha256_json([side.layout, side.fault, side.remote and side.remote.digest])
    metadata = {"reference": side.location, "tensors": side.fault or len(side.layout), "version": version}
    if side.remote:
        metadata |= {"commit": side.remote.commit, "hash": side.remote.digest}
    return _observation(REFERENCE, version, metadata)


def _source(group: str, kind: str) -> Callable[[Callable[[Store, Settings], dg.AssetObservation]], Any]:
    """Makes an observable source asset of a function, with the function's name and docstring."""

    def define(observe: Callable[[Store, Settings], dg.AssetObservation]) -> Any:
        def step(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
            with pipeline.working(context):
                seen = observe(pipeline.store, pipeline.settings)
                version = dg.DataVersion(version_of(seen))
                status = checks and upstream_status(context.instance, pipeline.store, version.value)
                results = [dg.AssetCheckResult(**status)] if status else []
                yield dg.ObserveResult(metadata=seen.metadata, data_version=version, check_results=results)

        checks = [CONVERTS] if observe.__name__ == UPSTREAM else []
        spec = dg.AssetSpec(observe.__name__, description=observe.__doc__, kinds={kind}, group_name=group)
        return dg.multi_observable_source_asset(specs=[spec], name=observe.__name__, check_specs=checks)(step)

    return define


@_source("upstream", "huggingface")
def indicf5_upstream(store: Store, settings: Settings) -> dg.AssetObservation:
    """The weights and vocab that the setting `source` names: ai4bharat/IndicF5 by default."""
    return observe_upstream(find_origin(store, settings), settings)


@_source("upstream", "csv")
def sinhala_corpus(store: Store, settings: Settings) -> dg.AssetObservation:
    """Your Sinhala transcripts, which the setting `corpus` names. Conversion can do without."""
    return observe_corpus(store, settings)


@_source("finetuning", "audio")
def sinhala_recordings(store: Store, settings: Settings) -> dg.AssetObservation:
    """Your clips: in the folder that the setting `audio` names, or where the transcripts are."""
    if not settings.corpus:
        return _observation(RECORDINGS, "none", {"folders": "No corpus is set"})
    return observe_recordings(store, settings)


@_source("q4nx", "q4nx")
def q4nx_reference(store: Store, settings: Settings) -> dg.AssetObservation:
    """The q4nx file that the setting `q4nx_reference` names, else the layout that f5-tts's model implies."""
    return observe_reference(settings)
