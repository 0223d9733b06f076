"""A fine-tune owns its speakers, its settings and the record of what each save was trained on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sinhala_assets.files import is_locked
from sinhala_assets.store.trained_data import list_clips
from sinhala_assets.train.own_settings import own_settings
from sinhala_assets_tests.support import speech_like, write_clip


def record(folder, speaker, count=5, first=0):
    """Adds a speaker's rows to folder/metadata.csv. A text's first letter tells whose it is."""
    letter = {"amal": "අ", "bimal": "බ", "<i>chamal": "ච"}[speaker]
    with (folder.mkdir(exist_ok=True) or folder / "metadata.csv").open("a", encoding="utf-8") as file:
        for n in range(first, first + count):
            text = letter + "".join(np.random.default_rng(n).choice([*"කගටතනපමයරල"], 5 + n % 4))
            write_clip(folder / f"wavs/{n:04}.wav", speech_like(len(text) / 10, n + ord(letter), edges=0.1))
            file.write("id|text|speaker\n" * (not file.tell()) + f"{n:04}|{text}|{speaker}\n")
    return folder / "metadata.csv"


@pytest.fixture
def finetune(cli, project, in_process):
    project.set(updates=1, batch_frames=120, write_pt=False, keep_builds=1)

    def run(*flags, status=0):
        result = cli("finetune", "--data-dir", project.root, *flags)
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def export(cli, project, tmp_path):
    def run(*flags):
        result = cli("export", "--data-dir", project.root, "--output", tmp_path / "voice", *flags)
        if result.status:
            return result.err
        read = {
            name: (tmp_path / "voice" / name).read_text()
            for name in ("reference.txt", "README.md", "manifest.json")
        }
        return json.loads(read["manifest.json"])["training"] | {
            "text": read["reference.txt"].strip(),
            "card": read["README.md"],
        }

    return run


def last_job(project, name):
    job = json.loads((project.root / "finetunes" / name / "trainer/job.json").read_text())
    clips = list_clips(project.store.open("training_dataset", Path(job["dataset"]).name))
    return job | {"speakers": {clip.speaker for clip in clips}}


@pytest.mark.large
def test_another_fine_tune_does_not_change_how_one_resumes(finetune, export, project, tmp_path):
    record(tmp_path / "one", "amal", 6)
    corpus = record(tmp_path / "one", "bimal", 4, first=6)
    finetune("--name", "a", "--corpus", corpus, "--learning-rate", 1e-4)
    finetune("--name", "b", "--speaker", "bimal", "--learning-rate", 2e-4, "--batch-frames", 150)
    finetune("--name", "c", "--corpus", record(tmp_path / "two", "<i>chamal"))
    assert last_job(project, "c")["speakers"] == {"<i>chamal"}, "a new fine-tune inherits no speaker"

    finetune("--name", "a", "--updates", 2)
    job = last_job(project, "a")
    assert (job["speakers"], job["learning_rate"], job["batch_frames"]) == ({"amal", "bimal"}, 1e-4, 120)
    assert (export()["reference_speaker"], export("--name", "b")["reference_speaker"]) == ("amal", "bimal")

    # The step alone would get a's dataset.
    alone = project.materialize("finetuned_model", settings={"name": "b", "updates": 2})
    assert "Run the job finetune" in alone.error
    assert project.train(name="b", updates=2).ok
    assert (last_job(project, "b")["speakers"], last_job(project, "b")["learning_rate"]) == ({"bimal"}, 2e-4)

    # An edit of settings.toml counts, but not for the speakers.
    project.set(updates=3, speaker=["amal"])
    finetune()
    assert (last_job(project, "b")["updates"], last_job(project, "b")["speakers"]) == (3, {"bimal"})


@pytest.mark.large
def test_removing_another_fine_tune_does_not_change_how_one_resumes(tuned):
    own = own_settings(tuned.store, {})
    assert tuned.train(name="b", updates=1, learning_rate=0.002).ok
    shutil.rmtree(tuned.root / "finetunes/b")
    assert own_settings(tuned.store, {"name": "default"}) == own


def test_the_job_dataset_follows_the_settings_and_not_a_fine_tune(tuned, tmp_path):
    record(tmp_path / "one", "amal")
    corpus = record(tmp_path / "one", "bimal", first=5)
    own = tuned.settings()
    first = tuned.dataset().assets["training_dataset"]["path"]
    for settings in ({"corpus": str(corpus), "speaker": "bimal"}, None):
        made = tuned.run(job="dataset", settings=settings).assets["training_dataset"]["path"]
        clips = list_clips(tuned.store.open("training_dataset", Path(made).parent.name))
        assert {clip.speaker for clip in clips} == {"bimal"}
    assert tuned.check("training_dataset", "loads_in_f5_tts").failed == {}
    # The other corpus's held-out sentences do not change the fine-tune's dataset.
    assert tuned.dataset(corpus=own.corpus, speaker=[]).assets["training_dataset"]["path"] == first


def test_a_moved_data_folder_has_the_same_data(tuned):
    assert "warning" not in tuned.train().assets["finetuned_model"]
    assert "on other data" in tuned.train(even_level=False).assets["finetuned_model"]["warning"]


def test_the_step_alone_resumes_on_its_own_dataset(tuned):
    resumed = tuned.materialize("finetuned_model", settings={"updates": 5})
    assert (resumed.error, resumed.assets["finetuned_model"]["updates"]) == ("", 5)
    (dataset,) = tuned.store.builds("training_dataset")
    assert tuned.store.input_of(dataset, "corpus_audit").key == tuned.store.latest()["corpus_audit"]


def test_each_speaker_is_held_out_and_can_be_chosen(cli, finetune, export, project, tmp_path):
    record(tmp_path / "one", "amal", 22)
    finetune("--corpus", record(tmp_path / "one", "bimal", 18, first=22))
    clips = list_clips(project.store.builds("training_dataset")[0])
    assert sorted(clip.speaker for clip in clips if clip.held_out) == ["amal", "bimal"]
    voices = [export(*flags) for flags in ((), ("--speaker", "bimal"))]
    assert [(voice["reference_speaker"], voice["text"][0]) for voice in voices] == [
        ("amal", "අ"),
        ("bimal", "බ"),
    ]
    assert project.settings().speaker == []
    speak = "speak", "--data-dir", project.root, "--text", "මම", "--show", "--speaker"
    assert "of the speaker bimal" in cli(*speak, "bimal").err
    assert "Set --speaker to one of amal, bimal" in cli(*speak, "nobody").err


def test_an_excluded_or_dropped_clip_never_ships(cli, finetune, export, project, tmp_path):
    def next_reference():
        shipped.append(ids[export()["text"]])
        assert len(set(shipped)) == len(shipped)
        return shipped[-1]

    corpus, shipped, audit = record(tmp_path / "one", "amal"), [], ("audit", "--data-dir", project.root)
    ids = {line.split("|")[1]: line.split("|")[0] for line in corpus.read_text().splitlines()}
    finetune("--corpus", corpus)
    (mine := tmp_path / "mine.txt").write_text(f"exclude {next_reference()}\n")
    assert cli(*audit, "--clip-list", mine).status == 0
    # With no audit in between.
    mine.write_text(mine.read_text() + f"exclude {next_reference()} # a cough\n")
    (tmp_path / f"one/wavs/{next_reference()}.wav").unlink()
    assert cli(*audit).status == 0
    mine.write_text(mine.read_text() + f"exclude {next_reference()}\n")
    assert "all are excluded, dropped or gone" in export()


@pytest.mark.large
def test_each_save_has_its_own_data(finetune, export, project, tmp_path):
    first = record(tmp_path / "one", "amal")
    finetune("--corpus", first)
    second = record(tmp_path / "two", "<i>chamal", 8)
    finetune("--corpus", first, second, "--updates", 2)
    finetune("--corpus", record(tmp_path / "three", "bimal", 3), "--updates", 3)
    finetune("--name", "child", "--from", "default", "--updates", 1)

    early, middle, late = (export("--name", "default", "--update", update) for update in (1, 2, 3))
    assert (list(early["speakers"]), early["clips"], early["text"][0]) == (["amal"], 5, "අ")
    assert (list(middle["speakers"]), middle["clips"], middle["text"][0]) == (["<i>chamal", "amal"], 13, "ච")
    assert (list(late["speakers"]), late["clips"]) == (["<i>chamal", "amal", "bimal"], 16)
    assert ("chamal" in early["card"], "a clip of the speaker amal" in early["card"]) == (False, True)
    assert (late["card"].count("trained on the speaker"), "<i>" in late["card"]) == (3, False)
    assert "was not trained on the speaker bimal" in export(
        "--name", "default", "--update", 2, "--speaker", "bimal"
    )
    assert {"amal", "bimal"} <= export("--name", "child")["speakers"].keys()


@pytest.mark.parametrize("route", ["command", pytest.param("materialize all", marks=pytest.mark.large)])
def test_a_fine_tune_that_fails_before_training_moves_nothing(finetune, project, tmp_path, route):
    def state():
        records = [*project.root.glob("finetunes/*/finetune.json"), project.root / "settings.toml"]
        return (
            project.current(),
            sorted(project.root.glob("finetunes/*")),
            [path.read_text() for path in records],
        )

    finetune("--corpus", record(tmp_path / "one", "amal"))
    before, other = state(), record(tmp_path / "two", "bimal")
    other.write_text(other.read_text().replace("බ", "බქ"))
    # The first fails for its new token, and the second for want of a GPU.
    for changes in ({"name": "default", "updates": 2}, {"name": "new", "precision": "fp16"}):
        if route == "command":
            finetune("--corpus", other, *(f"--{key}={value}" for key, value in changes.items()), status=1)
        else:
            assert not project.materialize_all(
                settings=changes | {"corpus": str(other), "audio": str(other.parent)}
            ).ok
        assert state() == before
    finetune("--corpus", other, "--name", "new")
    assert "ქ" in project.current()["vocab.txt"].decode()
    if route == "command":
        assert project.run(project.sensor()).built == ["q4nx_model", "q4nx_validation_report"]
    assert "Nothing changed" in project.sensor()


def test_an_audit_under_way_does_not_hold_up_a_conversion(ready, monkeypatch):
    from sinhala_assets.defs.assets import corpus_audit

    held, write = [], corpus_audit.write_audit
    monkeypatch.setattr(
        corpus_audit,
        "write_audit",
        lambda *a: held.append(is_locked(ready.store.state / "lock")) or write(*a),
    )
    assert (ready.run(job="audit").ok, held) == (True, [False])
