"""sinhala_voice: a fine-tune with all that it needs to speak, in one folder."""

import os
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

import dagster as dg
import numpy as np
from pydantic import Field

from sinhala_assets import files
from sinhala_assets.corpus.audio import write_wav
from sinhala_assets.defs.checks import Check, check_specs, run_checks
from sinhala_assets.defs.dataset import DatasetManifest
from sinhala_assets.defs.metadata import Metadata, materialization, table
from sinhala_assets.defs.run import Events, Run
from sinhala_assets.errors import UserError
from sinhala_assets.f5 import choice, voice_folder
from sinhala_assets.f5.convert import LICENCE_NOTE
from sinhala_assets.f5.reference import read_reference
from sinhala_assets.f5.saves import validation_losses
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.start import WORK
from sinhala_assets.f5.vocoder import Vocoder
from sinhala_assets.f5.voice import Voice, as_reference_text
from sinhala_assets.f5.voice_folder import (
    CARD,
    CLIP,
    CLIP_TEXT,
    LEXICON,
    VOCODER,
    WEIGHTS,
    Training,
    VoiceManifest,
)
from sinhala_assets.names import FINETUNED, SNAPSHOT, VOICE
from sinhala_assets.reports.card import model_card
from sinhala_assets.settings import absolute, checked
from sinhala_assets.store.build import Build
from sinhala_assets.store.records import Plan, Verdict
from sinhala_assets.text.lexicon import Lexicon, read_lexicon

VERSION = "1"
_TRIAL_TEXT, _TRIAL_STEPS = "ආයුබෝවන්", 8


class VoiceConfig(dg.Config):
    output: str = Field(
        default="", description="A folder to copy the voice to, once it has passed its check."
    )
    name: str = Field(default="", description="The fine-tune; '' for the last one trained.")
    update: int | None = Field(default=None, description="One of its saves; by default the best.")
    ref_audio: str = Field(default="", description="Up to 15 s of the voice; '' for a clip of its dataset.")
    ref_text: str = Field(default="", description="What that clip says.")
    vocoder: str = Field(default="", description="Vocos weights, if the snapshot carries none.")


def speaks_alone(run: Run, build: Build) -> Verdict:
    """The folder has no link, and the voice loads from it alone and gives sound."""
    if links := [path for path in build.folder.iterdir() if path.is_symlink()]:
        raise UserError(links[0], "is a link, which a copy would lose", "Delete it, and materialize again")
    samples, rate = Voice.load(build.folder).speak(_TRIAL_TEXT, steps=_TRIAL_STEPS)
    if np.abs(samples).max() < 1e-4:
        raise UserError(build.path, "gives silence", "Export another fine-tune, or give another `vocoder`")
    return Verdict(True, f"it loads from its own folder, and gives {len(samples) / rate:.1f} s of sound")


CHECKS = [Check(speaks_alone)]


@dg.multi_asset(
    specs=[dg.AssetSpec(VOICE, deps=[FINETUNED, SNAPSHOT], kinds={"huggingface"}, code_version=VERSION)],
    check_specs=check_specs(VOICE, CHECKS),
    group_name="finetuning",
    can_subset=True,
)
def sinhala_voice(
    context: dg.AssetExecutionContext, config: VoiceConfig, pipeline: dg.ResourceParam[Run]
) -> Events:
    """One folder that speaks on its own and is ready for `hf upload`: the fine-tuned weights, the vocab,
    the vocoder, a reference clip, the lexicon and a model card. Give `output` in the launchpad for a copy."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        if context.selected_asset_keys:
            checked({"name": config.name or settings.name}, store.root, "the launchpad")
            name = config.name or choice.default_name(store, settings.name) or settings.name
            model = choice.finetuned_model(store, name, config.update)
            vocoder = model.vocoder(store, absolute(config.vocoder, store.root))
            settings.require_paths(["lexicon"])
            lexicon = read_lexicon(Path(settings.lexicon)) if settings.lexicon else Lexicon({})
            clip, said = _reference(pipeline, config, model)
            said, training = as_reference_text(said, lexicon if config.ref_text else None), _training(model)
            recipe = {
                "weights": model.save.sha256,
                "training": asdict(training),
                "reference": [store.digest(clip), said],
                "vocoder": [store.digest(file) for file in vocoder.files] if config.vocoder else None,
                "lexicon": sha256(lexicon.as_text().encode()).hexdigest(),
            }
            made_from = {FINETUNED: store.find(FINETUNED, name), SNAPSHOT: model.snapshot}
            inputs = {asset: build.identity for asset, build in made_from.items() if build}
            build, reused = pipeline.build(
                lambda: Plan(VOICE, VERSION, recipe, inputs),
                lambda folder: _write(folder, model, training, vocoder, clip, said, lexicon),
            )
            pipeline.notice(f"The voice is {model.about}, and its reference is {clip}")
            yield materialization(build, reused, _describe(pipeline, build, clip, said))
        yield from run_checks(context, pipeline, VOICE, CHECKS)
        if context.selected_asset_keys and config.output:
            output = Path(absolute(config.output, store.root))
            voice_folder.copy_out(pipeline.input(VOICE), output)
            files.log.info(pipeline.notice(f"Exported to {output}"))
        with store.lock():
            store.prune(VOICE, settings.keep_builds)


def _reference(run: Run, config: VoiceConfig, model: choice.Model) -> tuple[Path, str]:
    if bool(config.ref_audio) != bool(config.ref_text):
        raise UserError("the launchpad", "a reference needs `ref_audio` and `ref_text`", "Give both")
    if config.ref_audio:
        return Path(absolute(config.ref_audio, run.store.root)), config.ref_text
    return model.reference(run.store)


def _training(model: choice.Model) -> Training:
    losses, update = validation_losses(model.folder / WORK), model.save.update
    data = model.dataset and model.dataset.manifest(DatasetManifest)
    clips, hours = (data.clips["training"] + data.clips["validation"], data.hours) if data else (None, None)
    return Training(
        model.name or "", update, losses.get(0), losses.get(update), clips, hours, model.origin.parent
    )


def _write(
    folder: Path,
    model: choice.Model,
    training: Training,
    vocoder: Vocoder,
    clip: Path,
    said: str,
    lexicon: Lexicon,
) -> VoiceManifest:
    write_wav(folder / CLIP, [read_reference(clip, said).samples])
    hashes = {
        name: files.copy(model.folder / name, folder / name) for name in ("vocab.txt", "architecture.yaml")
    }
    hashes |= {
        WEIGHTS: files.copy(model.save.path, folder / WEIGHTS),
        VOCODER: vocoder.write(folder / VOCODER),
        CLIP: files.sha256_file(folder / CLIP),
        CLIP_TEXT: files.write_text(folder / CLIP_TEXT, said + "\n"),
        LEXICON: files.write_text(folder / LEXICON, lexicon.as_text()),
    }
    origin = model.origin
    # A path would tell of the user's machine.
    source = "local weights" if os.path.isabs(origin.source) else origin.source
    source_sha256 = model.snapshot.sha256 if model.snapshot else None
    manifest = VoiceManifest(
        WEIGHTS, hashes, source, origin.revision, origin.stand_in, source_sha256, LICENCE_NOTE, training
    )
    hashes[CARD] = files.write_text(folder / CARD, model_card(manifest, vocoder.size))
    return manifest


def _describe(run: Run, build: Build, clip: Path, said: str) -> Metadata:
    manifest = build.manifest(VoiceManifest)
    metadata: Metadata = {"stand-in": run.notice(NOTICE)} if manifest.stand_in else {}
    sizes = ((name, (build.folder / name).stat().st_size) for name in build.state.files)
    return metadata | {
        "fine-tune": manifest.training.name,
        "update": manifest.training.update,
        "folder": build.folder,
        "model card": build.folder / CARD,
        "reference clip": clip,
        "reference text": said,
        "files": table(("file", "bytes"), sizes),
        "licence": manifest.licence,
        "next": run.store.command("export", f"--name={manifest.training.name}", "--output", "voice"),
    }
