"""Opens the voice that `speak` and `serve` use when no --voice is given."""

from argparse import Namespace

from sinhala_assets.cli.data_folder import given_options, open_store
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.names import CHECKPOINT, FINETUNED, READY_VOICE, STAND_IN_NOTICE
from sinhala_assets.options import Hardware, VoiceChoice
from sinhala_assets.settings import load_settings
from sinhala_assets.speech.kokoro.synthesizer import KokoroSynthesizer
from sinhala_assets.speech.voice import Voice
from sinhala_assets.store import Store
from sinhala_assets.text.lexicon import Lexicon


def default_voice(arguments: Namespace, hardware: Hardware) -> Voice:
    """Opens the data folder's fine-tune, else its converted model, else the ready voice."""
    store = open_store(arguments)
    choice = VoiceChoice(**given_options(arguments, VoiceChoice))
    # An empty --lexicon leaves out the saved one too.
    saved = Lexicon({}) if arguments.lexicon == "" else load_settings(store.root).read_lexicon()
    lexicon = saved.overlaid(arguments.lexicon)
    if voice := _own_voice(store, getattr(arguments, "model", None), choice, lexicon, hardware):
        return voice
    for option in ("ref_audio", "vocoder"):
        if getattr(choice, option):
            raise KokoroSynthesizer.refusal(option)
    log.info("There is no voice of your own in %s, so the ready voice speaks", store.root)
    return Voice.ready(READY_VOICE, choice.speaker, lexicon, hardware)


def _own_voice(
    store: Store, kind: str | None, choice: VoiceChoice, lexicon: Lexicon, hardware: Hardware
) -> Voice | None:
    is_converted = CHECKPOINT in store.publication().builds
    is_asked_for = kind or choice.name or choice.update is not None
    if not (is_converted or is_asked_for or store.folder(FINETUNED, "").exists()):
        return None
    # These are slow to import, and the light install cannot.
    from sinhala_assets.demo.inputs import prepare_demo_audio
    from sinhala_assets.export.choice import choose_voice
    from sinhala_assets.train.models import default_name, find_converted, find_finetuned

    settings = load_settings(store.root, {"name": choice.name} if choice.name else {})
    name = None if kind == "converted" else choice.name or default_name(store, settings.name)
    if name or (is_asked_for and kind != "converted"):
        model = find_finetuned(store, name or settings.name, choice.update)
    elif is_converted or is_asked_for:
        model = find_converted(store)
    else:
        return None
    log.info("Speaking with %s", model.about)
    if not (choice.ref_audio or choice.speaker or model.clips):
        if not store.is_demo:
            remedy = f"Give `ref_audio` and `ref_text`, or for the ready voice --voice {READY_VOICE}"
            raise UserError(model.folder, "has no dataset to take a reference clip from", remedy)
        clip, choice.ref_text = next(iter(prepare_demo_audio(store.root).items()))
        choice.ref_audio = str(clip)
    chosen = choose_voice(store, settings, model, choice, lexicon)
    log.info("The reference is %s", chosen.about_reference)
    voice = chosen.load(hardware)
    notes = [f"T{model.about[1:]}, {model.checkpoint.path}"]
    if model.origin.stand_in:
        notes.append(STAND_IN_NOTICE)
    if not model.name:
        notes.append("This model has not been fine-tuned: it has never heard Sinhala.")
    voice.about = "\n".join(notes)
    return voice
