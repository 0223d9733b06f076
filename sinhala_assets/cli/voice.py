"""`speak`."""

from argparse import Namespace
from pathlib import Path

from sinhala_assets.cli.place import command_here, data_dir_of
from sinhala_assets.errors import UserError, some
from sinhala_assets.f5 import speak as synthesis
from sinhala_assets.f5.audio import SAMPLE_RATE, write_wav
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.files import refuse_overwrite
from sinhala_assets.pipeline.demo import prepare_demo_audio
from sinhala_assets.pipeline.step import CHECKPOINT, SNAPSHOT
from sinhala_assets.settings import load_settings
from sinhala_assets.store import FINETUNE_RECORD, Build, Store, read_versioned
from sinhala_assets.weights.formats import open_weights


def _model(arguments: Namespace, store: Store) -> tuple[Build, str]:
    """The model to speak with, and the key of the snapshot that it came from."""
    folder = (
        store.finetunes / load_settings(store.root, {"name": arguments.name} if arguments.name else {}).name
    )
    if arguments.model == "finetuned" or (arguments.model is None and (arguments.name or Build(folder))):
        if not (model := Build(folder)):
            raise UserError(
                folder, "holds no finished fine-tune", f"Run `{command_here(arguments, 'finetune')}`"
            )
        return model, read_versioned(folder / FINETUNE_RECORD).get("builds", {}).get(SNAPSHOT, "none")
    if not (converted := store.published(CHECKPOINT)):
        raise UserError(store.current, "holds no checkpoint yet", f"Run `{command_here(arguments, 'run')}`")
    return converted, converted.manifest.get("inputs", {}).get(SNAPSHOT, "none")


def speak(arguments: Namespace) -> int:
    store, output = Store(data_dir_of(arguments)), Path(arguments.output)
    model, snapshot_key = _model(arguments, store)
    if altered := model.altered():
        raise UserError(model.folder, f"{some(altered)} changed after it was written", "Build it again")
    snapshot = store.build(SNAPSHOT, snapshot_key)
    if not (arguments.vocoder or snapshot):
        raise UserError(
            snapshot.folder, "is gone, and the vocoder with it", "Give --vocoder IndicF5's weights"
        )
    if arguments.ref_audio:
        clip, clip_text = Path(arguments.ref_audio), arguments.ref_text
    else:
        clip, clip_text = next(iter(prepare_demo_audio(store.root).items()))
    vocoder = open_weights(arguments.vocoder or snapshot.path)
    refuse_overwrite(output, [clip, *vocoder.files, model.path])
    wave = synthesis.speak(
        model.folder, vocoder, arguments.text, clip, clip_text, arguments.steps, arguments.seed
    )
    write_wav(output, wave)
    print(f"Wrote {output}: {len(wave) / SAMPLE_RATE:.1f} s from {model.path}")
    if model.manifest["stand_in"]:
        print(NOTICE)
    elif model.manifest["asset"] == CHECKPOINT:
        print("This model has not been fine-tuned: it has never heard Sinhala.")
    return 0
