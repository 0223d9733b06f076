"""`speak`."""

from argparse import Namespace
from pathlib import Path

from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.demo import prepare_demo_audio
from sinhala_assets.errors import UserError
from sinhala_assets.f5 import speak as synthesis
from sinhala_assets.f5.audio import SAMPLE_RATE, write_wav
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.files import refuse_overwrite
from sinhala_assets.names import CHECKPOINT, FINETUNED, SNAPSHOT
from sinhala_assets.settings import load_settings
from sinhala_assets.store.build import STATE, Build
from sinhala_assets.store.folder import FINETUNE_START, Store
from sinhala_assets.store.records import ModelManifest, Pointer, find_record
from sinhala_assets.weights.formats import open_weights


def _model(arguments: Namespace, store: Store) -> tuple[Build, str | None]:
    """The model to speak with, and the key of the snapshot that it came from."""
    name = load_settings(store.root, {"name": arguments.name} if arguments.name else {}).name
    folder = store.folder(FINETUNED, name)
    finished = (folder / STATE).exists()
    if arguments.model == "finetuned" or (arguments.model is None and (arguments.name or finished)):
        if not finished:
            remedy = f"Run `{store.command('finetune', '--name', name)}`"
            raise UserError(folder, "holds no finished fine-tune", remedy)
        start = find_record(folder / FINETUNE_START, Pointer) or Pointer()
        return store.whole(store.open(FINETUNED, name)), start.builds.get(SNAPSHOT)
    if not (key := store.publication().builds.get(CHECKPOINT)):
        raise UserError(store.current, "holds no checkpoint yet", f"Run `{store.command('run')}`")
    converted = store.whole(store.open(CHECKPOINT, key))
    return converted, converted.plan.inputs[SNAPSHOT]


def speak(arguments: Namespace) -> int:
    store, output = Store(data_dir_of(arguments)), Path(arguments.output)
    model, snapshot_key = _model(arguments, store)
    snapshot = store.find(SNAPSHOT, snapshot_key)
    if not (vocoder_path := arguments.vocoder or (snapshot and snapshot.path)):
        cause = "its snapshot is gone or damaged, and the vocoder with it"
        raise UserError(model.folder, cause, "Give --vocoder IndicF5's weights")
    if arguments.ref_audio:
        clip, clip_text = Path(arguments.ref_audio), arguments.ref_text
    else:
        clip, clip_text = next(iter(prepare_demo_audio(store.root).items()))
    vocoder = open_weights(vocoder_path)
    refuse_overwrite(output, [clip, *vocoder.files, model.path])
    wave = synthesis.speak(
        model.folder, vocoder, arguments.text, clip, clip_text, arguments.steps, arguments.seed
    )
    write_wav(output, wave)
    print(f"Wrote {output}: {len(wave) / SAMPLE_RATE:.1f} s from {model.path}")
    if model.manifest(ModelManifest).stand_in:
        print(NOTICE)
    elif model.asset == CHECKPOINT:
        print("This model has not been fine-tuned: it has never heard Sinhala.")
    return 0
