"""`vocab` and `normalize`."""

import io
import json
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import cast

from sinhala_assets.errors import printable
from sinhala_assets.files import log, refuse_overwrite, write_chunks
from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.normalize import repair
from sinhala_assets.text.transcripts import corpus_files
from sinhala_assets.text.vocab import build_vocab, read_vocab, warn_if_stock


def vocab(arguments: Namespace) -> int:
    from sinhala_assets.text.survey import survey_corpus

    corpus, output = [Path(path) for path in arguments.corpus], Path(arguments.output)
    inputs = [file for path in corpus for file in corpus_files(path)]
    base = None
    if arguments.base_vocab:
        inputs.append(Path(arguments.base_vocab))
        base = read_vocab(inputs[-1])
        warn_if_stock(base, inputs[-1])
    refuse_overwrite(output, inputs)
    survey = survey_corpus(corpus, arguments.text_column)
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
    piped = arguments.file == "-"
    with (
        nullcontext(cast(io.BufferedReader, sys.stdin.buffer))
        if piped
        else open(arguments.file, "rb") as stream
    ):
        for _, line in decode_lines(stream, "standard input" if piped else arguments.file):
            sys.stdout.buffer.write(repair(line)[0].encode())
    return 0
