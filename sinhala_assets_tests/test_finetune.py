import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from safetensors.numpy import load_file

from sinhala_assets import open_weights
from sinhala_assets.defs import finetune
from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.f5.launcher import LAST, TrainerArguments, read_losses
from sinhala_assets.files import is_locked
from sinhala_assets.settings import load_settings
from sinhala_assets_tests.project import CONVERSION, wait_for
from sinhala_assets_tests.support import PROGRAM, SENTENCES


def clip(path, seconds=0.5, rate=24000, channels=1, level=0.3):
    path.parent.mkdir(parents=True, exist_ok=True)
    wave = level * np.sin(np.arange(int(seconds * rate)) * 2000 / rate)
    soundfile.write(path, np.stack([wave] * channels, axis=1), rate)
    return path


@pytest.fixture
def ready(project, tmp_path):
    audio = tmp_path / "හඬ clips"
    for n, rate in enumerate((8000, 16000, 22050, 24000, 44100, 48000)):
        clip(audio / f"c0{n}{'.flac' if n % 2 else '.wav'}", 0.5 + n / 10, rate, 1 + n % 2)
    project.with_corpus(*(f"c0{n}|{text}" for n, text in enumerate([*SENTENCES, "අ\u0dcfවා; ඔබ", "ගෙදර"])))
    project.set(audio=str(audio), updates=3, learning_rate=1e-3, batch_frames=10, write_pt=False)
    assert project.run().ok
    return project


def test_the_dataset(ready, tmp_path, monkeypatch):
    audio, corpus = tmp_path / "හඬ clips", tmp_path / "corpus.txt"
    clip(audio / "quiet.wav", level=0)
    clip(audio / "short.wav", 0.2)
    clip(audio / "long.flac", 30.1, 8000)
    (audio / "broken.wav").write_text("not audio")
    corpus.write_text(
        corpus.read_text() + "".join(f"{n}|මම\n" for n in ("=gone", "broken", "quiet", "short", "long"))
    )
    run = ready.materialize("training_dataset")
    dropped = run.table("training_dataset", "dropped rows")
    assert [(row["line"], row["reason"].partition(":")[0]) for row in dropped] == [
        (7, "missing"), (8, "unreadable"), (9, "silent"), (10, "outside 0.3-30 s"), (11, "outside 0.3-30 s"),
    ]  # fmt: skip
    assert run.table("training_dataset", "clips") == [{"training": 5, "validation": 1, "dropped": 5}]
    assert run.assets["training_dataset"]["hours"] == pytest.approx(4.5 / 3600, abs=1e-4)
    folder = Path(run.assets["training_dataset"]["path"]).parent
    assert ",'=gone," in (folder / "dropped.csv").read_text()

    # f5-tts's own load_dataset, which looks only in ../../data beside its package.
    theirs = f5_module("model.dataset")
    (tmp_path / "site/f5_tts").mkdir(parents=True)
    (tmp_path / "data").mkdir()
    monkeypatch.setattr(theirs, "files", lambda _: tmp_path / "site/f5_tts")
    texts = []
    for name, split in (("training", folder), ("validation", folder / "validation")):
        (tmp_path / f"data/{name}_custom").symlink_to(split)
        texts += ["".join(tokens) for tokens in theirs.load_dataset(name, "custom").data["text"]]
    assert sorted(texts) == sorted([*SENTENCES, "ආවා, ඔබ", "ගෙදර"])


def test_training_stands_on_the_published_build(ready, tmp_path):
    (tmp_path / "bad.txt").write_text("no space first\n")
    launchpad = {"data_dir": str(ready.root), "settings": {"vocab": str(tmp_path / "bad.txt")}}
    assert not ready.run(config={"resources": {"pipeline": {"config": launchpad}}}).ok
    assert ready.materialize("training_dataset").ok


def test_the_datasets_check_can_fail(ready, tmp_path):
    arrow = Path(ready.materialize("training_dataset").assets["training_dataset"]["path"])
    arrow.write_bytes(b"not arrow")
    assert "does not load" in ready.check("training_dataset", "loads_in_f5_tts").failed.popitem()[1]
    ready.materialize("training_dataset")
    (tmp_path / "හඬ clips/c04.wav").unlink()
    assert "the clips changed" in ready.check("training_dataset", "loads_in_f5_tts").failed.popitem()[1]
    ready.with_corpus("c00|මම €", "c01|ඔබ")
    run = ready.run(job="finetune")
    assert "U+20AC" in run.failed["training_dataset.loads_in_f5_tts"]
    assert "finetuned_model" not in run.assets


def test_the_warm_up_fits_the_run():
    for updates, warmup in ((1, 1), (2, 1), (500, 50), (100_000, 2000)):
        job = TrainerArguments("", "", "", "", updates, 1e-5, 3200, 500, 0)
        factors = [job.rate_factor(done) for done in range(updates)]
        assert (job.warmup, factors.index(1), max(factors), min(factors) > 0) == (warmup, warmup - 1, 1, True)


def test_it_trains_from_the_checkpoint_and_goes_on_only_from_there(cli, ready, in_process, tmp_path):
    run = ready.run(job="finetune")
    made = run.assets["finetuned_model"]
    assert (made["updates"], "loss curve" in made) == (3, True)
    assert made["validation loss"] < made["validation loss at the start"]
    start, trained = load_file(ready.root / "current/model.safetensors"), load_file(made["path"])
    moved = max(np.abs(trained[name] - start[name]).max() for name in start if name.startswith("ema_model."))
    assert 0 < moved < 0.01
    assert ready.run(job="finetune").built == []

    ready.set(updates=5)
    assert ready.run(job="finetune").assets["finetuned_model"]["updates"] == 5
    assert [entry["update"] for entry in read_losses(ready.root / "finetunes/default/trainer")] == [
        0,
        1,
        2,
        3,
        4,
        5,
    ]

    first = (ready.root / "current").resolve()
    ready.set(embedding="reset", keep_builds=1)
    refused = cli("finetune", "--data-dir", ready.root, "--updates", 6)
    assert (refused.status, "started from another checkpoint" in refused.err) == (1, True)
    assert (first / "model.safetensors").exists(), "the fine-tune stands on it"
    ready.set(compact_vocab=True)
    assert "started from another vocab" in cli("finetune", "--data-dir", ready.root).err
    other = cli("finetune", "--data-dir", ready.root, "--name", "second", "--updates", 1, "--json").json
    assert (other["ok"], list(other["assets"])[-2:]) == (True, ["training_dataset", "finetuned_model"])


def test_a_fine_tunes_settings_are_saved_once_when_training_starts(
    cli, ready, in_process, tmp_path, monkeypatch
):
    (tmp_path / "empty").mkdir()
    before = load_settings(ready.root)
    assert (
        cli("finetune", "--data-dir", ready.root, "--audio", tmp_path / "empty", "--name", "oops").status == 1
    )
    assert load_settings(ready.root) == before

    def meanwhile(*arguments, train=finetune.train):
        assert load_settings(ready.root).embedding == "reset"
        assert "Nothing changed" in ready.sensor(), "`current` has moved, and ticks go on"
        ready.set(updates=9)
        train(*arguments)

    monkeypatch.setattr(finetune, "train", meanwhile)
    everything = *CONVERSION, "corpus_audit", "training_dataset", "finetuned_model"
    assert ready.materialize(*everything, settings={"updates": 1, "embedding": "reset"}).error == ""
    assert load_settings(ready.root).updates == 9
    again = ready.run(job="finetune", settings={"updates": 1, "learning_rate": 0.5})
    assert "finished on other data or settings" in again.assets["finetuned_model"]["warning"]


def test_it_resumes_after_a_kill(ready, in_process, tmp_path):
    ready.set(updates=100_000, save_every=2)
    ready.materialize("training_dataset")
    work = ready.root / "finetunes/default/trainer"
    with psutil.Popen(
        [*PROGRAM, "finetune", "--data-dir", ready.root], stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(line.startswith("Update 4 of 100000, loss") for line in process.stderr)
        assert "being trained right now" in ready.run(job="finetune").error
        for member in [*process.children(recursive=True), process]:
            member.kill()
    wait_for(lambda: not is_locked(work.with_name(".lock")), "the trainer to end")
    saved = int(open_weights(work / LAST).load("step"))
    before = read_losses(work)[: saved + 1]
    ready.set(updates=saved + 1)
    assert ready.run(job="finetune").assets["finetuned_model"]["updates"] == saved + 1
    assert (saved >= 2, read_losses(work)[:-1]) == (True, before)


@pytest.mark.large
def test_several_processes(ready):
    ready.set(processes=2)
    assert ready.run(job="finetune").assets["finetuned_model"]["updates"] == 3
    assert "2 processes" in (ready.root / "finetunes/default/trainer/trainer.log").read_text()
