import csv
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
from safetensors.numpy import load_file

from sinhala_assets.model.f5 import f5_module
from sinhala_assets.settings import load_settings
from sinhala_assets.train import training
from sinhala_assets_tests.project import AUDITING, CONVERSION
from sinhala_assets_tests.recordings import clips, write
from sinhala_assets_tests.support import IN, SENTENCES, edit_tensors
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
    run = ready.dataset()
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
    assert ready.dataset().ok


def test_the_datasets_check_can_fail(ready, tmp_path):
    arrow = Path(ready.dataset().assets["training_dataset"]["path"])
    arrow.write_bytes(b"not arrow")
    assert "does not load" in ready.check("training_dataset", "loads_in_f5_tts").failed.popitem()[1]
    ready.dataset()
    (tmp_path / "හඬ clips/c04.wav").unlink()
    assert "the clips changed" in ready.check("training_dataset", "loads_in_f5_tts").failed.popitem()[1]
    ready.with_corpus("c00|මම ქ", "c01|ඔබ")
    run = ready.train()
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


@pytest.mark.large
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
    everything = *CONVERSION, *AUDITING, "training_dataset", "finetuned_model"
    assert ready.materialize(*everything, settings={"updates": 1, "embedding": "reset"}).error == ""
    assert load_settings(ready.root).updates == 9
    again = ready.run(job="finetune", settings={"updates": 1, "learning_rate": 0.5})
    assert "finished on other data or settings" in again.assets["finetuned_model"]["warning"]


def test_finetune_is_one_run_with_no_q4nx(cli, project, in_process, top, monkeypatch):
    def meanwhile(*arguments, train=training.train):
        assert "€" in project.current()["vocab.txt"].decode()
        assert project.sensor().tags["sinhala_assets/why"].startswith("q4nx_model: not built")
        train(*arguments)

    monkeypatch.setattr(training, "train", meanwhile)
    clips(top, "a.wav", "b.wav")
    corpus = write(top / "list.txt", "a|මම €", "b|ඔබ")
    result = cli("finetune", "--data-dir", project.root, "--corpus", corpus, "--updates", 1, "--json")
    built = [*AUDITING, *CONVERSION[:3], "training_dataset", "finetuned_model"]
    assert sorted(result.json["assets"]) == sorted(built), result.err
    assert not list(project.root.rglob("*.q4nx"))
    (run,) = project.instance.get_runs()
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION
    events = [entry.dagster_event for entry in project.instance.all_logs(run.run_id, of_type=kind)]
    assert sorted(event.step_key for event in events) == sorted(built)
    assert all([event.step_key] == event.asset_key.path for event in events)
    assert project.stale() == []


@pytest.mark.large
def test_a_fine_tune_fetches_no_newer_weights(on_hub, hub, stand_in, in_process):
    on_hub.with_recordings()
    built = on_hub.store.publication().builds
    edit_tensors(stand_in / "model.safetensors", lambda tensors: tensors[IN + "proj_out.bias"].fill(1))
    hub.commit_folder(stand_in)
    assert on_hub.run(job="finetune", settings={"updates": 1}).ok
    assert on_hub.store.publication().builds == built


def test_an_asset_alone_refuses_inputs_that_are_absent_or_old(ready, tmp_path):
    assert "corpus_segments: has not been built" in ready.materialize("corpus_audit").error
    assert ready.dataset().ok
    for asset in ("sinhala_listener", "corpus_audit", "training_dataset"):
        assert list(ready.materialize(asset).assets) == [asset]
    clip(tmp_path / "හඬ clips/c00.wav", 0.9)
    for asset in ("sinhala_listener", "corpus_audit", "training_dataset"):
        assert "the clips changed after it was made" in ready.materialize(asset).error
    assert "other recordings" in ready.materialize("corpus_segments", "corpus_audit").error
    assert "not made from the latest corpus_segments" in ready.materialize("training_dataset").error


def test_another_vocab_is_checked_again_and_prepares_no_clip(ready, tmp_path):
    assert ready.dataset().ok
    assert ready.run(settings={"compact_vocab": True}).ok
    assert ready.stale() == ["training_dataset"]
    again = ready.dataset()
    assert (again.built, ready.stale()) == ([], [])
    assert "evaluated" not in again.checks["training_dataset.loads_in_f5_tts"].metadata
    assert "evaluated" in ready.dataset().checks["training_dataset.loads_in_f5_tts"].metadata


def test_other_trainers_get_ljspeechs_layout_without_indicf5(cli, top, tmp_path):
    clips(top, "a.wav", "b.wav", "c.wav")
    corpus = write(top / "list.tsv", 'a\t"මම" | ඔබ', "b\tඔබ 5", "c\tඅපි")
    result = cli("dataset", "--data-dir", tmp_path / "data", "--corpus", corpus, "--json")
    assert list(result.json["assets"]) == [*AUDITING, "training_dataset"]
    folder, texts = Path(result.json["assets"]["training_dataset"]["path"]).parent, []
    for split in (folder, folder / "validation"):
        # As Piper's trainer reads it, which Coqui's plain split must equal.
        lines = (split / "metadata.csv").read_text().splitlines()
        rows = list(csv.reader(lines, delimiter="|"))
        assert rows == [line.split("|") for line in lines]
        assert all((split / f"wavs/{name}.wav").is_file() and text == spoken for name, text, spoken in rows)
        texts += [row[2] for row in rows]
    assert sorted(texts) == ["අපි", "ඔබ පහ", "මම ඔබ"]
    again = cli("dataset", "--data-dir", tmp_path / "data", "--json").json
    assert (again["ok"], again["assets"]["training_dataset"]["reused"]) == (True, True)


def test_a_dataset_needs_no_good_vocab_and_its_earlier_builds_are_kept(project, top):
    clips(top, "a.wav", "b.wav", "c.wav")
    project.set(corpus=[str(write(top / "list.tsv", "a\tමම", "b\tඔබ", "c\tඅපි"))])
    assert not project.run(settings={"vocab": str(write(top / "vocab.txt", "no space first"))}).ok
    for even_level in (True, False):
        assert (
            "cannot tell" in project.dataset(even_level=even_level).failed["training_dataset.loads_in_f5_tts"]
        )
    assert [build.state.passed for build in project.store.builds("training_dataset")] == [True, True]
    write(top / "list.tsv", "a\tමම", "b\tඔබ", "c\tගෙදර")
    stale = project.check("training_dataset", "loads_in_f5_tts")
    assert (stale.ok, "changed after it was made" in stale.error) == (False, True)
