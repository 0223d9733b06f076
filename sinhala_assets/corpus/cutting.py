"""Cuts long recordings by their scripts or subtitles, and remembers the cuts in the data folder."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from sinhala_assets.audio import ClipError, resample
from sinhala_assets.audio.prepare import audio_of
from sinhala_assets.corpus.scripts import spoken_sounds
from sinhala_assets.corpus.utterance import Utterance
from sinhala_assets.files import log, sha256_json, write_chunks
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.listen.align import FRAMES_A_SECOND, RATE
from sinhala_assets.listen.cuts import Cutting, Recording, cut_recording
from sinhala_assets.records import find_record, write_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store

if TYPE_CHECKING:
    from sinhala_assets.listen.cutter import Attempt

# Raise it when the same recording would be cut otherwise.
_VERSION = 1
FEWEST_SECONDS_TO_CUT = 4 * 60
# The speech that it learns from. A spectrogram needs more than an encoder's features do.
_SAMPLE_SECONDS, _MEL_SAMPLE_SECONDS = 12 * 60, 36 * 60
_LETTERS_A_SECOND = 12


@dataclass(frozen=True)
class _Record:
    """Cuts that have not settled are tried again with another encoder, or half as much speech again."""

    cutting: Cutting
    tried_with: str


class Cutter:
    """`clips` are the corpus's other rows, which help it to learn. A recording's `key` is its file's hash."""

    def __init__(
        self, store: Store, settings: Settings, recordings: list[Recording], clips: list[Utterance]
    ) -> None:
        self._store, self._settings, self._recordings, self._clips = store, settings, recordings, clips
        self._folder = store.state / "corpus/cuts"
        self._clip_seconds = sum(len(row.text) for row in clips) / _LETTERS_A_SECOND
        self.seconds = sum(recording.seconds for recording in recordings) + self._clip_seconds
        self._tried_with = str(int(math.log(self.seconds + 1, 1.5)))

    def cut(self) -> list[Cutting | None]:
        """None for a recording where there is too little speech to learn from."""
        for path in self._folder.glob("*.scores"):
            if path.stem not in {recording.key for recording in self._recordings}:
                path.unlink()
        unsettled = [
            one for one in self._recordings if not ((known := self._recall(one)) and known.is_settled)
        ]
        if unsettled and (self.seconds >= FEWEST_SECONDS_TO_CUT or any(self._folder.glob("*.heads"))):
            encoder = find_encoder(self._store, self._settings.listener)
            self._tried_with += f" {encoder.identity}"
            pending = [recording for recording in unsettled if not self._recall(recording)]
            wanted = _SAMPLE_SECONDS if encoder.path else _MEL_SAMPLE_SECONDS
            for batch in filter(None, _batches(pending, wanted)):
                self._cut_batch(batch, encoder, wanted)
        return [*map(self._recall, self._recordings)]

    def _record(self, recording: Recording) -> Path:
        return self._folder / f"{sha256_json([_VERSION, recording.key, recording.words])[:32]}.json"

    def _recall(self, recording: Recording) -> Cutting | None:
        """A script that was only corrected is cut again from the scores, which needs no listening."""
        if record := find_record(self._record(recording), _Record):
            return (
                record.cutting if record.cutting.is_settled or record.tried_with == self._tried_with else None
            )
        with suppress(OSError, SafetensorError):
            heard = load_file(self._folder / f"{recording.key}.scores")
            cutting = cut_recording(heard["scores"].astype(np.float32), heard["levels"], recording.words)
            if cutting.is_settled:
                write_record(self._record(recording), _Record(cutting, self._tried_with))
                return cutting
        return None

    def _cut_batch(self, batch: list[Recording], encoder: Encoder, wanted: int) -> None:
        """The heads that cut the last batch are tried first, so that it learns only for a new voice."""
        from sinhala_assets.listen.cutter import attempt, learn_to_cut, read_sample, score_the_rest
        from sinhala_assets.listen.features import Features
        from sinhala_assets.listen.listener import Listener

        log.info("Cutting %s", ", ".join(recording.name for recording in batch))
        features, heads = Features(encoder.path), self._folder / f"{encoder.identity}.heads"
        samples = [read_sample(recording, features, wanted) for recording in batch]
        seconds, attempts = sum(len(sample.levels) for sample in samples) / FRAMES_A_SECOND, list["Attempt"]()
        with suppress(OSError, SafetensorError):
            attempts.append(attempt(Listener.load(heads, features.device), samples, [[] for _ in samples]))
        if (
            not any(found.is_settled for found in attempts)
            and seconds + self._clip_seconds >= FEWEST_SECONDS_TO_CUT
        ):
            attempts += learn_to_cut(
                samples, [*self._hear_clips(features, wanted - seconds)], features.device
            )
        if not (best := max(attempts, key=lambda found: found.quality, default=None)):
            for recording in batch if self.seconds >= FEWEST_SECONDS_TO_CUT else ():
                write_record(self._record(recording), _Record(Cutting([], [], 0, 1), self._tried_with))
            return
        if is_worth_keeping := any(cutting.is_usable for cutting in best.cuttings):
            best.listener.write(heads)
        for sample, scores, cutting in zip(samples, best.scores, best.cuttings, strict=True):
            recording = sample.recording
            if is_worth_keeping:
                whole, levels = score_the_rest(sample, scores, features, best.listener)
                cutting = (
                    cutting if len(whole) == len(scores) else cut_recording(whole, levels, recording.words)
                )
                heard: dict[str, Any] = {"scores": whole.astype(np.float16), "levels": levels}
                write_chunks(self._folder / f"{recording.key}.scores", [save(heard)])
            write_record(self._record(recording), _Record(cutting, self._tried_with))

    def _hear_clips(self, features: Any, seconds: float) -> Iterator[tuple[Any, str]]:
        """Yields about that many seconds of the clips, spread over the corpus, as frames and sounds."""
        lexicon = self._settings.read_lexicon()
        for row in self._clips[:: max(1, round(self._clip_seconds / seconds))] if seconds > 0 else ():
            with suppress(ClipError):
                audio = audio_of(row)
                yield features(resample(audio.mono, audio.rate, RATE)), spoken_sounds(row.text, lexicon)


def _batches(recordings: list[Recording], wanted: int) -> list[list[Recording]]:
    """Each has enough speech to learn from, if there is that much at all."""
    batches: list[list[Recording]] = [[]]
    left, seconds = sum(recording.seconds for recording in recordings), 0.0
    for recording in recordings:
        if seconds >= wanted * 2 / 3 and left >= wanted / 3:
            batches.append([])
            seconds = 0
        batches[-1].append(recording)
        seconds, left = seconds + recording.seconds, left - recording.seconds
    return batches
