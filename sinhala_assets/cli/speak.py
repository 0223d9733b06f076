"""`speak`: turns text into a WAV file."""

import sys
from argparse import Namespace
from pathlib import Path

from sinhala_assets.audio import is_signed, write_wav
from sinhala_assets.cli.data_folder import given_options, open_store
from sinhala_assets.cli.normalize import lines_of, name_of
from sinhala_assets.demo.inputs import prepare_demo_audio
from sinhala_assets.errors import UserError
from sinhala_assets.files import log, refuse_overwrite, write_text
from sinhala_assets.names import STAND_IN_NOTICE
from sinhala_assets.options import Hardware, VoiceChoice
from sinhala_assets.settings import load_settings
from sinhala_assets.speech import voice_folder
from sinhala_assets.speech.choice import choose_voice
from sinhala_assets.speech.voice import Voice
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.train.models import default_name, find_converted, find_finetuned

_MOST_CHARACTERS = 5_000_000


def main(arguments: Namespace) -> int:
    output = Path(arguments.output or "")
    text = _read(arguments.text_file) if arguments.text is None else arguments.text
    voice, inputs, about = _exported(arguments) if arguments.voice else _from_data_folder(arguments)
    inputs += [Path(file) for file in (arguments.text_file, arguments.ref_audio, arguments.lexicon) if file]
    if arguments.guesses:
        refuse_overwrite(path := Path(arguments.guesses), inputs, arguments.force)
        write_text(path, Lexicon(guesses := voice.guesses(text)).as_text())
        log.info(
            "Wrote %d guessed readings to %s. Correct them, and give it as --lexicon.", len(guesses), path
        )
    if arguments.show:
        _show(voice, text, arguments)
        return 0
    texts = (arguments.each_line and _by_line(text, output)) or {output: text}
    options = {name: getattr(arguments, name) for name in ("speed", "cfg", "seed", "as_written")}
    options["steps"] = arguments.steps or voice.steps
    # All are prepared before any is spoken, so that a fault in the last costs nothing.
    streams = {path: voice.stream(said, **options) for path, said in texts.items()}
    for path in streams:
        # Recordings are often numbered as --each-line numbers its files, so it replaces none.
        refuse_overwrite(path, inputs, arguments.force or (not arguments.each_line and is_signed(path)))
        if path.suffix.lower() not in (".wav", ""):
            log.warning("%s will be a WAV file, whatever its name.", path)
    seconds = 0.0
    for number, (path, stream) in enumerate(streams.items(), 1):
        seconds += write_wav(path, stream, sign=True)
        if arguments.each_line:
            log.info("Wrote %s, %d of %d", path, number, len(streams))
    count = f"{len(streams)} files, " if arguments.each_line else ""
    print(f"Wrote {output}: {count}{seconds:.1f} s from {about}")
    return 0


def _show(voice: Voice, text: str, arguments: Namespace) -> None:
    """A terminal shows the guessed readings underlined. They are listed on standard error in any case."""
    guessed = voice.guesses(text).values() if sys.stdout.isatty() and not arguments.as_written else ()
    marked = Lexicon({said: f"\x1b[4m{said}\x1b[24m" for said in guessed if said})
    for part in voice.parts(text, speed=arguments.speed, as_written=arguments.as_written):
        sys.stdout.buffer.write(f"{marked.apply(part)}\n".encode())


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
        folder,
        lexicon=arguments.lexicon,
        ref_audio=arguments.ref_audio,
        ref_text=arguments.ref_text or "",
        device=arguments.device,
        precision=arguments.precision,
    )
    return voice, voice_folder.files_of(folder), f"the voice in {folder.absolute()}"


def _from_data_folder(arguments: Namespace) -> tuple[Voice, list[Path], str]:
    store = open_store(arguments)
    settings = load_settings(store.root, {"name": arguments.name} if arguments.name else {})
    name = arguments.name or (arguments.model != "converted" and default_name(store, settings.name))
    if arguments.model != "converted" and (name or arguments.model or arguments.update is not None):
        model = find_finetuned(store, name or settings.name, arguments.update)
    else:
        model = find_converted(store)
    log.info("Speaking with %s", model.about)
    readings = {} if arguments.lexicon == "" else settings.read_lexicon().readings
    readings |= read_lexicon(Path(arguments.lexicon)).readings if arguments.lexicon else {}
    choice = VoiceChoice(**given_options(arguments, VoiceChoice))
    if store.is_demo and not (choice.ref_audio or choice.speaker or model.clips):
        clip, choice.ref_text = next(iter(prepare_demo_audio(store.root).items()))
        choice.ref_audio = str(clip)
    voice = choose_voice(store, settings, model, choice, Lexicon(readings))
    log.info("The reference is %s", voice.about_reference)
    about = [f"{model.about}, {model.save.path}"]
    if model.origin.stand_in:
        about.append(STAND_IN_NOTICE)
    if not model.name:
        about.append("This model has not been fine-tuned: it has never heard Sinhala.")
    inputs = [voice.clip, Path(settings.lexicon), *voice.vocoder.files, model.save.path]
    return voice.load(Hardware(arguments.device, arguments.precision)), inputs, "\n".join(about)
