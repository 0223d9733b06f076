"""The review page's server, and the file of decisions that the audit obeys."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sinhala_assets import UserError
from sinhala_assets.corpus.review import Review, RowFinder, read_reviews, review_of, write_reviews
from sinhala_assets.corpus.utterance import Choice, Utterance, read_table
from sinhala_assets.serve.pages import pages_app
from sinhala_assets.store import Store
from sinhala_assets_tests.recordings import TEXTS, clips, write
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import speech_like, write_clip

CORRECTED = '=මම, "හෙට" <b>යනවා</b>'


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data")


def addresses(http, query=""):
    """Each clip's id and address, in the page's order."""
    return dict(re.findall(r'aria-label="(.*?)" data-address="(.*?)"', http.get(f"/review?{query}").text))


def decide(http, name, decision, correction=""):
    return http.put(
        f"{addresses(http)[name]}/decision", json={"decision": decision, "correction": correction}
    )


def test_every_clip_plays_and_the_next_audit_obeys(project, top):
    clips(top, "good.wav", "wrong.wav", "listed.wav", "legacy.wav")
    write_clip(top / "long.mp3", speech_like(70, 5))
    write_clip(top / "faint.flac", speech_like(1.6, 6) / 400)
    write_clip(top / "noisy.wav", speech_like(1.6, 7, noise=0.03))
    names = "good", "wrong", "listed", "long", "faint", "noisy", "absent"
    corpus = project.with_corpus(*(f"{n}|{TEXTS[0]}" for n in names), "legacy|uu wo f.or hkjd")
    project.set(audio=str(top), clip_list=str(write(top / "list", "exclude listed")))
    written, first = corpus.read_bytes(), project.run(job="audit").assets["corpus_audit"]
    saved = Path(first["page"]).read_text()
    assert (saved.count("<audio"), "5 of the 5 clips" in saved, "first 60 seconds" in saved) == (
        7,
        True,
        True,
    )

    with serving(pages_app(project.store)) as http:
        found = addresses(http)
        assert (set([*found][:3]), [*found][3:5], [*found][-1]) == (
            {"long", "faint", "legacy"},
            ["noisy", "absent"],
            "listed",
        )
        for name, seconds in (("long", 70.4), ("faint", 2), ("legacy", 2)):
            samples, rate = soundfile.read(io.BytesIO(http.get(found[name]).content))
            assert (len(samples) / rate, np.abs(samples).max() > 0.49) == (
                pytest.approx(seconds, abs=0.1),
                True,
            )
        assert http.get(found["long"], headers={"range": "bytes=100-199"}).status_code == 206

        for name, correction, cause in (
            ("long", "", "outside 0.3-30 s"),
            ("absent", "", "has no clip"),
            ("listed", "", "your clip list"),
            ("legacy", "", "Correct its text"),
            ("good", "uu wo f.or hkjd", "legacy FM font"),
            ("good", "...", "with words"),
        ):
            assert cause in decide(http, name, "keep", correction).json()["error"]["message"]
        assert not project.store.decisions.exists()
        for decision in (
            ("good", "drop"),
            ("good", ""),
            ("wrong", "drop"),
            ("noisy", "keep"),
            ("legacy", "keep", CORRECTED),
        ):
            answer = decide(http, *decision).json()
        assert ("<b>යනවා" in answer["html"], answer["progress"]) == (
            False,
            "Decided: 3. New since this audit: 3.",
        )
        for query, wanted in (
            ("status=flagged", ["noisy"]),
            ("reason=silent", ["faint"]),
            ("decision=corrected", ["legacy"]),
            ("decision=undecided&status=kept&find=goo", ["good"]),
            ("speaker=nobody&from=x", []),
        ):
            assert [*addresses(http, query)] == wanted

        second = project.run(job="audit").assets["corpus_audit"]
        rows = read_table(Path(second["path"])).set_index("id")
        assert [*rows["status"][["good", "wrong", "noisy", "legacy"]]] == ["kept", "dropped", "kept", "kept"]
        assert (rows["text"]["legacy"], rows["reason"]["wrong"]) == (CORRECTED, "dropped in your review")
        assert (corpus.read_bytes(), first["review"]) == (written, second["review"])
        assert first["review"] == "http://127.0.0.1:3100/review"
        assert "New since" not in http.get("/review").text
        # From the page of the first audit, which is still open.
        assert http.put(f"{found['legacy']}/decision", json={"decision": ""}).status_code == 200
        assert [review.id for review in read_reviews(project.store)] == ["wrong", "noisy"]


def test_the_pages_serve_nothing_else_and_to_nobody_else(tuned):
    with serving(pages_app(tuned.store)) as http:
        clip = next(iter(addresses(http).values()))
        audit = clip.rpartition("/")[0]
        for path in (
            f"{audit}/6",
            f"{audit}/-1",
            "/clips/%2e%2e/0",
            "/settings.toml",
            "/static/%2e%2e/guard.py",
            "/docs",
        ):
            assert http.get(path).status_code == 404, path
        for headers in ({"host": "evil.example"}, {"sec-fetch-site": "same-site", "sec-fetch-dest": "audio"}):
            assert [http.get(path, headers=headers).status_code for path in (clip, "/review")] == [403, 403]
        forged = http.put(
            f"{clip}/decision", json={"decision": "drop"}, headers={"origin": "http://evil.example"}
        )
        assert (forged.status_code, tuned.store.decisions.exists()) == (403, False)
        link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
        assert "Audit of the recordings" in http.get("/audit", headers=link).text
        assert "sinhala-assets evaluate" in http.get("/evaluation").text
        tuned.store.decisions.write_text("mine")
        assert "decisions.csv: has no header" in http.get("/review", headers=link).text
        assert (
            http.put(f"{clip}/decision", json={"decision": "drop"}).status_code,
            tuned.store.decisions.read_text(),
        ) == (400, "mine")


def test_a_decision_reaches_the_dataset_the_vocab_and_the_reference(tuned, cli):
    from sinhala_assets.corpus.arrow import read_split
    from sinhala_assets.corpus.standing import Standing, current_standing
    from sinhala_assets.train.models import find_finetuned

    with serving(pages_app(tuned.store)) as http:
        assert [decide(http, *one).status_code for one in (("c00", "drop"), ("c01", "keep", "ඔබ (මම)"))] == [
            200,
            200,
        ]
    standing = current_standing(tuned.store, tuned.settings(), find_finetuned(tuned.store, "default").clips)
    by_id = {clip.id: level for clip, level in standing.items()}
    assert (by_id["c00"], by_id["c01"]) == (Standing.DROPPED, Standing.UNCONFIRMED)
    assert tuned.run(settings={"compact_vocab": True}).ok
    run = tuned.materialize("training_dataset")
    folder = Path(run.assets["training_dataset"]["path"]).parent
    texts = [example.text for split in (folder, folder / "validation") for example in read_split(split)]
    assert (run.ok, len(texts), "ඔබ (මම)" in texts) == (True, 5, True)


def reviewed(store, rows):
    """Drops the first row and corrects the second."""
    write_reviews(
        store, [review_of(rows[0], store, Choice.DROP, ""), review_of(rows[1], store, Choice.KEEP, CORRECTED)]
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
    assert state(audited(batch(top / "one", seed=20))) == DECIDED, "cleaned or encoded again"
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

    review = review_of(cuts((10.0, 14.0))[0], store, Choice.DROP, "")
    assert RowFinder(cuts((6.0, 10.5), (10.2, 13.9), (14.0, 18.0)), store).find(review) == [1]


def test_a_cut_plays_as_its_span(project, top):
    samples = np.concatenate([speech_like(1.6, seed) for seed in range(3)])
    write_clip(top / "talk.flac", samples)
    project.set(
        corpus=[str(write(top / "talk.txt", *(f"{2 * n:f}\t{2 * n + 2:f}\t{TEXTS[n]}" for n in range(3))))]
    )
    project.run(job="audit")
    with serving(pages_app(project.store)) as http:
        played = soundfile.read(io.BytesIO(http.get(addresses(http)["talk_2.00"]).content))[0]
    assert np.corrcoef(played, samples[48000:96000])[0, 1] > 0.999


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
        (text.replace("මම", "මමම").encode("cp1252", "replace"), "lost its Sinhala"),
        (text.replace("drop", "dorp").encode(), "line 2 is no decision: 'dorp'"),
        (text.replace("1.5", "NaN").encode(), "its start is 'NaN'"),
        (text.replace("මම", "ම,ම").encode(), "10 cells"),
    ):
        store.decisions.write_bytes(saved)
        with pytest.raises(UserError, match=cause):
            read_reviews(store)
