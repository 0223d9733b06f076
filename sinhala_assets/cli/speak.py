"""`speak`: turns text into speech, in a file or on standard output."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sinhala_assets.audio.encode import FORMATS, encode, format_of, write_audio
from sinhala_assets.audio.io import AUDIO_SUFFIXES
from sinhala_assets.cli.normalize import lines_of, name_of
from sinhala_assets.cli.voices import default_voice
from sinhala_assets.errors import UserError
from sinhala_assets.files import (
    is_own_output,
    log,
    refuse_overwrite,
    remember_output,
    require_writable,
    write_text,
)
from sinhala_assets.options import Hardware
from sinhala_assets.speech.timings import SUFFIXES, Timing, write_timings
from sinhala_assets.speech.voice import SpokenSentence, Voice
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.verbalize import name_if_alone
from sinhala_assets.weights.source import Floats

_MOST_CHARACTERS = 5_000_000


def main(arguments: Namespace) -> int:
    """Speaks the text, or with --show prints what would be said."""
    if arguments.timings and Path(arguments.timings).suffix.lower() not in SUFFIXES:
        raise UserError(arguments.timings, "names no format of timings", f"End it in {', '.join(SUFFIXES)}")
    if arguments.output == "-" and not arguments.show and sys.stdout.isatty():
        raise UserError("standard output", "is a terminal", "Pipe it to a player, or name a file as --output")
    text = _read(arguments.text_file) if arguments.text is None else arguments.text
    voice = _open_voice(arguments)
    if arguments.guesses:
        path = Path(arguments.guesses)
        guesses = voice.guesses(text)
        refuse_overwrite(path, _inputs(voice, arguments) if path.exists() else [], arguments.force)
        write_text(path, Lexicon(guesses).as_text())
        done = f"Wrote {len(guesses)} guessed readings to {path}"
        log.info("%s. Correct them, and give it as --lexicon.", done)
    if arguments.show:
        _show(voice, text, arguments)
        return 0
    speak = _each_line if arguments.each_line else _whole
    said = speak(voice, text, arguments)
    print(f"Wrote {said}. {voice.about}", file=sys.stderr if arguments.output == "-" else sys.stdout)
    return 0


def _options(arguments: Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("speed", "seed", "steps", "cfg", "as_written")}
    # Someone is listening at the other end of a pipe.
    return options | {"quick_start": arguments.output == "-"}


def _inputs(voice: Voice, arguments: Namespace) -> list[Path]:
    given = [Path(arguments.text_file)] if arguments.text_file else []
    return [*voice.synthesizer.files(), *voice.lexicon.files, *given]


def _whole(voice: Voice, text: str, arguments: Namespace) -> str:
    """Returns what it wrote."""
    output = Path(arguments.output)
    timings: list[Timing] = []
    files = [Path(name) for name in (arguments.output, arguments.timings) if name not in (None, "-")]
    if len({path.resolve() for path in files}) < len(files):
        raise UserError(output, "is named for both the speech and the timings", "Choose another --output")
    audio_format = _format_for(output, arguments.format)
    if arguments.timings:
        sentences = voice.sentences(text, **_options(arguments))
        pieces = _noting_times(sentences, timings)
    else:
        pieces = voice.stream(text, **_options(arguments))
    for path in files:
        refuse_overwrite(path, _inputs(voice, arguments), arguments.force or is_own_output(path))
        require_writable(path)
    if arguments.output == "-":
        _write_ahead(encode(pieces, audio_format))
        said = "standard output"
    else:
        said = f"{output}: {write_audio(output, pieces, audio_format):.1f} s"
    if arguments.timings:
        write_timings(Path(arguments.timings), timings)
    for path in files:
        remember_output(path)
    return said


def _write_ahead(chunks: Iterable[bytes]) -> None:
    """A player takes its time over one part, so the next is spoken meanwhile."""

    def write(chunk: bytes) -> None:
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()

    writer = ThreadPoolExecutor(1)
    written = writer.submit(write, b"")
    for chunk in chunks:
        written.result()
        written = writer.submit(write, chunk)
    written.result()


def _format_for(output: Path, given: str | None) -> str:
    named = format_of(output)
    if given and named and named != given:
        raise UserError(output, f"names {named}, and --format is {given}", "Leave out --format")
    if output.suffix.lower() in AUDIO_SUFFIXES and not (given or named):
        remedy = f"End it in {', '.join(f'.{name}' for name in FORMATS)}"
        raise UserError(output, "names a format that cannot be written", remedy)
    return given or named or "wav"


def _noting_times(sentences: Iterable[SpokenSentence], timings: list[Timing]) -> Iterator[Floats]:
    for sentence in sentences:
        timings.append(Timing(sentence.text, sentence.start, sentence.end))
        yield sentence.samples


def _each_line(voice: Voice, text: str, arguments: Namespace) -> str:
    """Returns what it wrote."""
    output = Path(arguments.output)
    name = arguments.format or "wav"
    seconds = 0.0
    texts = _by_line(text, output, name) or {output: text}
    # All are prepared before any is spoken, so that a fault in the last costs nothing.
    options = _options(arguments)
    streams = {}
    for path, said in texts.items():
        try:
            streams[path] = voice.stream(said, **options)
        except UserError as error:
            is_a_line = error.subject == "the text" and path != output
            subject = f"line {int(path.stem)} of the text" if is_a_line else error.subject
            raise UserError(subject, error.cause, error.remedy) from None
    inputs = _inputs(voice, arguments)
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
    for part in voice.parts(text, **_options(arguments)):
        sys.stdout.buffer.write(f"{marked.apply(part)}\n".encode())


def _read(file: str) -> str:
    lines = []
    size = 0
    for _, line in lines_of(file):
        lines.append(line.rstrip("\r\n"))
        size += len(line)
        if size > _MOST_CHARACTERS:
            cause = f"is over the limit of {_MOST_CHARACTERS:,} characters"
            raise UserError(name_of(file), cause, "Divide it")
    if not (any(c.isalnum() for line in lines for c in line) or name_if_alone("".join(lines))):
        raise UserError(name_of(file), "has no words", "Give a file of Sinhala text")
    return "\n".join(lines)


def _by_line(text: str, folder: Path, suffix: str) -> dict[Path, str]:
    lines = text.split("\n")
    width = max(4, len(str(len(lines))))
    worded = {n: line for n, line in enumerate(lines, 1) if any(map(str.isalnum, line))}
    return {folder / f"{n:0{width}}.{suffix}": line for n, line in worded.items()}


def _open_voice(arguments: Namespace) -> Voice:
    hardware = Hardware(arguments.device, arguments.precision, arguments.threads)
    if not arguments.voice:
        return default_voice(arguments, hardware)
    names = ("speaker", "lexicon", "ref_audio", "ref_text")
    given: dict[str, Any] = {key: getattr(arguments, key) or "" for key in names}
    return Voice.load(arguments.voice, **given, **vars(hardware))
