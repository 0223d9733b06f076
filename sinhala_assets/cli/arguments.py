"""The commands and their flags."""

import re
from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from sinhala_assets.names import API_KEY_VARIABLE, FLAVOURS, ORDERS

_METAVARS = {int: "N", float: "X"}
_A_VOICE = "a folder or hf://OWNER/REPO[@REVISION], of an exported voice or of the ready voice"
_NO_VOICE = "Without --voice, the data folder's model speaks, or the ready voice if it has none."


def _options(
    parser: ArgumentParser, fields: dict[str, Any], names: Iterable[str], defaults: bool = False
) -> None:
    """Adds a flag for each named field of a pydantic model. Without `defaults`, one not given is None."""
    for name in names:
        field = fields[name]
        kind = int if field.annotation == int | None else field.annotation
        options: dict[str, Any] = {"help": field.description, "default": field.default if defaults else None}
        if field.default and kind is not bool:
            options["help"] += f" Default: {field.default}."
        if kind is bool:
            options["action"] = BooleanOptionalAction
        elif get_origin(kind) is list or name == "audio":
            options |= {"action": "extend", "nargs": "+", "type": int if kind == list[int] else str}
        elif get_origin(kind) is Literal:
            options["choices"] = get_args(kind)
        else:
            options |= {"type": kind, "metavar": _METAVARS.get(kind)}
        parser.add_argument(f"--{name.replace('_', '-')}", **options)


def _settings(parser: ArgumentParser, *names: str, defaults: bool = False) -> None:
    # Imported here, since `check` takes less time than pydantic's import.
    from sinhala_assets.settings import Settings

    _options(parser, Settings.model_fields, names, defaults)


def _json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def _force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an output that it did not write")


def _data_folder(parser: ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="use a generated stand-in, in DIR/demo")
    parser.add_argument("--data-dir", metavar="DIR", help="the folder of builds and history (default ./data)")


def _run(parser: ArgumentParser) -> None:
    parser.epilog = "The flags of a run that passes are saved in DIR/settings.toml, for the UI too."
    _data_folder(parser)
    _settings(parser, "source", "revision", "base_vocab", "architecture", "vocab", "embedding")
    _settings(parser, "corpus", "layout", "text_column")
    _json(parser)


def _ui(parser: ArgumentParser) -> None:
    _data_folder(parser)
    parser.add_argument("--port", type=int, default=3000, metavar="N", help="of Dagster's UI (default 3000)")
    _settings(parser, "pages_port")


def _convert(parser: ArgumentParser) -> None:
    add = parser.add_argument
    default = "(default %(default)s)"
    add("--input", default="pretrained_models/model.safetensors", metavar="F", help=f"the weights {default}")
    output = "pretrained_models/indicf5_for_sinhala.pt"
    add("--output", default=output, metavar="F", help=f".pt or .safetensors {default}")
    add("--vocab", default="data/sinhala_vocab/vocab.txt", metavar="F", help=f"the new vocab {default}")
    add("--base-vocab", metavar="F", help="the input's own vocab (default: found beside it)")
    _settings(parser, "embedding", "architecture", "seed", defaults=True)
    _force(parser)


def _vocab(parser: ArgumentParser) -> None:
    parser.add_argument("corpus", nargs="*", metavar="CORPUS", help="transcript files or folders")
    parser.add_argument("--output", required=True, metavar="F", help="the vocab.txt to write")
    parser.add_argument("--base-vocab", metavar="F", help="the vocab to extend (default: the compact one)")
    _settings(parser, "layout", "text_column", defaults=True)
    _json(parser)
    _force(parser)


def _normalize(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    parser.add_argument("--spoken", action="store_true", help="also write numbers and acronyms as words")
    parser.add_argument("--phonemes", action="store_true", help="write the spoken text as phonemes")
    parser.add_argument("--lexicon", metavar="F", help="words and their readings; implies --spoken")


def _check(parser: ArgumentParser) -> None:
    parser.epilog = "Equal layouts do not prove that the encodings agree; --encoding and --source test that."
    parser.add_argument("converted", metavar="CONVERTED")
    parser.add_argument("reference", metavar="REFERENCE", help="a file, or hf://OWNER/REPO[@REVISION]/FILE")
    parser.add_argument("--source", metavar="WEIGHTS", help="as --encoding, and decode against these")
    parser.add_argument("--encoding", action="store_true", help="also compare the tiles' flavour and order")
    parser.add_argument("--flavour", choices=FLAVOURS, help="the right flavour (default: the reference's)")
    parser.add_argument("--order", choices=ORDERS, help="the right order (default: the reference's)")
    _json(parser)


def _inspect(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="safetensors, q4nx, GGUF, .pt, or a folder of shards")
    _json(parser)


def _pack(parser: ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="PATH", help="any weight source")
    parser.add_argument("--output", required=True, metavar="F", help="the q4nx file to write")
    parser.add_argument("--flavour", choices=FLAVOURS, help="default q4_1, or q4_0 for a Q4_0 GGUF")
    parser.add_argument("--order", choices=ORDERS, default="bands", help="of the codes (default bands)")
    _force(parser)


def _audit(parser: ArgumentParser) -> None:
    _data_folder(parser)
    _settings(parser, "corpus", "audio", "layout", "text_column", "clip_column", "speaker_column", "speaker")
    _settings(parser, "clip_list", "lexicon", "listener", "trust_pairing")
    _json(parser)


def _finetune(parser: ArgumentParser) -> None:
    _audit(parser)
    parser.add_argument("--from", metavar="NAME", help="start from this fine-tune, with its vocab grown")
    _settings(parser, "name", "updates", "learning_rate", "batch_frames", "accumulate", "precision")
    _settings(parser, "checkpoint_activations", "adam_8bit", "save_every", "keep_saves", "backup")
    parser.add_argument("--time-limit", metavar="T", help="save and end before this time, such as 3h or 90m")


def _record(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--corpus", metavar="F", help="the sentences to read (default: model-written everyday ones)")
    add("--audio", default="wavs", metavar="DIR", help="the folder to record into (default wavs)")
    _settings(parser, "layout", "text_column", defaults=True)
    add("--lexicon", metavar="F", help="words and their readings")
    add("--port", type=int, default=3200, metavar="N", help="default 3200")


def _evaluate(parser: ArgumentParser) -> None:
    from sinhala_assets.options import EvaluationOptions

    _data_folder(parser)
    _options(parser, EvaluationOptions.model_fields, EvaluationOptions.model_fields)
    _json(parser)


def _voice_choice(parser: ArgumentParser) -> None:
    from sinhala_assets.options import VoiceChoice

    _data_folder(parser)
    _options(parser, VoiceChoice.model_fields, VoiceChoice.model_fields)
    _settings(parser, "lexicon")


def _export(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder, or an earlier export")
    _voice_choice(parser)
    _json(parser)


def _speak(parser: ArgumentParser) -> None:
    from sinhala_assets.audio.encode import FORMATS
    from sinhala_assets.options import DEFAULT_CFG

    parser.epilog = _NO_VOICE
    add = parser.add_argument
    text = parser.add_mutually_exclusive_group(required=True)
    text.add_argument("--text", help="what to say, in Sinhala")
    text.add_argument("--text-file", metavar="F", help="a file of text to say; - for standard input")
    add("--output", metavar="F", help="a file, whose suffix is its format, or -; a folder for --each-line")
    add("--format", choices=FORMATS, help="where no suffix names one (default wav)")
    add("--timings", metavar="F", help="write each sentence's text and times, as .srt, .vtt or .json")
    add("--each-line", action="store_true", help="write a file for each line, named by its number")
    add("--show", action="store_true", help="print what would be said, a part a line, and say nothing")
    add("--guesses", metavar="F", help="write the guessed readings of Latin words as a lexicon to correct")
    add("--as-written", action="store_true", help="leave numbers, acronyms and the lexicon's words alone")
    add("--voice", metavar="DIR", help=_A_VOICE)
    add("--model", choices=("converted", "finetuned"), help="default: the fine-tuned one if there is one")
    _voice_choice(parser)
    add("--speed", type=float, default=1.0, help="from 0.25 to 4 (default 1)")
    add("--cfg", type=float, help=f"an F5 voice's strength of guidance (default {DEFAULT_CFG})")
    add("--seed", type=int, default=0, help="of an F5 voice's noise (default 0)")
    _hardware(parser)
    _force(parser)


def _hardware(parser: ArgumentParser) -> None:
    from sinhala_assets.options import PRECISIONS

    add = parser.add_argument
    add("--steps", type=int, metavar="N", help="an F5 voice's sampling steps (default: its own)")
    add("--threads", type=int, default=0, metavar="N", help="of the CPU (default: one for each core)")
    add("--device", default="auto", metavar="D", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--precision", default="auto", choices=PRECISIONS, help="auto is the fastest that agrees with fp32")


def _serve(parser: ArgumentParser) -> None:
    key = f"With {API_KEY_VARIABLE} set, clients must send it. Only then may --host be beyond loopback."
    parser.epilog = f"{_NO_VOICE} {key}"
    add = parser.add_argument
    add("--voice", action="append", metavar="DIR", help=f"{_A_VOICE}; can be repeated")
    add("--speaker", help="the ready voice's default speaker, or without --voice a fine-tune's")
    add("--lexicon", metavar="F", help="words and their readings, laid over each voice's own")
    _data_folder(parser)
    add("--host", default="127.0.0.1", help="default 127.0.0.1")
    add("--allow-origin", action="append", metavar="URL", help="a site whose pages may call; can be repeated")
    add("--port", type=int, default=8000, metavar="N", help="default 8000")
    _hardware(parser)


def _cache(parser: ArgumentParser) -> None:
    parser.epilog = "It never touches the Hugging Face cache, your builds or your decisions."
    parser.add_argument("--clear", action="store_true", help="delete it all")
    _data_folder(parser)


def _stand_in(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--base-vocab", metavar="F", help="default: a generated one of 2,545 tokens")
    _settings(parser, "architecture", defaults=True)


# name: (its flags, what it does). jobs.py has those that run a job, and each other has its own module.
COMMANDS = {
    "run": (_run, "convert IndicF5 through Dagster, with every check"),
    "ui": (_ui, "serve the Dagster UI, its schedule and sensor, and the pages, on loopback"),
    "record": (_record, "record sentences in your browser, on loopback"),
    "audit": (_audit, "measure, hear and judge recordings; needs no IndicF5 and no token"),
    "dataset": (_audit, "audit, and prepare the kept clips in LJSpeech's layout; needs no IndicF5"),
    "finetune": (_finetune, "build a dataset and fine-tune the checkpoint"),
    "evaluate": (_evaluate, "measure fine-tunes on held-out sentences, with a page to listen"),
    "export": (_export, "write a fine-tune as one folder that speaks on its own"),
    "speak": (_speak, "turn Sinhala text into speech"),
    "serve": (_serve, "serve voices to apps, in OpenAI's speech protocol"),
    "convert": (_convert, "the conversion alone, without Dagster"),
    "vocab": (_vocab, "build a vocab from transcripts"),
    "normalize": (_normalize, "repair Sinhala text line by line"),
    "check": (_check, "compare the header and layout of a q4nx file with a reference"),
    "inspect": (_inspect, "list the tensors of any weight source"),
    "pack": (_pack, "write any weight source as q4nx"),
    "cache": (_cache, "show the size of what is kept only to save time, or clear it"),
    "stand-in": (_stand_in, "write random weights with IndicF5's layout, at full size"),
}


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from sinhala_assets.install import installed_version

        print(installed_version())
        parser.exit()


def parse(argv: list[str]) -> Namespace:
    """Reads the command line, and exits on wrong usage."""
    parser = ArgumentParser("sinhala-assets", description="Speaks Sinhala, and trains a voice of your own.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version, and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # Building every parser would take longer than `check` does.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        add_flags, about = COMMANDS[name]
        command = commands.add_parser(name, help=about, description=about)
        add_flags(command)
    arguments = parser.parse_args(argv)
    given = {key for key, value in vars(arguments).items() if value not in (None, False)}
    if "demo" in given and given & {"source", "revision", "base_vocab", "architecture"}:
        command.error("--demo always uses its own stand-in, so it takes no other source or architecture")
    if len(given & {"ref_audio", "ref_text"}) == 1:
        command.error("give both --ref-audio and --ref-text")
    if "voice" in given and given & {"model", "name", "update", "vocoder"}:
        command.error("--voice has its own model and vocoder, so it takes no flag that chooses one")
    if "update" in given and getattr(arguments, "model", None) == "converted":
        command.error("the converted model has no --update")
    if arguments.command == "speak":
        if not given & {"output", "show"}:
            command.error("give --output, or --show")
        if arguments.each_line and (arguments.timings or arguments.output == "-"):
            command.error("--each-line writes a folder, so it takes neither --timings nor --output -")
    if arguments.command in ("speak", "serve") and arguments.steps is not None and arguments.steps < 1:
        command.error("--steps must be at least 1")
    if arguments.command == "finetune" and arguments.updates is not None and arguments.updates < 1:
        command.error("--updates must be at least 1")
    if arguments.command in ("ui", "serve", "record") and not 0 < arguments.port < 65536:
        command.error("--port must be from 1 to 65535")
    return arguments


def with_flags(message: str, arguments: Namespace) -> str:
    """Replaces each setting that a message names in backticks with this command's flag for it."""

    def flag(found: re.Match[str]) -> str:
        is_flag = found[1] in vars(arguments) and (arguments.command, found[1]) != ("vocab", "corpus")
        return f"--{found[1].replace('_', '-')}" if is_flag else found[0]

    return re.sub(r"`(\w+)`", flag, message)
