"""`vocab`: builds a vocab from transcripts."""

import json
from argparse import Namespace
from pathlib import Path

from sinhala_assets.errors import printable
from sinhala_assets.files import log, refuse_overwrite, write_chunks
from sinhala_assets.text.vocab import build_vocab, is_built_vocab, read_vocab, warn_if_stock
from sinhala_assets.transcripts.corpus import corpus_files, read_corpus
from sinhala_assets.transcripts.survey import survey_corpus
from sinhala_assets.transcripts.transcript import Reading


def main(arguments: Namespace) -> int:
    """Writes the vocab, and reports what it found in the transcripts."""
    corpus = [Path(path) for path in arguments.corpus]
    output = Path(arguments.output)
    inputs = corpus_files(corpus)
    base = None
    if arguments.base_vocab:
        inputs.append(Path(arguments.base_vocab))
        base = read_vocab(inputs[-1])
        warn_if_stock(base, inputs[-1])
    refuse_overwrite(output, inputs, arguments.force or is_built_vocab(output))
    reading = Reading(arguments.layout, arguments.text_column)
    survey = survey_corpus(read_corpus(dict.fromkeys(corpus, reading)))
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
        compact = "the compact vocab, as no --base-vocab was given"
        kind = f"{len(added)} added to the base vocab" if base else compact
        print(f"Wrote {output}: {tokens} tokens ({kind}), from {survey.rows} rows")
    return 0
