"""The folder of recordings: a WAV file for each sentence, their metadata.csv, and every earlier take."""

import re
from itertools import count
from pathlib import Path

from sinhala_assets.audio.io import seconds_of, write_wav
from sinhala_assets.audio.measure import measure
from sinhala_assets.audit.judge import judge_edges, judge_quality
from sinhala_assets.errors import UserError
from sinhala_assets.files import copy, locked, require_writable, write_text
from sinhala_assets.record.prompts import Prompt
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.weights.source import Floats

_row = re.compile(r'[\s"]*(s[0-9a-f]{10})[\s"]*\|(.*)').fullmatch


class RecordingFolder:
    """It writes only files of its own names. `seconds` has the length of each sentence that is recorded."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.metadata = root / "metadata.csv"
        # Hidden, so that the audit passes over it.
        self.other_takes = root / ".takes"
        if self._lines() and not self.texts():
            cause = "has no `id|text` line that `record` wrote, and will not be changed"
            remedy = "If a spreadsheet saved it, put the bars back. Otherwise give a new folder as `audio`"
            raise UserError(self.metadata, cause, remedy)
        require_writable(self.metadata)
        recorded = [name for name in self.texts() if self.clip(name).exists()]
        self.seconds = {name: seconds_of(self.clip(name)) for name in recorded}

    def clip(self, name: str) -> Path:
        """Returns where the take of a sentence is, or would be."""
        return self.root / f"{name}.wav"

    def texts(self) -> dict[str, str]:
        """Returns the text of each id in metadata.csv."""
        return {row[1]: row[2] for row in map(_row, self._lines()) if row}

    def add(self, prompt: Prompt, samples: Floats, rate: int) -> Utterance:
        """Stores and judges a take. One that the audit would drop is kept aside, and replaces nothing."""
        with locked(self.other_takes / "lock"):
            aside = self._unused_name(prompt.id)
            write_wav(aside, [samples], rate)
            row = _judged(aside, prompt)
            if row.is_dropped:
                return row
            clip = self.clip(prompt.id)
            if clip.exists():
                copy(clip, self._unused_name(prompt.id))
            # The row comes first: the audit names a row with no clip, and `record` asks for it again.
            if prompt.id not in self.texts():
                lines = [*self._lines(), f"{prompt.id}|{prompt.text}"]
                write_text(self.metadata, "".join(line + "\n" for line in lines))
            row.audio = str(aside.replace(clip))
            self.seconds[prompt.id] = len(samples) / rate
            return row

    def _lines(self) -> list[str]:
        return [line for _, line in read_lines(self.metadata)] if self.metadata.exists() else []

    def _unused_name(self, name: str) -> Path:
        return next(path for n in count(1) if not (path := self.other_takes / f"{name}-{n}.wav").exists())


def _judged(path: Path, prompt: Prompt) -> Utterance:
    row = Utterance("", 0, prompt.text, [], prompt.id, audio=str(path), measured=measure(path))
    if row.measured.fault:
        row.drop(row.measured.fault.reason, **row.measured.fault.data)
    else:
        judge_quality(row)
        judge_edges(row, doubts_start=True, doubts_end=True)
    return row
