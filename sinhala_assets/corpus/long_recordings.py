"""Turns a long recording's script into a row for each sentence, and tightens subtitles' times."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path

from sinhala_assets.audio import LONGEST, can_seek_in, seconds_of, stream_mono
from sinhala_assets.audio.measure import Measurement
from sinhala_assets.corpus.cutting import FEWEST_SECONDS_TO_CUT, Cutter
from sinhala_assets.corpus.layouts.annotations import WHISPER
from sinhala_assets.corpus.layouts.timed import SRT, WEBVTT
from sinhala_assets.corpus.scripts import Phrase, read_script, spoken_sounds
from sinhala_assets.corpus.transcripts import TranscriptFile
from sinhala_assets.corpus.utterance import Utterance
from sinhala_assets.listen.align import FRAMES_A_SECOND, RATE
from sinhala_assets.listen.cuts import Cutting, Ending, Piece, Recording, Word
from sinhala_assets.listen.pauses import Span
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store

UNSCRIPTED, UNREAD = "not in the script", "not read"
TOO_LITTLE_TO_CUT, OTHER_SCRIPT = "too little speech to cut it", "does not follow its script"
# A shorter text is a clip's, which saves opening each of many thousands.
_FEWEST_LETTERS = 100


def is_a_script(rows: list[Utterance], recording: str) -> bool:
    """Says whether the rows of a file with no times are the script of the recording of its name."""
    return sum(len(row.text) for row in rows) >= _FEWEST_LETTERS and seconds_of(Path(recording)) > LONGEST


def cut_long_recordings(
    store: Store,
    settings: Settings,
    rows: list[Utterance],
    files: dict[str, TranscriptFile],
    scripts: set[str],
) -> list[Utterance]:
    """Returns the rows, with those of the files in `scripts` replaced by their sentences."""
    lexicon, by_file = settings.read_lexicon(), defaultdict(list)
    for row in rows:
        by_file[row.file].append(row)
    recordings: dict[str, Recording] = {}
    phrases: dict[str, list[Phrase]] = {}
    cues: dict[str, list[Utterance]] = {}
    for name, own in by_file.items():
        is_long = name in scripts or files[name].layout in (SRT, WEBVTT, WHISPER)
        if not (is_long and can_seek_in(Path(own[0].audio))):
            continue
        guesses: list[Piece] = []
        if name in scripts:
            phrases[name] = read_script(files[name], own, lexicon)
            words = [phrase.word for phrase in phrases[name]]
        else:
            said = [
                (row, spoken_sounds(row.text, lexicon)) for row in sorted(own, key=lambda row: row.start or 0)
            ]
            cues[name] = [row for row, sounds in said if sounds]
            guesses = [(_frames(row), sounds) for row, sounds in said if sounds]
            words = [Word(sounds, Ending.SENTENCE) for _, sounds in guesses]
        if words:
            audio, clip = Path(own[0].audio), Path(own[0].clip)
            read = partial(stream_mono, audio, RATE)
            recordings[name] = Recording(
                clip.name, store.digest(clip)[:32], read, seconds_of(audio), words, guesses
            )
    clips = [row for row in rows if row.audio and row.file not in recordings]
    cutter = Cutter(store, settings, [*recordings.values()], clips)
    for name, cutting in zip(recordings, cutter.cut(), strict=True):
        whole = by_file[name][0]
        if name in cues:
            for cut in cutting.cuts if cutting and cutting.is_trusted else ():
                cue = cues[name][cut.first]
                cue.start, cue.end = cut.start / FRAMES_A_SECOND, cut.end / FRAMES_A_SECOND
        elif cutting and cutting.is_trusted:
            by_file[name] = [*_sentences(whole, phrases[name], cutting)]
        else:
            whole.measured, by_file[name] = Measurement(duration=recordings[name].seconds), [whole]
            whole.drop(_why_not_cut(cutting, cutter.seconds))
    return [row for own in by_file.values() for row in own]


def _frames(cue: Utterance) -> Span:
    return Span(round((cue.start or 0) * FRAMES_A_SECOND), round((cue.end or 0) * FRAMES_A_SECOND))


def _why_not_cut(cutting: Cutting | None, seconds: float) -> str:
    if not cutting or seconds < FEWEST_SECONDS_TO_CUT:
        needed = FEWEST_SECONDS_TO_CUT // 60
        return f"{TOO_LITTLE_TO_CUT}: that needs {needed} minutes in all, and there are {seconds / 60:.1f}"
    if cutting.is_usable:
        return f"{TOO_LITTLE_TO_CUT}: {cutting.error_rate:.0%} of its sounds are still misheard"
    return f"{OTHER_SCRIPT}: its sentences were not found in it"


def _clock(frame: int) -> str:
    minutes, seconds = divmod(round(frame / FRAMES_A_SECOND), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _sentences(whole: Utterance, phrases: list[Phrase], cutting: Cutting) -> Iterator[Utterance]:
    """In the recording's order. What is left out is a dropped row, with its time."""

    def row_of(own: list[Phrase], line: int, span: Span | None) -> Utterance:
        row = replace(whole, line=line, text=" ".join(phrase.text for phrase in own), cells=[])
        if span:
            row.start, row.end = span.start / FRAMES_A_SECOND, span.end / FRAMES_A_SECOND
            row.id = f"{whole.id}_{row.start:.2f}"
        else:
            unread[line] += 1
            row.id = f"{whole.id}_line{line}" + (f"_{unread[line]}" if unread[line] > 1 else "")
            row.audio, row.start = "", None
        return row

    def left_out(first: int, last: int, frame: int, until: float) -> Iterator[Utterance]:
        while unscripted and unscripted[-1].start < until:
            span = unscripted.pop()
            row = row_of([], phrases[min(first, len(phrases) - 1)].line, span)
            row.measured = Measurement(duration=(span.end - span.start) / FRAMES_A_SECOND)
            row.drop(f"{UNSCRIPTED}: {_clock(span.start)} to {_clock(span.end)}")
            yield row
        for _, places in groupby(range(first, last), sentence_numbers.__getitem__):
            own = [phrases[at] for at in places]
            row = row_of(own, own[0].line, None)
            row.drop(f"{UNREAD}: it would be at {_clock(frame)}")
            yield row

    unread: Counter[int] = Counter()
    sentence_numbers = [0, *accumulate(phrase.word.ending == Ending.SENTENCE for phrase in phrases)]
    unscripted, done, frame = cutting.unscripted[::-1], 0, 0
    for cut in cutting.cuts:
        yield from left_out(done, cut.first, frame, cut.start)
        yield row_of(phrases[cut.first : cut.last], phrases[cut.first].line, Span(cut.start, cut.end))
        done, frame = cut.last, cut.end
    yield from left_out(done, len(phrases), frame, float("inf"))
