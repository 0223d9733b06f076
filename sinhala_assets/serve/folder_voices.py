"""Offers a data folder's exported voices and checkpoints, and the ready voice, to the try page."""

import threading
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from sinhala_assets.evaluate.verdict import steps_for
from sinhala_assets.export.choice import choose_voice
from sinhala_assets.export.writing import list_exports
from sinhala_assets.files import stamp
from sinhala_assets.names import READY_VOICE, STAND_IN_NOTICE, VOICE
from sinhala_assets.options import Hardware, VoiceChoice
from sinhala_assets.records import MANIFEST, find_record
from sinhala_assets.serve.api import Offer
from sinhala_assets.settings import load_settings
from sinhala_assets.speech.f5.folder import VoiceManifest, files_of
from sinhala_assets.speech.kokoro.synthesizer import SPEAKERS, about_speaker
from sinhala_assets.speech.voice import Voice
from sinhala_assets.store import Store
from sinhala_assets.train.checkpoints import Checkpoint, name_of_checkpoint
from sinhala_assets.train.finetune import all_finetunes
from sinhala_assets.train.models import find_finetuned

# Two can be compared without loading them again. Each takes 1.4 GB.
_KEPT_LOADED = 2


class FolderVoices:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._loading = threading.Lock()
        self._cached = lru_cache(_KEPT_LOADED)(self._load)
        self._cached_ready = lru_cache(len(SPEAKERS))(self._load_ready)

    def offers(self) -> dict[str, Offer]:
        """Lists the voices as they are now, the newest first and the ready voice last."""
        dated = [*self._exported_offers(), *self._saved_offers()]
        offers = {name: offer for _, name, offer in sorted(dated, key=lambda found: -found[0])}
        for speaker in SPEAKERS:
            about = f"{about_speaker(speaker)} Its first use downloads 326 MB."
            offers[speaker] = Offer(about, partial(self._ready, speaker))
        return offers

    def name_of_build(self, key: str) -> str:
        """Names a voice's build in `offers`. One that was exported is offered as its folder."""
        builds = [build for build in self._store.builds(VOICE) if build.key == key]
        manifest = find_record(builds[0].folder / MANIFEST, VoiceManifest) if builds else None
        for folder in list_exports(self._store):
            if manifest and find_record(folder / MANIFEST, VoiceManifest) == manifest:
                return f"exported to {folder}"
        return f"{VOICE}, build {key[:8]}"

    def _exported_offers(self) -> Iterator[tuple[float, str, Offer]]:
        folders = {f"exported to {folder}": folder for folder in list_exports(self._store)}
        for build in self._store.builds(VOICE):
            if build.is_usable:
                folders.setdefault(self.name_of_build(build.key), build.folder)
        for name, folder in folders.items():
            if manifest := find_record(folder / MANIFEST, VoiceManifest):
                made = (folder / MANIFEST).stat().st_mtime
                yield made, name, Offer(manifest.about, partial(self._exported, folder))

    def _saved_offers(self) -> Iterator[tuple[float, str, Offer]]:
        """A fine-tune's checkpoints stay together, the best first."""
        for finetune in all_finetunes(self._store):
            losses = finetune.losses()
            record = finetune.record()
            checkpoints = [saved for saved in finetune.checkpoints() if record and saved.path.exists()]
            made = max((saved.path.stat().st_mtime for saved in checkpoints), default=0)
            for saved in checkpoints:
                loss = losses.get(saved.update)
                notes = [] if loss is None else [f"Its validation loss is {loss:.4f}."]
                notes += [STAND_IN_NOTICE] if record and record.stand_in else []
                offer = Offer(" ".join(notes), partial(self._saved, finetune.name, saved))
                yield made, name_of_checkpoint(finetune.name, saved.update), offer

    def _ready(self, speaker: str) -> Voice:
        lexicon = load_settings(self._store.root).lexicon
        return self._cached_ready(speaker, lexicon and repr(stamp(Path(lexicon))))

    def _load_ready(self, speaker: str, _version: str) -> Voice:
        return Voice.ready(READY_VOICE, speaker, load_settings(self._store.root).read_lexicon(), Hardware())

    def _exported(self, folder: Path) -> Voice:
        return self._get(folder, [*map(stamp, files_of(folder))])

    def _saved(self, name: str, checkpoint: Checkpoint) -> Voice:
        settings = load_settings(self._store.root)
        # These decide the words and the reference clip.
        inputs = [self._store.decisions, *map(Path, filter(None, (settings.lexicon, settings.clip_list)))]
        steps = steps_for(self._store, checkpoint.sha256)
        return self._get((name, checkpoint.update, steps), [checkpoint.sha256, inputs, *map(stamp, inputs)])

    def _get(self, source: Path | tuple[str, int, int], version: object) -> Voice:
        # Training fills the GPU's memory, and must not be the one to run out.
        is_training = any(finetune.is_training() for finetune in all_finetunes(self._store))
        with self._loading:
            return self._cached(source, "cpu" if is_training else "auto", repr(version))

    def _load(self, source: Path | tuple[str, int, int], device: str, _version: str) -> Voice:
        if isinstance(source, Path):
            return Voice.load(source, device=device)
        name, update, steps = source
        settings = load_settings(self._store.root)
        model = find_finetuned(self._store, name, update)
        chosen = choose_voice(self._store, settings, model, VoiceChoice(), settings.read_lexicon())
        return chosen.load(Hardware(device), steps)
