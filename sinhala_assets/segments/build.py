"""The build of corpus_segments: every row of the corpus with its clip, or its span of a long recording."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sinhala_assets.audio.measure import Measurement
from sinhala_assets.files import sha256_json, stamp, write_json
from sinhala_assets.records import Contents, read_record
from sinhala_assets.segments.copies import decode_long_recordings, unpack
from sinhala_assets.segments.long_recordings import LongRecordings
from sinhala_assets.segments.lookup import add_speakers, find_clips
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store
from sinhala_assets.transcripts.corpus import corpus_recipe
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.verdicts import Reason

SEGMENTS_FILE = "segments.json"
_STORED = ("file", "line", "text", "id", "speaker", "start", "end", "clip", "audio")


@dataclass(frozen=True)
class ScriptSummary:
    """How one script was found in its recording. `fault` says why it was not cut at all."""

    script: str
    recording: str
    sentences: int
    seconds: float
    unread: int
    unscripted_seconds: float
    fault: str


@dataclass(frozen=True)
class SegmentsManifest(Contents):
    """`with_clip` counts the `rows` that have audio."""

    rows: int
    with_clip: int
    scripts: list[ScriptSummary]


class Sources:
    """A corpus's transcripts and audio as they are now. Making one cuts nothing."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.lookup = find_clips(settings, partial(unpack, store))
        rows = self.lookup.rows
        decode_long_recordings(store, rows)
        self._long_recordings = LongRecordings(store, settings, self.lookup)
        # Stamps and not hashes, since there may be hours of audio.
        clips = [
            (row.id, row.speaker, row.clip, row.audio, row.audio and stamp(Path(row.clip))) for row in rows
        ]
        self.recipe: dict[str, Any] = corpus_recipe(store, settings) | {"clips": sha256_json(clips)}
        self.recipe["cutting"] = sha256_json(self._long_recordings.identity())

    def segments(self) -> list[Utterance]:
        """Cuts the long recordings, and returns every row with its speaker."""
        rows = self._long_recordings.cut()
        add_speakers(rows)
        return rows


def summarise_scripts(rows: list[Utterance], scripts: set[str]) -> list[ScriptSummary]:
    """Counts what was cut from each script's recording, and what was left out."""
    by_script = defaultdict(list)
    for row in rows:
        if row.file in scripts:
            by_script[row.file].append(row)
    summaries = []
    for script, own in by_script.items():
        sentences = [row for row in own if row.end is not None and not row.is_dropped]
        unscripted = [row for row in own if row.cause == Reason.UNSCRIPTED]
        summary = ScriptSummary(
            script=script,
            recording=own[0].clip,
            sentences=len(sentences),
            seconds=sum((row.end or 0) - (row.start or 0) for row in sentences),
            unread=sum(row.cause == Reason.UNREAD for row in own),
            unscripted_seconds=sum(row.measured.duration or 0 for row in unscripted),
            fault="" if sentences else own[0].reason or Reason.UNREADABLE.label,
        )
        summaries.append(summary)
    return summaries


def write_segments(path: Path, rows: list[Utterance]) -> str:
    """Writes the rows as JSON, and returns the file's sha256."""
    records = []
    for row in rows:
        record = {name: getattr(row, name) for name in _STORED}
        if row.findings:
            finding = row.findings[0]
            record["dropped"] = [finding.reason.name, finding.data, row.measured.duration]
        records.append(record)
    return write_json(path, records)


def read_segments(build: Build) -> list[Utterance]:
    """Reads the rows of a build."""
    rows = []
    for record in read_record(build.path, list[dict[str, Any]]):
        row = Utterance(cells=[], **{name: record[name] for name in _STORED})
        if "dropped" in record:
            reason, data, duration = record["dropped"]
            row.drop(Reason[reason], **data)
            row.measured = Measurement(duration=duration)
        rows.append(row)
    return rows
