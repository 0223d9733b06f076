"""A decision is about one take and one text, and its file outlasts a spreadsheet."""

import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sinhala_assets import UserError
from sinhala_assets.audio.io import resample
from sinhala_assets.audio.takes import fingerprint_of, is_same_take
from sinhala_assets.audit.decision_file import Review, read_reviews, write_reviews
from sinhala_assets.audit.review import RowFinder
from sinhala_assets.store import Store
from sinhala_assets.transcripts.utterance import Choice, Utterance
from sinhala_assets_tests.recordings import TEXTS, clips, write
from sinhala_assets_tests.support import speech_like, write_clip

CORRECTED = '=මම, "හෙට" <b>යනවා</b>'


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data")


def review_of(rows, at, store, decision, correction=""):
    return RowFinder(rows, store).review_of(at, decision, correction)


def reviewed(store, rows):
    """Drops the first row and corrects the second."""
    write_reviews(
        store, [review_of(rows, 0, store, Choice.DROP), review_of(rows, 1, store, Choice.KEEP, CORRECTED)]
    )


def state(rows):
    return [(row.decision, row.text == CORRECTED) for row in rows]


DECIDED, UNDECIDED = [("drop", False), ("keep", True), ("", False)], [("", False)] * 3


def batch(folder, seed=0, texts=TEXTS):
    for n in range(3):
        write_clip(folder / f"c{n}.wav", speech_like(1.6, seed + n))
    return write(folder / "metadata.csv", *(f"c{n}|{text}" for n, text in enumerate(texts)))


def test_decisions_follow_their_clips_and_no_others(audited, top, store):
    reviewed(store, audited(batch(top / "one")))
    batch(top / "two", seed=10)
    assert state(audited(top)) == DECIDED + UNDECIDED, "another reader, with the same names and texts"
    assert state(audited(top / "two")) == UNDECIDED
    for clip in top.glob("one/*.wav"):
        write_clip(clip.with_suffix(".mp3"), soundfile.read(clip)[0][1000:] / 2)
        clip.unlink()
    assert state(audited(top / "one")) == DECIDED, "cleaned or encoded again"
    shutil.rmtree(top / "one")
    assert state(audited(batch(top / "one", seed=20))) == UNDECIDED, "read again"
    assert state(audited(batch(top / "one", seed=20, texts=TEXTS[::-1][1:] + TEXTS[:1]))) == UNDECIDED, (
        "replaced"
    )
    edited = batch(top / "one", texts=[f"{text} ද" for text in TEXTS])
    assert state(audited(edited)) == [DECIDED[0], *UNDECIDED[1:]], "the transcript was corrected"
    batch(top / "one")
    assert state(audited(shutil.move(top / "one", top / "moved"))) == DECIDED


def test_a_decision_on_a_cut_survives_a_new_cut(store, top):
    (clip,) = clips(top, "talk.wav")

    def cuts(*spans):
        return [Utterance("talk.txt", 1, TEXTS[0], [], f"talk_{a}", "", a, b, clip, clip) for a, b in spans]

    review = review_of(cuts((10.0, 14.0)), 0, store, Choice.DROP)
    assert RowFinder(cuts((6.0, 10.5), (10.2, 13.9), (14.0, 18.0)), store).find(review).rows == [1]


cells = st.text(st.sampled_from("මක්‍ ,;|\"'=-#?a1\t\n"), max_size=12).map(lambda text: " ".join(text.split()))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(cells, cells, cells, st.none() | st.floats(0, 1e5)), max_size=3))
def test_the_file_gives_back_what_was_written(store, rows):
    reviews = [Review(Choice.KEEP, *texts, "/a, b.wav", start, start, 3, "s1e5") for *texts, start in rows]
    write_reviews(store, reviews)
    assert read_reviews(store) == reviews


def test_the_file_as_a_spreadsheet_saves_it(store):
    write_reviews(store, reviews := [Review(Choice.DROP, "c1", "", "මම", "/c1.wav", 1.5, 2.5, 3, "s12")])
    text = store.decisions.read_text(encoding="utf-8-sig")
    european = "My review;;\n" + text.replace(",", ";").replace(".5", ",5").replace("drop", "Drop") + ";;;\n"
    for saved in (european.encode(), text.replace(",", "\t").encode("utf-16")):
        store.decisions.write_bytes(saved)
        assert read_reviews(store) == reviews
    for saved, cause in (
        (text.replace("s12", "s13").encode("cp1252", "replace"), "lost the Sinhala of its text"),
        (text.replace("drop", "dorp").encode(), "line 2 is no decision: 'dorp'"),
        (text.replace("1.5", "NaN").encode(), "its start is 'NaN'"),
        (text.replace("මම", "ම,ම").encode(), "10 cells"),
    ):
        store.decisions.write_bytes(saved)
        with pytest.raises(UserError, match=cause):
            read_reviews(store)


def test_a_real_take_is_known_again_and_a_near_one_is_not(shared, tmp_path):
    for clip in sorted(shared.glob("speech/clips/*"))[:3]:
        samples, rate = soundfile.read(clip, dtype="float32")
        earlier = fingerprint_of(samples, rate)
        cleaned = write_clip(tmp_path / "clean.mp3", np.pad(np.diff(samples), 4321), rate)
        assert is_same_take(earlier, *soundfile.read(cleaned, dtype="float32"))
        assert not is_same_take(earlier, resample(samples, rate, int(1.04 * rate)), rate)


@pytest.mark.parametrize("removal", ["its row", "its folder"])
def test_dropping_a_duplicate_never_drops_its_original(audited, top, store, removal):
    batch(top / "one")
    shutil.copytree(top / "one", top / "two")
    rows = audited(top)
    assert rows[3].reason == "duplicate: the same audio and text as one/metadata.csv line 1"
    write_reviews(store, [review_of(rows, 3, store, Choice.DROP)])
    assert [row.decision for row in audited(top)][::3] == ["", "drop"]
    if removal == "its row":
        write(top / "two/metadata.csv", f"c1|{TEXTS[1]}")
    else:
        shutil.rmtree(top / "two")
    assert {row.decision for row in audited(top)} == {""}


def test_a_row_that_is_there_twice(audited, top, store):
    clips(top, "a.wav", "b.wav")
    a, b = f"a|{TEXTS[0]}", f"b|{TEXTS[1]}"
    rows = audited(write(top / "list.csv", a, a, b))
    write_reviews(store, [review_of(rows, 1, store, Choice.DROP)])
    assert [row.decision for row in audited(write(top / "list.csv", b, a, a))] == ["", "", "drop"]
    assert [row.status for row in audited(write(top / "list.csv", a, b))] == ["kept", "kept"]
    write_reviews(store, [review_of(rows, 0, store, Choice.DROP)])
    assert [row.status for row in audited(write(top / "list.csv", a, a, b))] == ["dropped", "dropped", "kept"]


def test_what_a_code_page_lost_comes_back_and_the_edits_stay(store, log_records):
    first = Review(
        Choice.KEEP, "0013", "“ශ්‍රී” ලංකාව", "මම", "/හඬ/0013.wav", None, None, 1, "s1", {"සටහන": "බල්ලා"}
    )
    write_reviews(store, [first, first._replace(line=2, sound="s2"), first._replace(line=3, sound="s3")])
    *kept, _ = store.decisions.read_text(encoding="utf-8-sig").replace(",0013,", ",13,").splitlines()
    saved = "\r\n".join([*kept[:2], kept[2].replace("keep", "drop")])
    store.decisions.write_bytes(saved.encode("cp1252", "replace"))
    for _ in range(2):
        assert read_reviews(store) == [first, first._replace(decision="drop", line=2, sound="s2")]
    assert "is restored" in log_records[-1]
    store.decisions.write_bytes(saved.replace("ලංකාව", "රට", 1).encode("cp1252", "replace"))
    with pytest.raises(UserError, match=r"line 2 lost the Sinhala of its correction.* its last good state"):
        read_reviews(store)
