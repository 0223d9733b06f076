"""The review page's server, and the file of decisions that the audit obeys."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sinhala_assets.audit.decision_file import read_reviews
from sinhala_assets.audit.table import read_table
from sinhala_assets.serve.pages import pages_app
from sinhala_assets_tests.recordings import TEXTS, clips, write
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import speech_like, write_clip

CORRECTED = '=මම, "හෙට" <b>යනවා</b>'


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
        assert first["review"].startswith("http://127.0.0.1:3100/review?")
        page = http.get("/review").text
        assert ("New since" in page, re.findall(r"kept</b>\s*kept", page)) == (False, [])
        assert [*addresses(http, "order=read")] == [*names, "legacy"]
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
    from sinhala_assets.dataset.arrow import read_split
    from sinhala_assets.export.reference_choice import still_accepted
    from sinhala_assets.train.models import find_finetuned

    with serving(pages_app(tuned.store)) as http:
        assert [decide(http, *one).status_code for one in (("c00", "drop"), ("c01", "keep", "ඔබ (මම)"))] == [
            200,
            200,
        ]
    trained = find_finetuned(tuned.store, "default").clips
    accepted = still_accepted(tuned.store, tuned.settings(), trained)
    assert sorted(clip.id for clip in trained if clip not in accepted) == ["c00", "c01"]
    assert tuned.run(settings={"compact_vocab": True}).ok
    run = tuned.dataset()
    folder = Path(run.assets["training_dataset"]["path"]).parent
    texts = [example.text for split in (folder, folder / "validation") for example in read_split(split)]
    assert (run.ok, len(texts), "ඔබ (මම)" in texts) == (True, 5, True)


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


def test_a_second_tab_cannot_erase_what_it_has_not_seen(tuned):
    with serving(pages_app(tuned.store)) as http:
        address = f"{addresses(http)['c00']}/decision"
        assert http.put(address, json={"decision": "keep", "correction": "ඔබ", "seen": ["", ""]}).is_success
        late = http.put(address, json={"decision": "keep", "correction": "", "seen": ["", ""]})
        assert (late.status_code, "ඔබ" in late.json()["html"]) == (409, True)
        assert http.put(address, json={"decision": "keep"}).is_success
    assert [review.correction for review in read_reviews(tuned.store)] == ["ඔබ"]


def test_the_users_own_column_outlasts_every_click(tuned):
    with serving(pages_app(tuned.store)) as http:
        decide(http, "c00", "drop")
        header, row = tuned.store.decisions.read_text(encoding="utf-8-sig").splitlines()
        tuned.store.decisions.write_text(f'{header},My note\n{row},"a dog,\nbarking"\n')
        for click in (("c01", "drop"), ("c00", "keep"), ("c00", "")):
            assert decide(http, *click).is_success
        assert "Decided: 1." in http.get("/review").text
    notes = {review.id: (review.decision, review.notes["My note"]) for review in read_reviews(tuned.store)}
    assert notes == {"c00": ("", "a dog,\nbarking"), "c01": ("drop", "")}


def test_the_page_says_why_a_new_take_is_undecided(project, top):
    clips(top, "c0.wav")
    project.with_corpus(f"c0|{TEXTS[0]}")
    project.set(audio=str(top))
    project.run(job="audit")
    with serving(pages_app(project.store)) as http:
        decide(http, "c0", "drop")
        write_clip(top / "c0.wav", speech_like(1.6, 5))
        assert project.run(job="audit").assets["corpus_audit"]["kept"] == 1
        assert "This is a new take.</b> You dropped the earlier one" in http.get("/review").text


def test_a_dropped_clip_is_no_reference_whatever_a_spreadsheet_made_of_its_id(project, top, in_process):
    from sinhala_assets.export.reference_choice import still_accepted
    from sinhala_assets.train.models import find_finetuned

    clips(top, "0011.wav", "0012.wav", "0013.wav")
    project.with_corpus(*(f"001{n}|{text}" for n, text in enumerate(TEXTS, 1)))
    project.set(audio=str(top), write_pt=False)
    assert (project.run().ok, project.train(updates=1).ok) == (True, True)
    with serving(pages_app(project.store)) as http:
        decide(http, "0013", "drop")
    decisions = project.store.decisions
    decisions.write_bytes(decisions.read_bytes().replace(b",0013,", b",13,"))
    (project.store.state / "review/decisions.csv").unlink()
    # The dataset still has the take that was dropped.
    for seed in (2, 9):
        write_clip(top / "0013.wav", speech_like(1.6, seed))
        trained = find_finetuned(project.store, "default").clips
        accepted = still_accepted(project.store, project.settings(), trained)
        assert [clip.id for clip in trained if clip not in accepted] == ["0013"]
