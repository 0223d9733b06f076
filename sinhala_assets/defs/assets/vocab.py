"""sinhala_vocab: the vocab, and a report on the corpus."""

from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.audit.review import tokens_of_corrections
from sinhala_assets.convert.vocab_build import FINDINGS, SURVEY, VocabManifest, write_vocab
from sinhala_assets.defs.assets.sources import observe_corpus
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, materialization, plot, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, encodable, first_few, short_names
from sinhala_assets.names import CORPUS, SNAPSHOT, VOCAB
from sinhala_assets.records import read_record
from sinhala_assets.reports.plots import bars
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, BuildPlan, Store, Verdict
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.tokens import SINHALA, on_a_circle, show_token, visible
from sinhala_assets.text.vocab import inspect_vocab
from sinhala_assets.transcripts.corpus import corpus_recipe, parsed_corpus
from sinhala_assets.transcripts.survey import RARE_BELOW, Survey, spot_in, survey_corpus

VERSION = "1"


def tokenizer_safe(run: Run, build: Build) -> Verdict:
    """f5-tts reads the file as meant: space first, no BOM or duplicate, a last newline."""
    vocab = inspect_vocab(build.path)
    if error := vocab.trap_error(_original(run, build)):
        raise error
    return Verdict(True, f"f5-tts reads {len(vocab.tokens)} distinct tokens, space first")


def covers_corpus(run: Run, build: Build) -> Verdict:
    """No character of the corpus, as it is now, would map to the unknown index."""
    counts = _survey_now(run, build).counts
    known = set(inspect_vocab(build.path).tokens)
    if unknown := [f"{show_token(token)} x{count}" for token, count in counts.items() if token not in known]:
        cause = f"lacks {len(unknown)} of the corpus's tokens, read as spaces: {first_few(unknown, 15)}"
        by_hand = f"Add each on a line of its own, or unset `vocab`. Then materialize {VOCAB}"
        remedy = by_hand if run.settings.vocab else run.store.remedy(VOCAB)
        raise UserError(_original(run, build), cause, remedy)
    message = f"all {len(counts)} tokens of the corpus are known" if counts else "no corpus is set"
    return Verdict(True, message)


def corpus_quality(run: Run, build: Build) -> Verdict:
    """The corpus, as it is now, has no digits, Latin text, misplaced signs or duplicates."""
    survey = _survey_now(run, build)
    names = _file_names(survey)
    findings = [
        f"{kind}: {tally.rows} (first at {names[tally.examples[0].file]} line {tally.examples[0].line})"
        for kind, tally in survey.findings.items()
    ]
    if findings:
        message = f"Rows to look at. {'; '.join(findings)}. The asset's {FINDINGS} lists all"
        return Verdict(False, encodable(message))
    return Verdict(True, "nothing to look at")


CHECKS = [Check(tokenizer_safe), Check(covers_corpus), Check(corpus_quality, blocking=False)]


@checked_asset(CHECKS, [SNAPSHOT, CORPUS], VERSION, "conversion", "python")
def sinhala_vocab(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """vocab.txt for f5-tts: the base vocab byte for byte, then all 91 Sinhala code points, then whatever
    else the corpus needs. The metadata reports on the corpus."""
    store = pipeline.store
    settings = pipeline.settings
    corpus = observe_corpus(store, settings)
    yield corpus
    snapshot = pipeline.input(SNAPSHOT)
    build, reused = pipeline.build(
        lambda: BuildPlan(VOCAB, VERSION, recipe(store, settings), {SNAPSHOT: snapshot.identity}),
        lambda folder: write_vocab(folder, store, settings, snapshot),
    )
    yield materialization(build, reused, _describe(store, build), corpus)


def recipe(store: Store, settings: Settings) -> dict[str, Any]:
    """Returns what the build depends on, besides its input assets."""
    own = store.digest(Path(settings.vocab)) if settings.vocab else None
    lexicon = {"lexicon": store.digest(Path(settings.lexicon))} if settings.lexicon else {}
    tokens = tokens_of_corrections(store)
    corrections = {"corrections": tokens} if tokens else {}
    chosen = {"own_vocab": own, "compact": settings.compact_vocab}
    return corpus_recipe(store, settings) | chosen | lexicon | corrections


def _describe(store: Store, build: Build) -> Metadata:
    manifest = build.manifest(VocabManifest)
    survey = read_record(build.folder / SURVEY, Survey)
    metadata: Metadata = {"warning": manifest.warning} if manifest.warning else {}
    metadata |= {"tokens": manifest.tokens, "new tokens": len(manifest.new_tokens), "rows read": survey.rows}
    if survey.rows:
        names = _file_names(survey)
        letters = {on_a_circle(token): count for token, count in survey.counts.items() if token in SINHALA}
        files = ((names[read.file], read.layout, read.rows) for read in survey.files)
        metadata |= {
            "absent letters": " ".join(map(on_a_circle, survey.absent)) or "none",
            f"rare letters (under {RARE_BELOW})": " ".join(map(on_a_circle, survey.rare)) or "none",
            "letter frequency": plot(store, build, lambda: bars("Letters in the corpus", letters, 12)),
            "all repairs and findings": build.folder / FINDINGS,
            **_examples(survey),
            "files": table(("file", "layout", "rows"), files),
        }
    else:
        metadata["next"] = "No corpus is set. Set `corpus` in the launchpad or in settings.toml."
    new = ((new.index, show_token(new.token), " ".join(new.donors)) for new in manifest.new_tokens)
    return metadata | {"new tokens and their donors": table(("index", "token", "donors"), new)}


def _examples(survey: Survey) -> Metadata:
    """Shows examples in a table for each kind, since the page is too narrow for more columns."""
    tables: Metadata = {}
    names = _file_names(survey)
    for title, tallies in (("repair", survey.repairs), ("finding", survey.findings)):
        for kind, tally in tallies.items():
            rows = []
            for row in tally.examples:
                spot = spot_in(row.text, kind)
                texts = [row.text, normalize(row.text)] if title == "repair" else [row.text]
                shown = (visible(text, spot, 40 // len(texts)) or row.note for text in texts)
                rows.append((row.line, *shown, names[row.file]))
            columns = ("line", "text", "repaired", "file") if title == "repair" else ("line", "text", "file")
            tables[f"{title}: {kind} ({len(rows)} of {tally.rows})"] = table(columns, rows)
        tables |= {} if tallies else {f"{title}s": "none"}
    return tables


def _file_names(survey: Survey) -> dict[str, str]:
    found = (row.file for tally in survey.findings.values() for row in tally.examples)
    return short_names([*(read.file for read in survey.files), *found])


def _survey_now(run: Run, build: Build) -> Survey:
    """Surveys the corpus as it is now, or reuses the build's survey if the corpus is unchanged."""
    now = corpus_recipe(run.store, run.settings)
    if all(now.get(key) == build.plan.recipe.get(key) for key in (*now, "layout")):
        return read_record(build.folder / SURVEY, Survey)
    return survey_corpus(parsed_corpus(run.settings))


def _original(run: Run, build: Build) -> object:
    """The file to fix: the user's own vocab, unless our copy of it was damaged."""
    return run.settings.vocab if run.settings.vocab and not build.touched() else build.path
