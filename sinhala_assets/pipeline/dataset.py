"""training_dataset: clips and their text, as f5-tts trains from them."""

from collections import Counter
from pathlib import Path
from typing import Any

from sinhala_assets.errors import UserError, some
from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.files import log, sha256_file, sha256_json, stamp
from sinhala_assets.pipeline.display import MOST_TABLE_ROWS, Metadata, Rows, bars, write_csv
from sinhala_assets.pipeline.step import CORPUS, DATASET, VOCAB, Check, Step, Verdict, require_unaltered
from sinhala_assets.settings import FILE_NAME
from sinhala_assets.store import Build, Written
from sinhala_assets.text.tokens import spell


class TrainingDataset(Step):
    name, version, group = DATASET, "1", "finetuning"
    description = (
        "f5-tts's raw.arrow and duration.json, from the transcripts and the audio folder, with normalised "
        "text and a seeded validation split. Each dropped row is listed with its reason."
    )
    needs, outside = (VOCAB,), (CORPUS,)
    prefers_published = True
    checks = (Check("loads_in_f5_tts", "f5-tts loads both splits, and no token in them is unknown."),)

    def recipe(self) -> dict[str, Any]:
        from sinhala_assets.f5.dataset import audio_files

        settings = self.settings
        if not (settings.audio and settings.corpus):
            remedy = "Run `sinhala-assets finetune --corpus TRANSCRIPTS --audio CLIPS`, or set both there"
            raise UserError(
                self.store.root / FILE_NAME, "fine-tuning needs a corpus and an audio folder", remedy
            )
        # Stamps and not hashes: there may be hours of audio.
        clips = sha256_json([(str(clip), stamp(clip)) for clip in audio_files(Path(settings.audio))])
        return self.corpus_recipe() | {
            "clips": clips,
            "share": settings.validation_share,
            "seed": settings.seed,
        }

    def write(self, folder: Path) -> Written:
        from sinhala_assets.f5.dataset import match_rows, split, write_split

        settings = self.settings
        rows = match_rows(settings.corpus_paths, Path(settings.audio), settings.text_column or None)
        usable = [row for row in rows if not row.reason]
        dropped = [(str(row.file), row.line, row.name, row.reason) for row in rows if row.reason]
        reasons = Counter(row.reason for row in rows if row.reason)
        tally = ", ".join(f"{reason}: {count}" for reason, count in reasons.items())
        if not usable:
            first = "; the first is {} line {}, clip {!r}".format(*dropped[0]) if dropped else ""
            remedy = "Each row needs the id or path of a WAV or FLAC clip of 0.3 to 30 s in that folder"
            raise UserError(settings.audio, f"has no usable clip for any row ({tally}){first}", remedy)
        if dropped:
            log.warning(
                "Dropped %d of %d rows (%s); see dropped.csv in the dataset", len(dropped), len(rows), tally
            )
        training, validation = split(usable, settings.validation_share, settings.seed)
        write_split(folder, training)
        if validation:
            write_split(folder / "validation", validation)
        header = ("file", "line", "clip", "reason")
        write_csv(folder / "dropped.csv", header, dropped)
        seconds = Counter(min(int(row.duration), 29) for row in usable)
        details = {
            "clips": {"training": len(training), "validation": len(validation), "dropped": len(dropped)},
            "hours": sum(row.duration for row in usable) / 3600,
            "longest": max(row.duration for row in usable),
            "histogram": {f"{s}-{s + 1}": seconds[s] for s in range(max(seconds) + 1)},
            "dropped": [dict(zip(header, row, strict=True)) for row in dropped[: MOST_TABLE_ROWS + 1]],
        }
        files = {str(p.relative_to(folder)): sha256_file(p) for p in sorted(folder.rglob("*")) if p.is_file()}
        return Written("raw.arrow", files, details)

    def describe(self, build: Build) -> Metadata:
        manifest = build.manifest
        return {
            "hours": round(manifest["hours"], 4),
            "clips": Rows([manifest["clips"]]),
            "durations": bars("Clips by length in seconds", manifest["histogram"]),
            "dropped rows": Rows(manifest["dropped"]),
            "all dropped rows": build.folder / "dropped.csv",
        }

    def loads_in_f5_tts(self, build: Build) -> Verdict:
        known, _ = f5_module("model.utils").get_tokenizer(str(self.inputs[VOCAB].path), "custom")
        from sinhala_assets.f5.clips import Clips

        rows = 0
        for arrow in (build.folder / name for name in build.hashes if name.endswith("raw.arrow")):
            try:
                clips = Clips(arrow.parent)
                tokens = {
                    token for batch in clips.data.iter(1000) for text in batch["text"] for token in text
                }
                if clips.durations != list(clips.data["duration"]):
                    raise ValueError("duration.json does not agree with it")
                clips[0]
            except (ValueError, LookupError, OSError) as error:
                raise UserError(arrow, f"does not load in f5-tts ({error})", "Materialize it again") from None
            if unknown := sorted(tokens - known.keys()):
                cause = f"has tokens that the vocab lacks: {some([*map(spell, unknown)], 15)}"
                raise UserError(arrow, cause, "Run `sinhala-assets run` with this corpus first")
            rows += len(clips)
        require_unaltered(build)
        return Verdict(True, f"f5-tts loads {rows} clips, and knows every token")
