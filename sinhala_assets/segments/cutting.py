"""Cuts long recordings by their scripts or subtitles, and remembers the cuts in the cache."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from sinhala_assets.audio.clips import clip_of
from sinhala_assets.audio.io import ClipError, resample
from sinhala_assets.files import log, write_chunks
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.listen.align import FRAMES_A_SECOND, RATE
from sinhala_assets.listen.cuts import Cutting, Recording, cut_recording
from sinhala_assets.records import find_record, write_record
from sinhala_assets.segments.scripts import spoken_phonemes
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.transcripts.utterance import Utterance

if TYPE_CHECKING:
    from sinhala_assets.listen.cutter import Attempt

# Raise it when the same recording would be cut otherwise.
_VERSION = 1
FEWEST_SECONDS_TO_CUT = 4 * 60
# The speech that it learns from. A spectrogram needs more than an encoder's features do.
_SAMPLE_SECONDS = 12 * 60
_MEL_SAMPLE_SECONDS = 36 * 60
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
        self._cache = store.cache
        self._settings = settings
        self._recordings = recordings
        self._clips = clips
        self._clip_seconds = sum(len(row.text) for row in clips) / _LETTERS_A_SECOND
        self.seconds = sum(recording.seconds for recording in recordings) + self._clip_seconds
        can_learn = recordings and self.seconds >= FEWEST_SECONDS_TO_CUT
        self.encoder = find_encoder(store, settings.listener) if can_learn else None
        self._tried_with = f"{int(math.log(self.seconds + 1, 1.5))} {self.encoder and self.encoder.identity}"

    def cut(self) -> list[Cutting | None]:
        """Returns each recording's cuts, or None where there is too little speech to learn from."""
        self._cache.keep_only("scores", [*map(self._scores_of, self._recordings)])
        pending = [recording for recording in self._recordings if not self._recall(recording)]
        if pending and self.encoder:
            wanted = _SAMPLE_SECONDS if self.encoder.path else _MEL_SAMPLE_SECONDS
            for batch in _batches(pending, wanted):
                self._cut_batch(batch, self.encoder, wanted)
        return [*map(self._recall, self._recordings)]

    def _scores_of(self, recording: Recording) -> Path:
        return self._cache.path("scores", recording.key)

    def _record_of(self, recording: Recording) -> Path:
        return self._cache.path("cuts", [_VERSION, recording.key, recording.words], ".json")

    def _remember(self, recording: Recording, cutting: Cutting) -> None:
        write_record(self._record_of(recording), _Record(cutting, self._tried_with))

    def _recall(self, recording: Recording) -> Cutting | None:
        """A script that was only corrected is cut again from the scores, which needs no listening."""
        if record := find_record(self._record_of(recording), _Record):
            is_final = record.cutting.is_settled or record.tried_with == self._tried_with
            return record.cutting if is_final else None
        with suppress(OSError, SafetensorError):
            heard = load_file(self._scores_of(recording))
            cutting = cut_recording(heard["scores"].astype(np.float32), heard["levels"], recording.words)
            if cutting.is_settled:
                self._remember(recording, cutting)
                return cutting
        return None

    def _cut_batch(self, batch: list[Recording], encoder: Encoder, wanted: int) -> None:
        """The heads that cut the last batch are tried first, so that it learns only for a new voice."""
        from sinhala_assets.listen.cutter import attempt, learn_to_cut, read_sample, score_the_rest
        from sinhala_assets.listen.features import Features
        from sinhala_assets.listen.listener import Listener

        log.info("Cutting %s", ", ".join(recording.name for recording in batch))
        features = Features(encoder.path)
        heads = self._cache.path("cuts", encoder.identity, ".heads")
        samples = [read_sample(recording, features, wanted) for recording in batch]
        seconds = sum(len(sample.levels) for sample in samples) / FRAMES_A_SECOND
        attempts: list[Attempt] = []
        with suppress(OSError, SafetensorError):
            attempts.append(attempt(Listener.load(heads, features.device), samples, [[] for _ in samples]))
        is_settled = any(found.is_settled for found in attempts)
        if not is_settled and seconds + self._clip_seconds >= FEWEST_SECONDS_TO_CUT:
            clips = list(self._hear_clips(features, wanted - seconds))
            attempts += learn_to_cut(samples, clips, features.device)
        if not attempts:
            for recording in batch:
                self._remember(recording, Cutting([], [], found=0, error_rate=1))
            return
        best = max(attempts, key=lambda found: found.quality)
        is_worth_keeping = any(cutting.is_usable for cutting in best.cuttings)
        if is_worth_keeping:
            best.listener.write(heads)
        for sample, scores, cutting in zip(samples, best.scores, best.cuttings, strict=True):
            if is_worth_keeping:
                whole, levels = score_the_rest(sample, scores, features, best.listener)
                if len(whole) > len(scores):
                    cutting = cut_recording(whole, levels, sample.recording.words)
                heard: dict[str, Any] = {"scores": whole.astype(np.float16), "levels": levels}
                write_chunks(self._scores_of(sample.recording), [save(heard)])
            self._remember(sample.recording, cutting)

    def _hear_clips(self, features: Any, seconds: float) -> Iterator[tuple[Any, str]]:
        """Yields about that many seconds of the clips, spread over the corpus, as frames and phonemes."""
        lexicon = self._settings.read_lexicon()
        for row in self._clips[:: max(1, round(self._clip_seconds / seconds))] if seconds > 0 else ():
            with suppress(ClipError):
                yield features(resample(*clip_of(row), RATE)), spoken_phonemes(row.text, lexicon)


def _batches(recordings: list[Recording], wanted: int) -> list[list[Recording]]:
    """Each has enough speech to learn from, if there is that much at all."""
    batches: list[list[Recording]] = [[]]
    left = sum(recording.seconds for recording in recordings)
    seconds = 0.0
    for recording in recordings:
        if seconds >= wanted * 2 / 3 and left >= wanted / 3:
            batches.append([])
            seconds = 0
        batches[-1].append(recording)
        seconds += recording.seconds
        left -= recording.seconds
    return batches
