"""The audit listens. The speech here has a chord for each sound, so that a head learns it in seconds."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from sinhala_assets import UserError, Voice, open_weights
from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.audit.examples import TrainingExample, still_serve
from sinhala_assets.audit.listening import open_listener, read_examples
from sinhala_assets.evaluate.scores import Recognisers, listeners_error_rate
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.store import Store
from sinhala_assets_tests.chords import say, sentence
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import free_port
from sinhala_assets_tests.support import flip_bit, normal


@pytest.fixture
def audit(cli, project, tmp_path, monkeypatch):
    """Sixty sentences of one length. Returns the command's result for the given texts by row number."""
    monkeypatch.setattr("sinhala_assets.audit.examples.FEWEST_SECONDS", 60)
    monkeypatch.setattr("sinhala_assets.listen.listener._FEWEST_STEPS", 120)
    monkeypatch.setattr("sinhala_assets.listen.head._FRAMES_A_STEP", 400)
    for n in range(60):
        say(tmp_path / f"wavs/c{n}.wav", sentence(n))
    project.set(audio=str(tmp_path / "wavs"), listener="mel")

    def run(texts=(), *flags):
        rows = {n: sentence(n) for n in range(60)} | dict(texts)
        project.with_corpus(*(f"c{n}|{text}" for n, text in rows.items()))
        return cli("audit", "--data-dir", project.root, "--json", *flags)

    return run


def dropped(result):
    return {Path(row["clip"]).stem: row["reason"] for row in result.json["dropped"]}


def test_wrong_texts_are_dropped_and_small_changes_need_no_learning(audit, project, tmp_path, monkeypatch):
    monkeypatch.setattr("sinhala_assets.listen.listener._FEWEST_STEPS", 250)
    words = sentence(2).split()
    wrong = {1: sentence(99), 2: " ".join([words[0], "කුකිලු", *words[2:]]), 3: sentence(3).partition(" ")[2]}
    say(tmp_path / "wavs/c60.wav", f"{sentence(60)} තුන")
    say(tmp_path / "wavs/c61.wav", f"{sentence(61)} ගුගලි")
    first = audit(wrong | {60: f"{sentence(60)} 3", 61: f"{sentence(61)} Google"})
    assert (first.status, list(dropped(first)), first.json["flagged"]) == (0, ["c1", "c2", "c3"], [])
    assert (dropped(first)["c1"], "කුකිලු" in dropped(first)["c2"]) == (
        "does not say its text: it says something else",
        True,
    )
    assert (first.json["listener"]["features"], first.json["listener"]["error_rate"] < 0.1) == ("mel", True)
    table = pd.read_parquet(first.json["utterances"])
    assert (table["heard"][0], table["misfit"][0] < 14 < table["misfit"][1]) == (sentence(0), True)
    assert f"heard: {table['heard'][2]}" in Path(first.json["page"]).read_text()
    assert re.search("<mark>[^<]*කුකිලු[^<]*</mark>", Path(first.json["page"]).read_text())
    assert ([*table["doubted"][0]], [*table["doubted"][1]]) == ([0, 0], [0, 4])
    assert project.stale() == []

    # One text is corrected, one is overruled, and a number was not read as it is written.
    (mine := tmp_path / "mine.txt").write_text("keep c3\n")
    second = audit(wrong | {1: sentence(1), 60: f"{sentence(60)} 100"}, "--clip-list", mine)
    assert (second.json["assets"]["sinhala_listener"]["reused"], list(dropped(second))) == (
        True,
        ["c2", "c60"],
    )

    said = project.store.builds("corpus_audit")[0].state.verdicts["text_matches_audio"].message
    assert re.match("58 clips say their texts, and 2 that do not are dropped. You kept 1 clip that", said)

    # A slip of a few rows drops them, and is named.
    assert audit({n: sentence(n - 2) for n in range(20, 28)}).status == 0
    slipped = project.run(job="audit")
    assert "(offset +2)" in slipped.checks["corpus_audit.text_matches_audio"].description


@pytest.mark.large
def test_learning_is_seeded_and_a_sentence_is_judged_by_the_other_head(audit, project, tmp_path, monkeypatch):
    say(tmp_path / "wavs/c60.wav", sentence(5) + " ")
    result = audit({60: sentence(5)}).json
    lessons = read_examples(project.store.builds("sinhala_listener")[0])
    assert len({(lesson.sentence, lesson.head) for lesson in lessons}) == len(lessons) - 1
    listener, row = project.store.builds("sinhala_listener")[0], pd.read_parquet(result["utterances"]).iloc[0]
    hear, heads = open_listener(listener, Encoder("mel")), []
    with monkeypatch.context() as patch:
        patch.setattr("sinhala_assets.listen.listener.Listener.hear", lambda *given: heads.append(given[-1]))
        hear(np.zeros(16000, np.float32), row["spoken"], row["digest"])
    assert heads == [1 - lesson.head for lesson in lessons if lesson.audio == row["digest"]]
    shutil.rmtree(project.root / "builds")
    assert audit({60: sentence(5)}).json["assets"] == result["assets"]


def test_texts_that_cannot_be_learnt_block(audit, project):
    result = audit({n: sentence(n + 1000) for n in range(60)})
    assert (result.status, "no text could be learnt" in result.err) == (1, True)
    assert (
        "as if they had other texts"
        in project.check("sinhala_listener", "learnt_the_speech").failed.popitem()[1]
    )
    assert audit().status == 0


@pytest.mark.large
def test_a_batch_that_misfits_blocks_and_its_offset_is_named(audit, project, tmp_path):
    for n in range(12):
        say(tmp_path / f"two/n{n}.wav", sentence(100 + n))
    (second := tmp_path / "two/list.txt").write_text(
        "".join(f"n{n}|{sentence(101 + n)}\n" for n in range(12))
    )
    assert audit().status == 0
    result = audit((), "--corpus", *project.settings().corpus, second)
    assert result.status == 1
    assert "12 of the 12 clips of list.txt do not say their texts" in result.err
    assert "(offset -1)" in result.err


def test_a_new_speaker_or_much_more_speech_is_learnt():
    def lessons(numbers, speaker="a", folder="one", text=""):
        return [TrainingExample(f"{n}", f"{n}{text}", speaker, folder, 6.0, n % 2) for n in numbers]

    then = lessons(range(100))
    assert still_serve(then, then + lessons(range(100, 110), folder="two"))
    assert still_serve(then, then[5:] + lessons(range(5), text="corrected"))
    assert not still_serve(then, then + lessons([100], speaker="b"))
    assert not still_serve(then, then + lessons(range(100, 160)))
    assert not still_serve(then, then + lessons(range(100, 140), folder="two"))
    assert not still_serve(then, then[30:] + lessons(range(30), text="corrected"))


def test_with_too_little_speech_it_says_how_much_is_needed(ready, hub):
    run = ready.run(job="audit")
    assert (run.ok, hub.requests) == (True, [])
    assert "needs 8 minutes of speech" in run.failed["sinhala_listener.learnt_the_speech"]


@pytest.mark.large
def test_offline_it_goes_on_with_mel_and_says_so(audit, project, monkeypatch, hub):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    result = audit((), "--listener", "openai/whisper-tiny")
    assert (result.status, result.json["listener"]["features"]) == (0, "mel")
    assert "openai/whisper-tiny is not available" in result.err
    assert "Check --listener and the connection" in audit((), "--listener", "someone/whisper").err


def test_an_encoder_from_a_folder_or_the_hub_is_kept(tmp_path, hub, stand_in):
    names = ("conv1.weight", "embed_positions.weight", *(f"layers.{n}.fc1.weight" for n in range(8)))
    (folder := tmp_path / "whisper").mkdir()
    save_file(
        {f"model.{part}.{name}": normal(2, 2) for part in ("encoder", "decoder") for name in names},
        folder / "model.safetensors",
    )
    hub.commit({"model.safetensors": (folder / "model.safetensors").read_bytes()})
    store = Store(tmp_path / "data")
    local, remote = find_encoder(store, str(folder)), find_encoder(store, REPO)
    assert sorted(open_weights(local.path).names()) == sorted(names[:8])
    hub.requests.clear()
    assert (find_encoder(store, REPO), hub.requests) == (remote, [])
    flip_bit(remote.path, -1)
    assert find_encoder(store, REPO).path.read_bytes() == local.path.read_bytes()
    with pytest.raises(UserError, match="is not a Whisper model"):
        find_encoder(store, str(stand_in))


@pytest.mark.large
def test_the_error_rate_orders_real_speech_damaged_speech_and_the_stand_in(
    cli, audit, project, in_process, tmp_path, monkeypatch
):
    assert (
        audit().status
        == cli("finetune", "--data-dir", project.root, "--updates", 1, "--batch-frames", 300).status
        == 0
    )
    result = cli("evaluate", "--data-dir", project.root, "--sentences", 2, "--json").json
    assert (result["real_error_rate"] < 0.1, result["models"][1]["error_rate"] > 0.7) == (True, True)
    assert "the listener mishears" in result["verdict"]
    assert list(result["models"][1]["error_rates"]) == ["7", "16", "32"]
    export = "export", "--data-dir", project.root, "--output", tmp_path / "voice"
    assert (cli(*export).status, Voice.load(tmp_path / "voice").synthesizer.steps) == (0, 32)
    monkeypatch.setattr(
        "sinhala_assets.evaluate.verdict.fewest_steps", lambda score, _: min(score.error_rates)
    )
    assert "It speaks in 7 steps" in cli(*export).out
    voice = Voice.load(tmp_path / "voice")
    assert np.array_equal(voice.speak("මම").samples, voice.speak("මම", steps=7).samples)

    recognisers = Recognisers(
        listener=open_listener(project.store.builds("sinhala_listener")[0], Encoder("mel"))
    )
    a, b, c, d = sentence(7).split()
    rates = []
    for words in ((a, b, c, d), (a, c, d), (d, c, b, a)):
        say(tmp_path / "said.wav", " ".join(words))
        rates.append(
            listeners_error_rate([recognisers.hear(resample(*read_clip(tmp_path / "said.wav")), sentence(7))])
        )
    assert rates[0] < 0.1 < rates[1] < rates[2] < result["models"][1]["error_rate"]
