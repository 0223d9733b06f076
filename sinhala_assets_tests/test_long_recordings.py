"""Long recordings are cut by their scripts, and subtitles' times are tightened."""

import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sinhala_assets import UserError
from sinhala_assets.listen.cuts import Ending, Word, cut_recording
from sinhala_assets.listen.first_guess import guess_spans
from sinhala_assets.listen.pauses import pause_lengths
from sinhala_assets.listen.phonemes import PHONEMES, listener_phonemes
from sinhala_assets.serve.pages import pages_app
from sinhala_assets.text.documents import read_paragraphs
from sinhala_assets_tests.chords import chords, sentence
from sinhala_assets_tests.recordings import write
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import write_clip


def text(n):
    return sentence(n, random.Random(n).randint(2, 7)) + "."


def record(path, texts):
    """Returns each text's start and end."""
    draw, parts, times = np.random.default_rng(0), [], {}
    for said in texts:
        parts += [np.zeros(int(16000 * draw.uniform(0.4, 0.8))), chords(said)]
        times[said] = sum(map(len, parts[:-1])) / 16000, sum(map(len, parts)) / 16000
    samples = np.concatenate([*parts, np.zeros(8000)])
    write_clip(path, samples + 1e-3 * draw.standard_normal(len(samples)), 16000)
    return times


def write_docx(path, body):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "word/document.xml", f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
        )
    return path


def holds(row, span):
    return span[0] - 0.3 < row.start <= span[0] + 0.02 and span[1] - 0.02 <= row.end < span[1] + 0.3


@pytest.fixture
def audit(cli, project, tmp_path, monkeypatch):
    for module in ("cutting", "long_recordings"):
        monkeypatch.setattr(f"sinhala_assets.segments.{module}.FEWEST_SECONDS_TO_CUT", 60)
    monkeypatch.setattr("sinhala_assets.listen.cutter._STEPS", (150,))
    monkeypatch.setattr("sinhala_assets.listen.head._FRAMES_A_STEP", 400)
    project.set(corpus=[str(tmp_path / "scripts")], audio=str(tmp_path / "talks"), listener="mel")
    (tmp_path / "scripts").mkdir()
    return lambda *flags: cli("audit", "--data-dir", project.root, "--json", *flags)


def test_a_script_becomes_rows_and_later_changes_need_no_learning(audit, project, tmp_path, monkeypatch):
    read = [text(n) for n in range(44)]
    times = record(tmp_path / "talks/talk.flac", [text(100), text(101), *read])
    script = [*read[:10], text(200), text(201), *read[10:20], *read[21:]]
    write(tmp_path / "scripts/talk.txt", *(" ".join(script[at : at + 4]) for at in range(0, len(script), 4)))
    result = audit()
    table = pd.read_parquet(result.json["utterances"])
    kept = table[table["status"] != "dropped"]
    assert (result.status, list(kept["text"])) == (0, [*read[:20], *read[21:]])
    assert all(holds(row, times[row.text]) and row.id == f"talk_{row.start:.2f}" for row in kept.itertuples())
    left_out = [(row["line"], row["reason"]) for row in result.json["dropped"]]
    assert left_out == [
        (1, f"not in the script: 0:00:00 to 0:00:{times[text(101)][1] + 0.24:02.0f}"),
        *[(3, f"not read: it would be at 0:00:{times[read[9]][1] + 0.24:02.0f}")] * 2,
        (6, left_out[3][1]),
    ]
    assert table["id"].is_unique
    assert holds(table[table["text"] == ""].iloc[1], times[read[20]])
    assert left_out[3][1] in Path(result.json["page"]).read_text()

    assert {"asset": "corpus_segments", "name": "follows_its_script", "passed": True} in result.json["checks"]
    with serving(pages_app(project.store)) as http:
        page = http.get("/segments").text
        assert ("talk.flac: 43, with" in page, "Not read: 2." in page, read[0] in page) == (True, True, True)
        http.put(
            re.findall('data-address="(.*?)"', http.get("/review").text)[-1] + "/decision",
            json={"decision": "drop"},
        )
    with monkeypatch.context() as patch:
        patch.delattr("sinhala_assets.segments.cutting.Cutter.cut")
        reused = {name: asset["reused"] for name, asset in audit().json["assets"].items()}
    assert (reused["corpus_segments"], reused["corpus_audit"]) == (True, False)
    project.store.decisions.unlink()

    # The script is corrected, and a Word script, subtitles and a wrong script are added.
    monkeypatch.setattr("sinhala_assets.listen.cutter._STEPS", ())
    write(tmp_path / "scripts/talk.txt", "".join(read))
    more = {name: [text(first + n) for n in range(16)] for name, first in (("word", 300), ("film", 400))}
    for name, texts in more.items():
        times |= record(tmp_path / f"talks/{name}.mp3", texts)
    write_docx(
        tmp_path / "scripts/word.docx", "".join(f"<w:p><w:t>{said[:-1]}</w:t></w:p>" for said in more["word"])
    )
    cues = ((max(0, times[said][0] - 0.9), times[said][1] - 0.5, said) for said in more["film"])
    write(tmp_path / "scripts/film.srt", *(f"00:{a:06.3f} --> 00:{b:06.3f}\n{said}\n" for a, b, said in cues))
    table = pd.read_parquet(audit().json["utterances"])
    kept = table[table["status"] != "dropped"]
    assert [said.strip(".") + "." for said in kept["text"]] == [*more["film"], *read, *more["word"]]
    assert all(holds(row, times[row.text.strip(".") + "."]) for row in kept.itertuples())
    assert kept["id"].iloc[1] == f"film_{times[more['film'][1]][0] - 0.9:.2f}"

    write_docx(
        tmp_path / "scripts/word.docx", f"<w:p><w:t>{' '.join(map(text, range(500, 516)))}</w:t></w:p>"
    )
    result = audit()
    assert (result.status, "its script were not found in word.mp3" in result.err) == (1, True)
    assert "follows_its_script: word.mp3 was not cut (does not follow its script" in result.err

    (tmp_path / "scripts/word.docx").unlink()
    for script, fault in ((read[:30], "s of talk.flac are not in"), ([*read, *more["word"]], "16 sentences")):
        write(tmp_path / "scripts/talk.txt", *script)
        assert fault in project.materialize("corpus_segments").failed["corpus_segments.follows_its_script"]


def test_too_little_speech_is_not_cut_on_a_guess(audit, tmp_path):
    record(tmp_path / "talks/talk.flac", read := [text(n) for n in range(16)])
    write(tmp_path / "scripts/talk.txt", *read)
    result = audit()
    assert result.status != 0
    assert (
        "talk.flac: too little speech to cut it: that needs 1 minutes in all, and there are 0." in result.err
    )


def heard(said, draw, errors=0.1):
    """The scores, levels and spans of these strings of sounds, with a pause around each."""
    classes, levels, spans = [0] * 25, [-60] * 25, []
    for sounds in said:
        start = len(classes)
        for sound in sounds:
            classes += [
                0,
                0,
                PHONEMES.index(draw.choice(PHONEMES) if draw.random() < errors else sound) + 1,
                0,
            ]
        spans.append((start, len(classes)))
        classes += [0] * (pause := draw.randint(10, 40))
        levels += [-20] * 4 * len(sounds) + [-60] * pause
    return (
        np.log(np.eye(len(PHONEMES) + 1, dtype=np.float32)[classes] + 1e-3),
        np.array(levels, np.float32),
        spans,
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_sentences_may_be_unread_or_unscripted(seed):
    draw = random.Random(seed)
    sounds = [listener_phonemes(text(1000 * seed + n)) for n in range(60)]
    # As a chapter is of a book, with more script around it than any band holds.
    book = [listener_phonemes(text(9000 + n)) for n in range(400 * (seed == 0))]
    fates = draw.choices(("both", "unread", "unscripted"), (6, 1, 1), k=len(sounds))
    said = [own for own, fate in zip(sounds, fates, strict=True) if fate != "unread"]
    script = [
        *book[:200],
        *(own for own, fate in zip(sounds, fates, strict=True) if fate != "unscripted"),
        *book[200:],
    ]
    scores, levels, spans = heard(said, draw)
    cutting = cut_recording(scores, levels, [Word(own, Ending.SENTENCE) for own in script])
    assert [script[cut.first] for cut in cutting.cuts] == [own for own in said if own in script]
    for cut in cutting.cuts:
        start, end = spans[said.index(script[cut.first])]
        assert (start - 12 <= cut.start < start, end < cut.end <= end + 12) == (True, True)
    for own, (start, end) in zip(said, spans, strict=True):
        assert (own not in script) == any(a <= start and end <= b for a, b in cutting.unscripted)


@pytest.mark.parametrize("clauses", [3, 12])
def test_a_long_sentence_is_cut_at_its_clauses(clauses):
    parts = [sentence(n, 11).split() for n in range(2 * clauses)]
    words = [Word(listener_phonemes(word), Ending.WORD) for part in parts for word in part]
    # The reader also pauses in the middle of each clause, where no comma is.
    for at in range(21, len(words), 22):
        words[at] = words[at]._replace(ending=Ending.CLAUSE if at + 1 < len(words) else Ending.SENTENCE)
    cuts = cut_recording(
        *heard([listener_phonemes("".join(part)) for part in parts], random.Random(0))[:2], words
    ).cuts
    assert [cut.first for cut in cuts] == [0, *(cut.last for cut in cuts[:-1])]
    assert (cuts[-1].last, {cut.last % 22 for cut in cuts}) == (len(words), {0})
    assert (max(cut.end - cut.start for cut in cuts) <= 1500, len(cuts) <= clauses) == (True, True)


def test_sibilants_place_sentences_of_one_length():
    draw = random.Random(0)
    said = ["".join(draw.choices("කමරනලස", (3, 3, 3, 3, 3, 2), k=80)) for _ in range(30)]
    scores, levels, spans = heard(said, draw, errors=0)
    hiss = np.where(scores.argmax(axis=1) == PHONEMES.index("ස") + 1, 10, -20).astype(np.float32)
    hiss += np.random.default_rng(0).random(len(hiss))
    guessed = guess_spans(pause_lengths(levels), hiss, said[4:], 1)
    assert [
        guessed[at].start < start and end < guessed[at].end <= end + 40
        for at, (start, end) in enumerate(spans[4:])
    ] == [True] * 26


def test_silence_and_a_moment_of_sound_give_no_cuts():
    for frames in (2, 3000):
        scores, levels = (
            np.log(np.eye(len(PHONEMES) + 1, dtype=np.float32)[[0] * frames] + 1e-3),
            np.full(frames, -100.0),
        )
        assert not cut_recording(scores, levels, [Word("කඅමඅලඅ", Ending.SENTENCE)]).is_usable
        assert guess_spans(pause_lengths(levels), levels, ["කඅමඅලඅ"], 1) == {}


def test_a_word_document_is_read_as_it_is_shown(tmp_path):
    body = (
        "<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>අ</w:t></w:r><w:ins><w:t>ද</w:t></w:ins>"
        "<w:del><w:delText>ය</w:delText></w:del><w:tab/><w:t>වැසි</w:t></w:p><w:p/>"
        "<w:tbl><w:tr><w:tc><w:p><w:t>හෙට</w:t><w:br/><w:t>පායයි</w:t></w:p></w:tc></w:tr></w:tbl>"
    )
    assert read_paragraphs(write_docx(tmp_path / "a.docx", body)) == [(1, "අද වැසි"), (3, "හෙට"), (3, "පායයි")]
    for path in (write(tmp_path / "b.docx", "text"), write_docx(tmp_path / "c.docx", "<w:p>")):
        with pytest.raises(UserError, match=r"is no readable \.docx"):
            read_paragraphs(path)
