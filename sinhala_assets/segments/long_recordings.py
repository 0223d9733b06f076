"""Turns a long recording's script into a row for each sentence, and tightens subtitles' times."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path

from sinhala_assets.audio.io import can_seek_in, seconds_of, stream_mono
from sinhala_assets.audio.measure import Measurement
from sinhala_assets.listen.align import FRAMES_A_SECOND, RATE
from sinhala_assets.listen.cuts import Cutting, Ending, Piece, Recording, Word
from sinhala_assets.listen.pauses import Span
from sinhala_assets.segments.cutting import FEWEST_SECONDS_TO_CUT, Cutter
from sinhala_assets.segments.lookup import Lookup
from sinhala_assets.segments.scripts import Phrase, read_script, spoken_phonemes
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.transcripts.layouts.json_records import WHISPER
from sinhala_assets.transcripts.layouts.timed import SRT, WEBVTT
from sinhala_assets.transcripts.utterance import Utterance
from sinhala_assets.verdicts import Reason


class LongRecordings:
    """The recordings of a corpus that have a script or subtitles. Only `cut` does slow work."""

    def __init__(self, store: Store, settings: Settings, lookup: Lookup) -> None:
        self._rows: dict[str, list[Utterance]] = defaultdict(list)
        for row in lookup.rows:
            self._rows[row.file].append(row)
        self._recordings: dict[str, Recording] = {}
        self._phrases: dict[str, list[Phrase]] = {}
        self._cues: dict[str, list[Utterance]] = {}
        lexicon = settings.read_lexicon()
        for name, rows in self._rows.items():
            audio = Path(rows[0].audio)
            guesses: list[Piece] = []
            words: list[Word] = []
            if name in lookup.scripts and can_seek_in(audio):
                self._phrases[name] = read_script(lookup.files[name], rows, lexicon)
                words = [phrase.word for phrase in self._phrases[name]]
            elif lookup.files[name].layout in (SRT, WEBVTT, WHISPER) and can_seek_in(audio):
                cues = [row for row in rows if spoken_phonemes(row.text, lexicon)]
                self._cues[name] = sorted(cues, key=lambda cue: cue.start or 0)
                guesses = [(_frames(cue), spoken_phonemes(cue.text, lexicon)) for cue in self._cues[name]]
                words = [Word(phonemes, Ending.SENTENCE) for _, phonemes in guesses]
            if words:
                clip = Path(rows[0].clip)
                key = store.digest(clip)[:32]
                read = partial(stream_mono, audio, RATE)
                self._recordings[name] = Recording(clip.name, key, read, seconds_of(audio), words, guesses)
        clips = [row for row in lookup.rows if row.audio and row.file not in self._recordings]
        self._cutter = Cutter(store, settings, [*self._recordings.values()], clips)

    def identity(self) -> list[object]:
        """Returns what the cuts depend on, besides the rows and their audio."""
        encoder = self._cutter.encoder
        return [[recording.words for recording in self._recordings.values()], encoder and encoder.identity]

    def cut(self) -> list[Utterance]:
        """Returns all rows of the corpus, with each script's replaced by its sentences."""
        for name, cutting in zip(self._recordings, self._cutter.cut(), strict=True):
            whole = self._rows[name][0]
            cuts = cutting.cuts if cutting and cutting.is_trusted else []
            if name in self._cues:
                for cut in cuts:
                    cue = self._cues[name][cut.first]
                    cue.start = cut.start / FRAMES_A_SECOND
                    cue.end = cut.end / FRAMES_A_SECOND
            elif cutting and cuts:
                self._rows[name] = [*_sentences(whole, self._phrases[name], cutting)]
            else:
                whole.measured = Measurement(duration=self._recordings[name].seconds)
                self._drop_uncut(whole, cutting)
                self._rows[name] = [whole]
        return [row for rows in self._rows.values() for row in rows]

    def _drop_uncut(self, whole: Utterance, cutting: Cutting | None) -> None:
        if not cutting:
            needed = FEWEST_SECONDS_TO_CUT // 60
            whole.drop(Reason.TOO_LITTLE_TO_CUT, needed=needed, minutes=self._cutter.seconds / 60)
        elif cutting.is_usable:
            whole.drop(Reason.TOO_UNCLEAR_TO_CUT, share=cutting.error_rate)
        else:
            whole.drop(Reason.OTHER_SCRIPT)


def _frames(cue: Utterance) -> Span:
    return Span(round((cue.start or 0) * FRAMES_A_SECOND), round((cue.end or 0) * FRAMES_A_SECOND))


def _clock(frame: int) -> str:
    minutes, seconds = divmod(round(frame / FRAMES_A_SECOND), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _sentences(whole: Utterance, phrases: list[Phrase], cutting: Cutting) -> Iterator[Utterance]:
    """In the recording's order. What is left out is a dropped row, with its time."""

    def row_of(own: list[Phrase], line: int, span: Span | None) -> Utterance:
        row = replace(whole, line=line, text=" ".join(phrase.text for phrase in own), cells=[])
        if span:
            row.start = span.start / FRAMES_A_SECOND
            row.end = span.end / FRAMES_A_SECOND
            row.id = f"{whole.id}_{row.start:.2f}"
        else:
            unread[line] += 1
            row.id = f"{whole.id}_line{line}" + (f"_{unread[line]}" if unread[line] > 1 else "")
            row.audio = ""
            row.start = None
        return row

    def left_out(first: int, last: int, frame: int, until: float) -> Iterator[Utterance]:
        while unscripted and unscripted[-1].start < until:
            span = unscripted.pop()
            row = row_of([], phrases[min(first, len(phrases) - 1)].line, span)
            row.measured = Measurement(duration=(span.end - span.start) / FRAMES_A_SECOND)
            row.drop(Reason.UNSCRIPTED, start=_clock(span.start), end=_clock(span.end))
            yield row
        for _, places in groupby(range(first, last), sentence_numbers.__getitem__):
            own = [phrases[at] for at in places]
            row = row_of(own, own[0].line, None)
            row.drop(Reason.UNREAD, time=_clock(frame))
            yield row

    unread: Counter[int] = Counter()
    sentence_numbers = [0, *accumulate(phrase.word.ending == Ending.SENTENCE for phrase in phrases)]
    unscripted = cutting.unscripted[::-1]
    done = 0
    frame = 0
    for cut in cutting.cuts:
        yield from left_out(done, cut.first, frame, cut.start)
        yield row_of(phrases[cut.first : cut.last], phrases[cut.first].line, Span(cut.start, cut.end))
        done = cut.last
        frame = cut.end
    yield from left_out(done, len(phrases), frame, float("inf"))
