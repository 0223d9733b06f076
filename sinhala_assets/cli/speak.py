"""`speak`."""

import sys
from argparse import Namespace
from pathlib import Path

from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.cli.text import lines_of, name_of
from sinhala_assets.corpus.audio import write_wav
from sinhala_assets.demo import prepare_demo_audio
from sinhala_assets.errors import UserError
from sinhala_assets.f5 import choice, voice_folder
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.voice import Voice, as_reference_text
from sinhala_assets.files import log, refuse_overwrite
from sinhala_assets.settings import load_settings
from sinhala_assets.store.folder import Store
from sinhala_assets.text.lexicon import Lexicon, read_lexicon

_MOST_CHARACTERS = 5_000_000


def speak(arguments: Namespace) -> int:
    output = Path(arguments.output or "")
    text = _read(arguments.text_file) if arguments.text is None else arguments.text
    voice, inputs, about = _exported(arguments) if arguments.voice else _from_data_folder(arguments)
    if arguments.show:
        for part in voice.parts(text, speed=arguments.speed, as_written=arguments.as_written):
            sys.stdout.buffer.write(f"{part}\n".encode())
        return 0
    inputs += [Path(file) for file in (arguments.text_file, arguments.ref_audio, arguments.lexicon) if file]
    texts = (arguments.each_line and _by_line(text, output)) or {output: text}
    options = {name: getattr(arguments, name) for name in ("speed", "cfg", "steps", "seed", "as_written")}
    # All are prepared before any is spoken, so that a fault in the last costs nothing.
    streams = {path: voice.stream(said, **options) for path, said in texts.items()}
    for path in streams:
        refuse_overwrite(path, inputs)
        # Recordings are often numbered in the same way.
        if arguments.each_line and path.exists():
            raise UserError(path, "is there already", "Set `output` to a new folder")
        if path.suffix.lower() not in (".wav", ""):
            log.warning("%s will be a WAV file, whatever its name.", path)
    seconds = 0.0
    for number, (path, stream) in enumerate(streams.items(), 1):
        seconds += write_wav(path, stream)
        if arguments.each_line:
            log.info("Wrote %s, %d of %d", path, number, len(streams))
    count = f"{len(streams)} files, " if arguments.each_line else ""
    print(f"Wrote {output}: {count}{seconds:.1f} s from {about}")
    return 0


def _read(file: str) -> str:
    lines, size = [], 0
    for _, line in lines_of(file):
        lines.append(line.rstrip("\r\n"))
        if (size := size + len(line)) > _MOST_CHARACTERS:
            raise UserError(
                name_of(file), f"is over the limit of {_MOST_CHARACTERS:,} characters", "Divide it"
            )
    if not any(c.isalnum() for line in lines for c in line):
        raise UserError(name_of(file), "has no words", "Give a file of Sinhala text")
    return "\n".join(lines)


def _by_line(text: str, folder: Path) -> dict[Path, str]:
    lines = text.split("\n")
    width = max(4, len(str(len(lines))))
    return {
        folder / f"{n:0{width}}.wav": line for n, line in enumerate(lines, 1) if any(map(str.isalnum, line))
    }


def _exported(arguments: Namespace) -> tuple[Voice, list[Path], str]:
    """The voice, the files that it reads, and what to say of it."""
    folder = Path(arguments.voice)
    voice = Voice.load(
        folder, lexicon=arguments.lexicon, ref_audio=arguments.ref_audio, ref_text=arguments.ref_text or ""
    )
    return voice, voice_folder.files_of(folder), f"the voice in {folder.absolute()}"


def _from_data_folder(arguments: Namespace) -> tuple[Voice, list[Path], str]:
    store = Store(data_dir_of(arguments))
    settings = load_settings(store.root, {"name": arguments.name} if arguments.name else {})
    name = None
    if arguments.model != "converted":
        name = arguments.name or choice.default_name(store, settings.name)
    if name or arguments.model == "finetuned" or arguments.update is not None:
        model = choice.finetuned_model(store, name or settings.name, arguments.update)
    else:
        model = choice.converted_model(store)
    log.info("Speaking with %s", model.about)
    saved = "" if arguments.lexicon == "" else settings.lexicon
    settings.require_paths(["lexicon"] if saved else [])
    lexicons = [Path(file) for file in (saved, arguments.lexicon) if file]
    lexicon = Lexicon(dict(pair for file in lexicons for pair in read_lexicon(file).readings.items()))
    if arguments.ref_audio:
        clip, said = Path(arguments.ref_audio), as_reference_text(arguments.ref_text, lexicon)
    elif store.is_demo and not model.dataset:
        clip, said = next(iter(prepare_demo_audio(store.root).items()))
    else:
        clip, said = model.reference(store)
        log.info("The reference is %s", clip)
    vocoder = model.vocoder(store, arguments.vocoder)
    about = [f"{model.about}, {model.save.path}"]
    if model.origin.stand_in:
        about.append(NOTICE)
    if not model.name:
        about.append("This model has not been fine-tuned: it has never heard Sinhala.")
    inputs = [clip, *lexicons, *vocoder.files, model.save.path]
    return Voice(model.folder, model.save.path, vocoder, clip, said, lexicon), inputs, "\n".join(about)
