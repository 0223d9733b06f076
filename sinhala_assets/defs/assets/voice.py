"""sinhala_voice: a fine-tune with all that it needs to speak, in one folder."""

import re
import shlex
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

import dagster as dg
import numpy as np
from pydantic import Field

from sinhala_assets.defs.assets.finetune import TRIAL_FLAGS
from sinhala_assets.defs.runtime.checks import Check, checked_asset, verdict_of
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, first_few
from sinhala_assets.evaluate.verdict import steps_for
from sinhala_assets.export.choice import ChosenVoice, choose_voice
from sinhala_assets.export.writing import (
    copy_out,
    refuse_unless_free,
    remember_export,
    training_of,
    write_voice,
)
from sinhala_assets.model.vocoder import VocoderSize
from sinhala_assets.names import FINETUNED, SNAPSHOT, STAND_IN_NOTICE, VOICE
from sinhala_assets.options import DEFAULT_STEPS, VoiceChoice
from sinhala_assets.reports.pages import render
from sinhala_assets.settings import absolute
from sinhala_assets.speech.f5.folder import CARD, VoiceManifest
from sinhala_assets.speech.voice import Voice
from sinhala_assets.store import Build, BuildPlan, Store, Verdict
from sinhala_assets.train.models import choose_model

VERSION = "1"
_TRIAL_TEXT = "ආයුබෝවන්"
_TRIAL_STEPS = 8


class VoiceConfig(dg.Config, VoiceChoice):
    output: str = Field(default="", description="A folder to copy it to, once it has passed its check.")


def speaks_alone(run: Run, build: Build) -> Verdict:
    """The folder has no link, and the voice loads from it alone and gives sound."""
    if links := [path for path in build.folder.iterdir() if path.is_symlink()]:
        raise UserError(links[0], "is a link, which a copy would lose", "Delete it, and materialize again")
    samples, rate = Voice.load(build.folder).speak(_TRIAL_TEXT, steps=_TRIAL_STEPS)
    if np.abs(samples).max() < 1e-4:
        raise UserError(build.path, "gives silence", "Export another fine-tune, or give another `vocoder`")
    return Verdict(True, f"it loads from its own folder, and gives {len(samples) / rate:.1f} s of sound")


CHECKS = [Check(speaks_alone)]


def _export(run: Run, build: Build, output: Path) -> bool:
    """Copies the voice out, if it passes its check. That comes before its event, which names the folder."""
    refuse_unless_free(output, build.state.files)
    with run.store.asset_lock(VOICE):
        for check in CHECKS:
            earlier = build.state.verdicts.get(check.name)
            verdict = earlier if earlier and earlier.passed else verdict_of(check, run, build)
            if not verdict.passed:
                return False
            build.state.verdicts[check.name] = verdict
        build.save()
    copy_out(build, output)
    remember_export(run.store, output)
    run.result(f"Exported to {output}")
    return True


@checked_asset(CHECKS, [FINETUNED, SNAPSHOT], VERSION, "finetuning", "huggingface")
def sinhala_voice(context: dg.AssetExecutionContext, pipeline: Pipeline, config: VoiceConfig) -> Events:
    """One folder that speaks on its own and is ready for `hf upload`: the fine-tuned weights, the vocab,
    the vocoder, a reference clip, the lexicon and a model card. Give `output` in the launchpad for a copy."""
    store = pipeline.store
    settings = pipeline.settings
    model = choose_model(store, settings, config.name, config.update)
    paths = {key: absolute(getattr(config, key), store.root) for key in ("ref_audio", "vocoder")}
    voice = choose_voice(store, settings, model, config.model_copy(update=paths), settings.read_lexicon())
    steps = steps_for(store, model.checkpoint.sha256)
    recipe = {
        "steps": steps,
        "weights": model.checkpoint.sha256,
        "training": asdict(training_of(voice)),
        "reference": [store.digest(voice.clip), voice.text],
        "vocoder": [store.digest(file) for file in voice.vocoder.files] if config.vocoder else None,
        "lexicon": sha256(voice.lexicon.as_text().encode()).hexdigest(),
    }
    made_from = {FINETUNED: store.find(FINETUNED, model.name), SNAPSHOT: model.snapshot}
    inputs = {asset: build.identity for asset, build in made_from.items() if build}
    build, reused = pipeline.build(
        lambda: BuildPlan(VOICE, VERSION, recipe, inputs),
        lambda folder: write_voice(folder, voice, steps, _model_card),
    )
    pipeline.result(f"The voice is {model.about}, and its reference is {voice.about_reference}")
    if steps < DEFAULT_STEPS:
        pipeline.result(f"It speaks in {steps} steps, which its evaluation found as clear as {DEFAULT_STEPS}")
    if config.output and not _export(pipeline, build, Path(absolute(config.output, store.root))):
        paths["output"] = ""
    described = _describe(pipeline, build, voice) | _commands(store, build, config.model_copy(update=paths))
    yield materialization(build, reused, described)


def voice_commands(folder: str) -> tuple[str, str]:
    """Returns the commands that speak with an exported voice, and that serve it."""
    voice = f"--voice {shlex.quote(folder)}"
    return f"sinhala-assets speak {voice} --text 'ආයුබෝවන්' --output out.wav", f"sinhala-assets serve {voice}"


def _commands(store: Store, build: Build, config: VoiceConfig) -> Metadata:
    """Each gives this very voice again, whichever checkpoint is the best by then."""
    if output := absolute(config.output, store.root):
        speak, serve = voice_commands(output)
        return {"export folder": Path(output), "speak": speak, "next": serve}
    training = build.manifest(VoiceManifest).training
    chosen = {"name": training.name, "update": training.update, "speaker": training.reference_speaker}
    chosen |= config.model_dump(include={"ref_audio", "ref_text", "vocoder"})
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in chosen.items() if value]
    return {
        "export folder": "none: give `output` in the launchpad, or run the next command",
        "speak": store.command("speak", *flags, *TRIAL_FLAGS),
        "next": store.command("export", *flags, "--output", "voice"),
    }


def _describe(run: Run, build: Build, voice: ChosenVoice) -> Metadata:
    manifest = build.manifest(VoiceManifest)
    metadata: Metadata = {"stand-in": run.result(STAND_IN_NOTICE)} if manifest.stand_in else {}
    sizes = ((name, (build.folder / name).stat().st_size) for name in build.state.files)
    return metadata | {
        "try it": link(run, "try", build=build.key),
        "fine-tune": manifest.training.name,
        "update": manifest.training.update,
        "sampling steps": manifest.steps,
        "speakers": first_few([*manifest.training.speakers], 20),
        "reference speaker": manifest.training.reference_speaker or "a clip of your own",
        "folder": build.folder,
        "model card": build.folder / CARD,
        "reference clip": voice.clip,
        "reference text": voice.text,
        "files": table(("file", "bytes"), sizes),
        "licence": manifest.licence,
    }


def _model_card(manifest: VoiceManifest, vocoder: VocoderSize) -> str:
    repository = re.match(r"(?:hf://)?([\w.-]+/[\w.-]+)", manifest.source, re.ASCII)
    base_model = repository[1] if repository and not manifest.stand_in else None
    values = {"voice": manifest, "training": manifest.training, "vocoder": vocoder, "base_model": base_model}
    return render("card.md", notice=STAND_IN_NOTICE, **values)
