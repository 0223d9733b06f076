"""Writes a chosen voice as a folder that speaks on its own."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from sinhala_assets import files
from sinhala_assets.audio.io import write_wav
from sinhala_assets.convert.conversion import LICENCE_NOTE
from sinhala_assets.errors import CircumstanceError, UserError, first_few
from sinhala_assets.export.choice import ChosenVoice
from sinhala_assets.files import sha256_file
from sinhala_assets.model.vocoder import VocoderSize
from sinhala_assets.names import ARCHITECTURE, VOCAB_FILE, WEIGHTS
from sinhala_assets.records import MANIFEST, find_record
from sinhala_assets.speech.f5.folder import CARD, CLIP, CLIP_TEXT, LEXICON, VOCODER, Training, VoiceManifest
from sinhala_assets.speech.f5.reference import read_reference
from sinhala_assets.store import Build, Store
from sinhala_assets.train.finetune import Finetune
from sinhala_assets.train.models import distinct, heard_speakers

_EXPORTS = "voices/exports.json"


def training_of(voice: ChosenVoice) -> Training:
    """Describes how a voice was trained, for its manifest and its card."""
    model = voice.model
    clips = distinct(model.clips)
    losses = Finetune(model.folder).losses()
    update = model.checkpoint.update
    return Training(
        name=model.name or "",
        update=update,
        first_loss=losses.get(0),
        loss=losses.get(update),
        clips=len(clips) or None,
        hours=sum(clip.duration for clip in clips) / 3600 or None,
        parent=model.origin.parent,
        speakers=heard_speakers(model.clips),
        reference_speaker=voice.speaker,
        data_is_assumed=model.origin.data_is_assumed,
    )


def write_voice(
    folder: Path, voice: ChosenVoice, steps: int, card: Callable[[VoiceManifest, VocoderSize], str]
) -> VoiceManifest:
    """Writes every file of a voice folder. `card` gives the text of its model card."""
    model = voice.model
    origin = model.origin
    write_wav(folder / CLIP, [read_reference(voice.clip, voice.text).samples])
    hashes = {name: files.copy(model.folder / name, folder / name) for name in (VOCAB_FILE, ARCHITECTURE)}
    hashes |= {
        WEIGHTS: files.copy(model.checkpoint.path, folder / WEIGHTS),
        VOCODER: voice.vocoder.write(folder / VOCODER),
        CLIP: files.sha256_file(folder / CLIP),
        CLIP_TEXT: files.write_text(folder / CLIP_TEXT, voice.text + "\n"),
        LEXICON: files.write_text(folder / LEXICON, voice.lexicon.as_text()),
    }
    # A path would tell of the user's machine.
    source = "local weights" if os.path.isabs(origin.source) else origin.source
    manifest = VoiceManifest(
        main=WEIGHTS,
        files=hashes,
        source=source,
        revision=origin.revision,
        stand_in=origin.stand_in,
        source_sha256=model.snapshot.sha256 if model.snapshot else None,
        licence=LICENCE_NOTE,
        training=training_of(voice),
        steps=steps,
    )
    hashes[CARD] = files.write_text(folder / CARD, card(manifest, voice.vocoder.size))
    return manifest


def refuse_unless_free(output: Path, ours: dict[str, str]) -> None:
    """Raises an error if an export would replace a file that the user made or edited."""
    if output.exists() and not output.is_dir():
        raise UserError(output, "is a file", "Give a new folder as `output`")
    earlier = find_record(output / MANIFEST, VoiceManifest)
    known = earlier.files | {MANIFEST: sha256_file(output / MANIFEST)} if earlier else {}

    def is_in_the_way(path: Path) -> bool:
        if path.name not in ours:
            return earlier is None
        return not path.is_file() or sha256_file(path) not in (ours[path.name], known.get(path.name))

    in_the_way = [path.name for path in sorted(output.glob("[!.]*")) if is_in_the_way(path)]
    if in_the_way:
        cause = f"has files that no export wrote, or that were edited: {first_few(in_the_way)}"
        raise UserError(output, cause, "Move them away, or give a new folder as `output`")


def copy_out(build: Build, output: Path) -> None:
    """Copies a voice out of the data folder. No file is replaced until all are written."""
    refuse_unless_free(output, build.state.files)
    partial = output / ".export.partial"
    try:
        for name, sha256 in build.state.files.items():
            if files.copy(build.folder / name, partial / name) != sha256:
                cause = "changed while it was being copied"
                raise CircumstanceError(build.folder / name, cause, "Export again")
        for name in build.state.files:
            (partial / name).replace(output / name)
        files.sync(output)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def list_exports(store: Store) -> list[Path]:
    """Lists the exported voice folders that still exist, the latest first."""
    folders = map(Path, find_record(store.state / _EXPORTS, list[str]) or [])
    return [folder for folder in folders if (folder / MANIFEST).is_file()]


def remember_export(store: Store, folder: Path) -> None:
    """Adds a folder to `list_exports`."""
    files.write_json(store.state / _EXPORTS, [*dict.fromkeys(map(str, [folder, *list_exports(store)]))])
