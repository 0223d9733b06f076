"""`vocab` and `normalize`."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import cast

from sinhala_assets.errors import printable
from sinhala_assets.files import log, refuse_overwrite, write_chunks
from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.normalize import repair
from sinhala_assets.text.vocab import build_vocab, read_vocab, warn_if_stock


def vocab(arguments: Namespace) -> int:
    from sinhala_assets.corpus.parse import corpus_files, read_corpus
    from sinhala_assets.corpus.survey import survey_corpus
    from sinhala_assets.corpus.transcripts import Reading

    corpus, output = [Path(path) for path in arguments.corpus], Path(arguments.output)
    inputs = corpus_files(corpus)
    base = None
    if arguments.base_vocab:
        inputs.append(Path(arguments.base_vocab))
        base = read_vocab(inputs[-1])
        warn_if_stock(base, inputs[-1])
    refuse_overwrite(output, inputs)
    survey = survey_corpus(
        read_corpus(corpus, Reading(arguments.layout or "auto", arguments.text_column or ""))
    )
    raw, added = build_vocab(base, survey.counts)
    write_chunks(output, [raw])
    for file in survey.files[:20]:
        log.info("%s: %d rows, %s", file.file, file.rows, file.layout)
    for kind, tally in survey.repairs.items():
        log.info("Repaired in %d rows: %s", tally.rows, kind)
    for kind, tally in survey.findings.items():
        first = tally.examples[0]
        shown = printable(first.text or first.note, 60)
        log.warning("%s: %d, first at %s line %s: %s", kind, tally.rows, first.file, first.line, shown)
    tokens = len(added) + (len(base.tokens) if base else 0)
    if arguments.json:
        print(json.dumps({"rows": survey.rows, "tokens": tokens, "added": added}))
    else:
        kind = (
            f"{len(added)} added to the base vocab"
            if base
            else "the compact vocab, as no --base-vocab was given"
        )
        print(f"Wrote {output}: {tokens} tokens ({kind}), from {survey.rows} rows")
    return 0


def normalize(arguments: Namespace) -> int:
    lines: Iterable[tuple[int, str]] = (
        (number, repair(line)[0]) for number, line in lines_of(arguments.file)
    )
    if arguments.spoken or arguments.lexicon:
        lines = _spoken(lines, name_of(arguments.file), arguments.lexicon)
    for _, line in lines:
        sys.stdout.buffer.write(line.encode())
    return 0


def _spoken(
    lines: Iterable[tuple[int, str]], name: str, lexicon_file: str | None
) -> Iterator[tuple[int, str]]:
    from sinhala_assets.text.lexicon import read_lexicon
    from sinhala_assets.text.verbalize import expand, latin_words, warn_of_latin

    lexicon = read_lexicon(Path(lexicon_file)) if lexicon_file else None
    warned: set[str] = set()
    for number, line in lines:
        spoken = expand(line, lexicon)
        warn_of_latin(new := [w for w in latin_words(spoken) if w not in warned], f"{name} line {number}")
        warned.update(new)
        yield number, spoken


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def lines_of(file: str) -> Iterator[tuple[int, str]]:
    with (
        nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if file == "-" else open(file, "rb") as stream
    ):
        yield from decode_lines(stream, name_of(file))
