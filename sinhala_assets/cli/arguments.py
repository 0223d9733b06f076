"""The commands and their flags."""

import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from sinhala_assets.names import LAYOUTS

_MODES = ("related", "sampled", "reset")
_FLAVOURS = ("q4_1", "q4_0")
_ORDERS = ("bands", "columns")
_ARCHITECTURE = "an f5-tts config name or a YAML file of that form (default F5TTS_Base)"
_COLUMN = "the transcripts' text column, by name or by number from 1 (default: detected)"
_LEXICON = "a file of words and their readings, one pair a line"


def _json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def _place(parser: ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="use a generated stand-in, in DIR/demo")
    parser.add_argument("--data-dir", metavar="DIR", help="the folder of builds and history (default ./data)")


def _corpus(parser: ArgumentParser) -> None:
    about = "transcript files or folders; '' for none"
    parser.add_argument("--corpus", action="extend", nargs="+", metavar="PATH", help=about)
    _reading(parser)


def _reading(parser: ArgumentParser) -> None:
    parser.add_argument("--layout", choices=LAYOUTS, metavar="L", help=f"one of {', '.join(LAYOUTS)}")
    parser.add_argument("--text-column", metavar="C", help=_COLUMN)


def _run(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Flags of a run that passes are saved in DIR/settings.toml, for the UI and the schedule too."
    )
    _place(parser)
    parser.add_argument("--source", metavar="REPO|PATH", help="the weights (default ai4bharat/IndicF5)")
    parser.add_argument("--revision", metavar="R", help="a Hub branch, tag or commit; '' for the newest")
    parser.add_argument(
        "--base-vocab", metavar="F", help="the weights' own vocab (default: found beside them)"
    )
    _corpus(parser)
    parser.add_argument("--vocab", metavar="F", help="your own vocab.txt, in place of a built one")
    parser.add_argument("--embedding", choices=_MODES, help="how new rows start (default related)")
    parser.add_argument("--architecture", metavar="A", help=_ARCHITECTURE)
    _json(parser)


def _ui(parser: ArgumentParser) -> None:
    _place(parser)
    parser.add_argument("--port", type=int, default=3000, metavar="N", help="default 3000")


def _convert(parser: ArgumentParser) -> None:
    add, default = parser.add_argument, "(default %(default)s)"
    add("--input", default="pretrained_models/model.safetensors", metavar="F", help=f"the weights {default}")
    add(
        "--output",
        default="pretrained_models/indicf5_for_sinhala.pt",
        metavar="F",
        help=f".pt or .safetensors {default}",
    )
    add("--vocab", default="data/sinhala_vocab/vocab.txt", metavar="F", help=f"the new vocab {default}")
    add("--base-vocab", metavar="F", help="the input's own vocab (default: found beside it)")
    add("--embedding", choices=_MODES, default="related", help=f"how new rows start {default}")
    add("--architecture", default="F5TTS_Base", metavar="A", help=_ARCHITECTURE)
    add("--seed", type=int, default=0, metavar="N", help=f"for drawn rows {default}")


def _vocab(parser: ArgumentParser) -> None:
    parser.add_argument("corpus", nargs="*", metavar="CORPUS", help="transcript files or folders")
    parser.add_argument("--output", required=True, metavar="F", help="the vocab.txt to write")
    parser.add_argument(
        "--base-vocab", metavar="F", help="the vocab to extend; without it, the compact vocab"
    )
    _reading(parser)
    _json(parser)


def _normalize(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    parser.add_argument("--spoken", action="store_true", help="also write numbers and acronyms as words")
    parser.add_argument("--lexicon", metavar="F", help=f"{_LEXICON}; implies --spoken")


def _check(parser: ArgumentParser) -> None:
    parser.epilog = (
        "A match of layouts does not prove that the encodings agree; --encoding and --source test that."
    )
    parser.add_argument("converted", metavar="CONVERTED")
    parser.add_argument("reference", metavar="REFERENCE", help="a file, or hf://OWNER/REPO[@REVISION]/FILE")
    parser.add_argument(
        "--source", metavar="WEIGHTS", help="as --encoding, and decode CONVERTED against these"
    )
    parser.add_argument("--encoding", action="store_true", help="also compare the tiles' flavour and order")
    parser.add_argument("--flavour", choices=_FLAVOURS, help="the right flavour (default: the reference's)")
    parser.add_argument("--order", choices=_ORDERS, help="the right order (default: the reference's)")
    _json(parser)


def _inspect(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="safetensors, q4nx, GGUF, .pt, or a folder of shards")
    _json(parser)


def _pack(parser: ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="PATH", help="any weight source")
    parser.add_argument("--output", required=True, metavar="F", help="the q4nx file to write")
    parser.add_argument("--flavour", choices=_FLAVOURS, help="default q4_1, or q4_0 for a Q4_0 GGUF")
    parser.add_argument("--order", choices=_ORDERS, default="bands", help="of the codes (default bands)")


def _audit(parser: ArgumentParser) -> None:
    _place(parser)
    _corpus(parser)
    add = parser.add_argument
    add("--audio", metavar="DIR", help="the folder of clips (default: where the transcripts are)")
    add("--speaker", action="append", metavar="S", help="use only this speaker; repeatable; '' for all")
    add("--clip-column", metavar="C", help="the column that names the clips (default: detected)")
    add("--speaker-column", metavar="C", help="the column that names the speakers (default: detected)")
    add("--clip-list", metavar="F", help="a file of lines such as 'keep ID' and 'exclude ID'")
    add("--lexicon", metavar="F", help=_LEXICON)
    add("--trust-pairing", action=BooleanOptionalAction, help="go on even if texts seem out of step")
    _json(parser)


def _finetune(parser: ArgumentParser) -> None:
    _audit(parser)
    add = parser.add_argument
    add("--updates", type=int, metavar="N", help="train until this update (default 5000)")
    add("--name", help="the fine-tune to start or resume (default 'default')")
    add("--from", metavar="NAME", help="start a new fine-tune from this one, with its vocab grown")
    add("--learning-rate", type=float, metavar="X", help="the peak rate (default 1e-5)")
    add("--batch-frames", type=int, metavar="N", help="mel frames in a batch on each GPU (default 3200)")
    add("--accumulate", type=int, metavar="N", help="batches in an update (default 0: aim at 19,200 frames)")
    add(
        "--precision",
        choices=("fp32", "bf16", "fp16"),
        help="default fp32; IndicF5 is reported to fail in bf16",
    )
    add("--checkpoint-activations", action=BooleanOptionalAction, help="less memory, more time")
    add("--adam-8bit", action=BooleanOptionalAction, help="2 GB less memory")
    add("--save-every", type=int, metavar="N", help="updates between saves (default 500)")


def _evaluate(parser: ArgumentParser) -> None:
    _place(parser)
    add = parser.add_argument
    add("--name", action="append", help="a fine-tune; repeatable (default: the last one trained)")
    add("--asr-model", metavar="M", help="a speech recogniser on the Hub or in a folder, for the error rate")
    add("--sentences", type=int, default=8, metavar="N", help="held-out sentences to speak (default 8)")
    add("--steps", type=int, default=32, metavar="N", help="sampling steps (default 32)")
    add("--vocoder", metavar="F", help="Vocos weights, if the snapshot carries none")
    _json(parser)


def _speaker(parser: ArgumentParser) -> None:
    _place(parser)
    add = parser.add_argument
    add("--name", help="the fine-tune (default: the last one trained)")
    add("--update", type=int, metavar="N", help="one of its saves (default: the best by validation loss)")
    add("--ref-audio", metavar="F", help="up to 15 s of the voice (default: a clip of its dataset)")
    add("--ref-text", metavar="TEXT", help="what that clip says")
    add("--lexicon", metavar="F", help=_LEXICON)
    add("--vocoder", metavar="F", help="Vocos weights, if the snapshot carries none")


def _export(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder, or an earlier export")
    _speaker(parser)
    _json(parser)


def _speak(parser: ArgumentParser) -> None:
    add, text = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    text.add_argument("--text", help="what to say, in Sinhala")
    text.add_argument("--text-file", metavar="F", help="a file of text to say; - for standard input")
    add("--output", metavar="F", help="the WAV file to write; with --each-line, a folder")
    add("--each-line", action="store_true", help="write a file for each line, named by its number")
    add("--show", action="store_true", help="print what would be said, a part a line, and say nothing")
    add("--as-written", action="store_true", help="leave numbers, acronyms and the lexicon's words alone")
    add("--voice", metavar="DIR", help="a folder that `export` wrote; no data folder is then needed")
    add("--model", choices=("converted", "finetuned"), help="default: the fine-tuned one if there is one")
    _speaker(parser)
    add("--speed", type=float, default=1.0, metavar="X", help="from 0.3 to 3 (default 1)")
    add("--cfg", type=float, default=2.0, metavar="X", help="the strength of guidance (default 2)")
    add("--steps", type=int, default=32, metavar="N", help="sampling steps (default 32)")
    add("--seed", type=int, default=0, metavar="N", help="default 0")


def _stand_in(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--base-vocab", metavar="F", help="default: a generated one of 2,545 tokens")
    parser.add_argument("--architecture", default="F5TTS_Base", metavar="A", help=_ARCHITECTURE)


# name: (its module in this package, its flags, what it does)
COMMANDS = {
    "run": ("jobs", _run, "convert IndicF5 through Dagster, with every check"),
    "ui": ("ui", _ui, "serve the Dagster UI, schedule and sensor on loopback"),
    "audit": ("audit", _audit, "measure and judge recordings; needs no weights and no token"),
    "finetune": ("jobs", _finetune, "build a dataset and fine-tune the checkpoint"),
    "evaluate": ("evaluate", _evaluate, "measure fine-tunes on held-out sentences, with a page to listen"),
    "export": ("export", _export, "write a fine-tune as one folder that speaks on its own"),
    "speak": ("speak", _speak, "turn Sinhala text into a WAV file"),
    "convert": ("model", _convert, "the conversion alone, without Dagster"),
    "vocab": ("text", _vocab, "build a vocab from transcripts"),
    "normalize": ("text", _normalize, "repair Sinhala text line by line"),
    "check": ("compare", _check, "compare the header and layout of a q4nx file with a reference"),
    "inspect": ("tensors", _inspect, "list the tensors of any weight source"),
    "pack": ("tensors", _pack, "write any weight source as q4nx"),
    "stand-in": ("model", _stand_in, "write random weights with IndicF5's layout, at full size"),
}


def parse(argv: list[str]) -> Namespace:
    parser = ArgumentParser("sinhala-assets", description="From IndicF5 to a checked Sinhala checkpoint.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # Building every parser would take longer than `check` does.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        _, add_flags, about = COMMANDS[name]
        add_flags(command := commands.add_parser(name, help=about, description=about))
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
        if arguments.steps < 1:
            command.error("--steps must be at least 1")
    if arguments.command == "finetune" and arguments.updates is not None and arguments.updates < 1:
        command.error("--updates must be at least 1")
    if arguments.command == "ui" and not 0 < arguments.port < 65536:
        command.error("--port must be from 1 to 65535")
    return arguments


def with_flags(message: str, arguments: Namespace) -> str:
    """Messages name a setting in backticks. Where this command has a flag for it, that is named instead."""

    def flag(found: re.Match[str]) -> str:
        is_flag = found[1] in vars(arguments) and (arguments.command, found[1]) != ("vocab", "corpus")
        return f"--{found[1].replace('_', '-')}" if is_flag else found[0]

    return re.sub(r"`(\w+)`", flag, message)
