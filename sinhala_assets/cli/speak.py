"""`speak`: turns text into speech, in a file or on standard output."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sinhala_assets.audio import AUDIO_SUFFIXES
from sinhala_assets.audio.encode import FORMATS, encode, format_of, write_audio
from sinhala_assets.cli.data_folder import given_options, open_store
from sinhala_assets.cli.normalize import lines_of, name_of
from sinhala_assets.demo.inputs import prepare_demo_audio
from sinhala_assets.errors import UserError
from sinhala_assets.files import is_own_output, log, refuse_overwrite, remember_output, write_text
from sinhala_assets.names import STAND_IN_NOTICE
from sinhala_assets.options import Hardware, VoiceChoice
from sinhala_assets.settings import load_settings
from sinhala_assets.speech import voice_folder
from sinhala_assets.speech.choice import choose_voice
from sinhala_assets.speech.timings import SUFFIXES, Timing, write_timings
from sinhala_assets.speech.voice import SpokenSentence, Voice
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.train.models import default_name, find_converted, find_finetuned
from sinhala_assets.weights.source import Floats

_MOST_CHARACTERS = 5_000_000


def main(arguments: Namespace) -> int:
    if arguments.timings and Path(arguments.timings).suffix.lower() not in SUFFIXES:
        raise UserError(arguments.timings, "names no format of timings", f"End it in {', '.join(SUFFIXES)}")
    if arguments.output == "-" and not arguments.show and sys.stdout.isatty():
        raise UserError("standard output", "is a terminal", "Pipe it to a player, or name a file as --output")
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
    options = {name: getattr(arguments, name) for name in ("speed", "cfg", "seed", "as_written")}
    options["steps"] = voice.steps if arguments.steps is None else arguments.steps
    speak = _each_line if arguments.each_line else _whole
    said = speak(voice, text, options, inputs, arguments)
    print(f"Wrote {said} from {about}", file=sys.stderr if arguments.output == "-" else sys.stdout)
    return 0


def _whole(voice: Voice, text: str, options: dict[str, Any], inputs: list[Path], arguments: Namespace) -> str:
    """Returns what it wrote."""
    output, timings = Path(arguments.output), list[Timing]()
    files = [Path(name) for name in (arguments.output, arguments.timings) if name not in (None, "-")]
    if len({path.resolve() for path in files}) < len(files):
        raise UserError(output, "is named for both the speech and the timings", "Choose another --output")
    for path in files:
        refuse_overwrite(path, inputs, arguments.force or is_own_output(path))
    pieces = (
        _noting_times(voice.sentences(text, **options), timings)
        if arguments.timings
        else voice.stream(text, **options)
    )
    if arguments.output == "-":
        for chunk in encode(pieces, arguments.format or "wav"):
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
        said = "standard output"
    else:
        said = f"{output}: {write_audio(output, pieces, _format_for(output, arguments.format)):.1f} s"
    if arguments.timings:
        write_timings(Path(arguments.timings), timings)
    for path in files:
        remember_output(path)
    return said


def _format_for(output: Path, given: str | None) -> str:
    if given and (named := format_of(output)) and named != given:
        raise UserError(output, f"names {named}, and --format is {given}", "Leave out --format")
    if output.suffix.lower() in AUDIO_SUFFIXES and not (given or format_of(output)):
        remedy = f"End it in {', '.join(f'.{name}' for name in FORMATS)}"
        raise UserError(output, "names a format that cannot be written", remedy)
    return given or format_of(output) or "wav"


def _noting_times(sentences: Iterable[SpokenSentence], timings: list[Timing]) -> Iterator[Floats]:
    for sentence in sentences:
        timings.append(Timing(sentence.text, sentence.start, sentence.end))
        yield sentence.samples


def _each_line(
    voice: Voice, text: str, options: dict[str, Any], inputs: list[Path], arguments: Namespace
) -> str:
    """Returns what it wrote."""
    output, name, seconds = Path(arguments.output), arguments.format or "wav", 0.0
    texts = _by_line(text, output, name) or {output: text}
    # All are prepared before any is spoken, so that a fault in the last costs nothing.
    streams = {path: voice.stream(said, **options) for path, said in texts.items()}
    for path in streams:
        # Recordings are often numbered as these files are, so it replaces none.
        refuse_overwrite(path, inputs, arguments.force)
    for number, (path, stream) in enumerate(streams.items(), 1):
        seconds += write_audio(path, stream, name)
        log.info("Wrote %s, %d of %d", path, number, len(streams))
    return f"{output}: {len(streams)} files, {seconds:.1f} s"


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


def _by_line(text: str, folder: Path, suffix: str) -> dict[Path, str]:
    lines = text.split("\n")
    width = max(4, len(str(len(lines))))
    return {
        folder / f"{n:0{width}}.{suffix}": line
        for n, line in enumerate(lines, 1)
        if any(map(str.isalnum, line))
    }


def _exported(arguments: Namespace) -> tuple[Voice, list[Path], str]:
    """The voice, the files that it reads, and what to say of it."""
    folder = voice_folder.locate(arguments.voice)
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
