from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from sinhala_assets.model.f5 import f5_module
from sinhala_assets.settings import load_settings
from sinhala_assets.train import training
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import SENTENCES
from sinhala_assets_tests.support import write_tone as clip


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


def test_training_uses_the_published_build(ready, tmp_path):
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
    ready.with_corpus("c00|මම ქ", "c01|ඔබ")
    run = ready.run(job="finetune")
    assert "U+10E5" in run.failed["training_dataset.loads_in_f5_tts"]
    assert "finetuned_model" not in run.assets


def test_it_trains_from_the_checkpoint(ready, in_process):
    run = ready.run(job="finetune")
    made = run.assets["finetuned_model"]
    assert (made["updates"], "loss curve" in made) == (3, True)
    assert made["validation loss"] < made["validation loss at the start"]
    assert run.checks["finetuned_model.did_not_diverge"].passed
    start, trained = load_file(ready.root / "current/model.safetensors"), load_file(made["path"])
    moved = max(np.abs(trained[name] - start[name]).max() for name in start if name.startswith("ema_model."))
    assert 0 < moved < 0.01
    assert ready.run(job="finetune").built == []


def test_a_fine_tunes_settings_are_saved_once_when_training_starts(
    cli, ready, in_process, tmp_path, monkeypatch
):
    (tmp_path / "empty").mkdir()
    before = load_settings(ready.root)
    assert (
        cli("finetune", "--data-dir", ready.root, "--audio", tmp_path / "empty", "--name", "oops").status == 1
    )
    assert load_settings(ready.root) == before

    (tmp_path / "new.txt").write_text("c00|මම €\nc01|ඔබ\n", encoding="utf-8")
    late = cli("finetune", "--data-dir", ready.root, "--corpus", tmp_path / "new.txt", "--from", "nobody")
    assert ("nobody" in late.err, load_settings(ready.root)) == (True, before)

    def meanwhile(*arguments, train=training.train):
        assert load_settings(ready.root).embedding == "reset"
        assert "Nothing changed" in ready.sensor(), "`current` has moved, and ticks go on"
        ready.set(updates=9)
        train(*arguments)

    monkeypatch.setattr(training, "train", meanwhile)
    everything = *CONVERSION, "corpus_audit", "training_dataset", "finetuned_model"
    assert ready.materialize(*everything, settings={"updates": 1, "embedding": "reset"}).error == ""
    assert load_settings(ready.root).updates == 9
    again = ready.run(job="finetune", settings={"updates": 1, "learning_rate": 0.5})
    assert "finished on other data or settings" in again.assets["finetuned_model"]["warning"]


def test_a_tick_before_training_does_not_take_its_vocab_away(cli, ready, in_process, tmp_path, monkeypatch):
    from sinhala_assets.cli import jobs as outcome

    def after_a_tick(wanted, *others, launch=outcome.launch):
        if wanted.job == "finetune":
            assert ready.run(ready.sensor()).ok
            assert "€" not in ready.current()["vocab.txt"].decode()
        launch(wanted, *others)

    monkeypatch.setattr(outcome, "launch", after_a_tick)
    (tmp_path / "new.txt").write_text("c00|මම €\nc01|ඔබ\n", encoding="utf-8")
    result = cli("finetune", "--data-dir", ready.root, "--corpus", tmp_path / "new.txt", "--updates", 1)
    assert result.status == 0, result.err
    assert "€" in (ready.root / "finetunes/default/vocab.txt").read_text()
    assert ready.run(ready.sensor()).ok
    assert "€" in ready.current()["vocab.txt"].decode()
