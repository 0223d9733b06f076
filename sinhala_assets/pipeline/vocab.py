"""sinhala_vocab: the vocab, and a report on the corpus."""

import unicodedata
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sinhala_assets.errors import UserError, some
from sinhala_assets.files import read_json, write_chunks, write_json
from sinhala_assets.pipeline.display import Metadata, Rows, bars
from sinhala_assets.pipeline.origin import BASE_VOCAB
from sinhala_assets.pipeline.step import CORPUS, SNAPSHOT, VOCAB, Check, Step, Verdict, require_unaltered
from sinhala_assets.store import Build, Written
from sinhala_assets.text.donors import donors
from sinhala_assets.text.survey import RARE_BELOW, survey_corpus
from sinhala_assets.text.tokens import SINHALA, spell
from sinhala_assets.text.vocab import build_vocab, inspect_vocab, read_vocab, warn_if_stock

_SURVEY = "corpus.json"


class SinhalaVocab(Step):
    name, version, group = VOCAB, "1", "conversion"
    description = (
        "vocab.txt for f5-tts: the base vocab byte for byte, then all 91 Sinhala code points, then "
        "whatever else the corpus needs. The metadata reports on the corpus."
    )
    needs, outside = (SNAPSHOT,), (CORPUS,)
    checks = (
        Check(
            "tokenizer_safe",
            "f5-tts reads the file as meant: space first, no BOM or duplicate, a last newline.",
        ),
        Check("covers_corpus", "No character of the corpus would map to the unknown index."),
        Check("corpus_quality", "No digits, Latin text, misplaced signs or duplicates in the corpus.", False),
    )

    def recipe(self) -> dict[str, Any]:
        own = self.store.digest(Path(self.settings.vocab)) if self.settings.vocab else None
        return self.corpus_recipe() | {"own_vocab": own, "compact": self.settings.compact_vocab}

    def write(self, folder: Path) -> Written:
        snapshot = self.inputs[SNAPSHOT]
        base = read_vocab(snapshot.folder / BASE_VOCAB)
        warning = warn_if_stock(base, f"The base vocab of {snapshot.manifest['origin']['source']}")
        survey = survey_corpus(self.settings.corpus_paths, self.settings.text_column or None)
        if self.settings.vocab:
            raw = inspect_vocab(Path(self.settings.vocab)).raw
        else:
            raw, _ = build_vocab(None if self.settings.compact_vocab else base, survey.counts)
        files = {"vocab.txt": write_chunks(folder / "vocab.txt", [raw])}
        files[_SURVEY] = write_json(folder / _SURVEY, asdict(survey))
        tokens, known = inspect_vocab(folder / "vocab.txt").tokens, set(base.tokens)
        new = [
            {"index": index, "token": token, "donors": donors(token, known)}
            for index, token in enumerate(tokens)
            if token not in known
        ]
        return Written("vocab.txt", files, {"tokens": len(tokens), "new_tokens": new, "warning": warning})

    def describe(self, build: Build) -> Metadata:
        survey, new = read_json(build.folder / _SURVEY), build.manifest["new_tokens"]
        metadata: Metadata = {
            "tokens": build.manifest["tokens"],
            "new tokens": len(new),
            "new tokens and their donors": Rows(
                [{**t, "token": spell(t["token"]), "donors": " ".join(t["donors"])} for t in new]
            ),
            "rows read": survey["rows"],
        }
        if build.manifest["warning"]:
            metadata["warning"] = build.manifest["warning"]
        if not survey["rows"]:
            return metadata | {"next": "No corpus is set. Give one with `sinhala-assets run --corpus PATH`."}
        metadata["files"] = Rows(survey["files"])
        for title in ("repairs", "findings"):
            kinds = survey[title].items()
            metadata[title] = Rows(
                [{"kind": k, "rows": t["rows"], **row} for k, t in kinds for row in t["examples"]]
            )
        letters = {
            _on_a_circle(token): count for token, count in survey["counts"].items() if token in SINHALA
        }
        return metadata | {
            "absent letters": " ".join(map(_on_a_circle, survey["absent"])) or "none",
            f"rare letters (under {RARE_BELOW})": " ".join(map(_on_a_circle, survey["rare"])) or "none",
            "letter frequency": bars("Sinhala letters in the corpus", letters, label_size=18),
        }

    def _subject(self, build: Build) -> object:
        return self.settings.vocab if self.settings.vocab and not build.touched() else build.path

    def tokenizer_safe(self, build: Build) -> Verdict:
        vocab = inspect_vocab(build.path)
        if error := vocab.trap_error(self._subject(build)):
            raise error
        require_unaltered(build)
        return Verdict(True, f"f5-tts reads {len(vocab.tokens)} distinct tokens, space first")

    def covers_corpus(self, build: Build) -> Verdict:
        counts = read_json(build.folder / _SURVEY).get("counts", {})
        known = set(inspect_vocab(build.path).tokens)
        if unknown := [f"{spell(token)} x{count}" for token, count in counts.items() if token not in known]:
            cause = f"lacks {len(unknown)} of the corpus's tokens, read as spaces: {some(unknown, 15)}"
            raise UserError(self._subject(build), cause, "Add each on a line of its own, or unset vocab")
        return Verdict(
            True, f"all {len(counts)} tokens of the corpus are known" if counts else "no corpus is set"
        )

    def corpus_quality(self, build: Build) -> Verdict:
        findings = [
            "{kind}: {rows} (first at {file} line {line})".format(
                kind=kind, rows=t["rows"], **t["examples"][0]
            )
            for kind, t in read_json(build.folder / _SURVEY).get("findings", {}).items()
        ]
        if findings:
            return Verdict(False, f"Rows to look at. {'; '.join(findings)}. More in {build.folder / _SURVEY}")
        return Verdict(True, "nothing to look at")


def _on_a_circle(letter: str) -> str:
    return "\u25cc" + letter if unicodedata.category(letter).startswith("M") else letter
