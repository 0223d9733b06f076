"""The job `convert_indicf5`, through Dagster."""

import base64
import hashlib
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from sinhala_assets.model import ema_layout
from sinhala_assets.settings import load_settings
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import IN, SENTENCES, edit_tensors, normal, save_as


def test_the_graph(project):
    graph = project.repository.asset_graph
    nodes = [graph.get(key) for key in graph.get_all_asset_keys()]
    assert {
        node.key.path[0]: {key.path[0] for key in node.parent_keys}
        for node in nodes
        if node.is_materializable
    } == {
        "indicf5_snapshot": {"indicf5_upstream"},
        "sinhala_vocab": {"indicf5_snapshot", "sinhala_corpus"},
        "ema_checkpoint": {"indicf5_snapshot", "sinhala_vocab"},
        "q4nx_model": {"ema_checkpoint"},
        "q4nx_validation_report": {"q4nx_model", "q4nx_reference"},
        "q4nx_pair_report": set(),
        "corpus_segments": {"sinhala_corpus", "sinhala_recordings"},
        "sinhala_listener": {"corpus_segments"},
        "corpus_audit": {"corpus_segments", "sinhala_listener"},
        "training_dataset": {"corpus_audit", "sinhala_vocab"},
        "finetuned_model": {"ema_checkpoint", "training_dataset"},
        "voice_evaluation": {"finetuned_model", "training_dataset", "sinhala_listener"},
        "sinhala_voice": {"finetuned_model", "indicf5_snapshot"},
    }
    assert all(
        node.description and node.kinds and (node.code_version or node.is_observable) for node in nodes
    )


def test_the_demo(cli, tmp_path, hub):
    first = cli("run", "--demo", "--data-dir", tmp_path, "--json")
    assert (first.status, first.json["ok"], list(first.json["assets"])) == (0, True, CONVERSION)
    assert [check["passed"] for check in first.json["checks"]] == [True] * 13
    for made in first.json["assets"].values():
        assert (hashlib.sha256(Path(made["path"]).read_bytes()).hexdigest(), made["reused"]) == (
            made["sha256"],
            False,
        )
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]
    manifest = json.loads((tmp_path / "demo/current/manifest.json").read_text())
    assert [manifest["tensors"][key] for key in ("in", "dropped", "out")] == [447, 83, 366]
    assert (manifest["format_version"], manifest["stand_in"], manifest["tokens"]) == (1, True, 2636)
    assert "CC-BY-NC" in manifest["licence"]
    again = cli("run", "--demo", "--data-dir", tmp_path)
    assert ("built: 0, reused: 5." in again.out, "stand-in" in again.out) == (True, True)
    assert (len(again.out.strip().splitlines()), again.out.count("Next: ")) == (5, 1)
    assert len((again.out + again.err).splitlines()) < 20
    assert not hub.requests
    assert cli("run", "--demo", "--source", "ai4bharat/IndicF5").status == 2


def test_flags_of_a_run_that_passes_hold_for_the_next(cli, project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my corpus.txt").write_text("ක €\n", encoding="utf-8")
    settings = project.root / "settings.toml"
    settings.write_text("# mine\n" + settings.read_text(), encoding="utf-16")
    absent = cli("run", "--data-dir", project.root, "--corpus", "absent.txt", "--json")
    assert (absent.status, absent.json["ok"], load_settings(project.root).corpus) == (1, False, [])
    assert "absent.txt" in absent.err
    assert "Stack Trace" not in absent.err
    assert cli("run", "--data-dir", project.root, "--corpus", "my corpus.txt").status == 0
    assert settings.read_text().startswith("# mine\n")
    assert "Nothing changed" in project.sensor()
    assert project.current()["vocab.txt"].endswith("€\n".encode())
    assert len(project.instance.get_runs()) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sed = 1", "unknown setting sed"),
        ("seed = 'x'", "whole number"),
        ("cron = 'often'", "no cron"),
        ("=", "TOML"),
    ],
)
def test_bad_settings(cli, tmp_path, line, cause):
    (tmp_path / "settings.toml").write_text(line)
    result = cli("ui", "--data-dir", tmp_path)
    assert result.status == 1
    assert "settings.toml" in result.err
    assert cause in result.err


def test_materialize_all_leaves_out_what_is_not_set_up(project):
    graph = project.repository.asset_graph
    run = project.materialize(*CONVERSION, "training_dataset", "finetuned_model", "q4nx_pair_report")
    assert (run.ok, run.built) == (True, CONVERSION)
    run = project.run(
        job="__ASSET_JOB", asset_selection=graph.materializable_asset_keys, settings={"seed": 3}
    )
    assert (run.ok, list(run.assets), project.settings().seed) == (True, CONVERSION, 3)
    assert "needs a corpus" in project.run(job="finetune").error


def test_materialize_all_goes_from_recordings_to_a_voice(ready, in_process):
    steps = {"ops": {"voice_evaluation": {"config": {"steps": 1}}}}
    everything = ready.repository.asset_graph.materializable_asset_keys
    run = ready.run(job="__ASSET_JOB", asset_selection=everything, config=steps)
    assert run.ok, run.error
    assert {key.path[0] for key in everything} - run.assets.keys() == {"q4nx_pair_report"}
    assert ready.stale() == []


def test_metadata_and_data_versions(project):
    hostile = "<script>ක</script> ![x](y) |"
    project.with_corpus(*SENTENCES, "අ\u0dcfවා", hostile)
    run = project.run()
    assert run.ok
    assert "Latin text: 1" in run.failed.pop("sinhala_vocab.corpus_quality")
    assert not run.failed
    assert {"index": 2566, "token": "ක (U+0D9A)", "donors": "ಕ"} in run.table(
        "sinhala_vocab", "new tokens and their donors"
    )
    for label, row in (
        ("finding: Latin text (1 of 1)", {"line": 6, "text": hostile}),
        (
            "repair: vowel letter typed in two parts (1 of 1)",
            {"line": 5, "text": "අ\u0dcfවා", "repaired": "ආවා"},
        ),
    ):
        assert run.table("sinhala_vocab", label) == [row | {"file": "corpus.txt"}]
    for asset, label, text in (
        ("sinhala_vocab", "letter frequency", "ම"),
        (CONVERSION[4], "decode error by layer", "1"),
    ):
        svg = base64.b64decode(run.assets[asset][label].split("base64,")[1].rstrip(")"))
        assert text in ElementTree.fromstring(svg).itertext()
    event = run.result.asset_materializations_for_node("ema_checkpoint")[0]
    assert event.tags["dagster/data_version"] == run.assets["ema_checkpoint"]["sha256"]


@pytest.mark.parametrize("form", ["shards", "pt", "gguf"])
def test_any_weight_source_gives_the_same_checkpoint(project, stand_in, tmp_path, form):
    from safetensors.numpy import load_file

    project.set(write_pt=False)
    first = project.materialize(*CONVERSION[:3]).assets["ema_checkpoint"]
    assert not Path(first["path"]).with_suffix(".pt").exists()
    source = save_as(form, tmp_path / form, load_file(stand_in / "model.safetensors"))
    project.set(source=str(source), base_vocab=str(stand_in / "checkpoints/vocab.txt"))
    assert project.materialize(*CONVERSION[:3]).assets["ema_checkpoint"]["sha256"] == first["sha256"]


def test_a_step_alone_refuses_an_input_that_has_not_passed(project, stand_in):
    assert "has not been built" in project.materialize("ema_checkpoint").error
    project.run()
    good = project.current()
    edit_tensors(stand_in / "model.safetensors", lambda tensors: tensors.pop(IN + "proj_out.bias"))
    assert list(project.run().assets) == ["indicf5_snapshot"]
    assert "has not passed its checks" in project.materialize("ema_checkpoint").error
    assert project.materialize("q4nx_validation_report").ok
    assert project.current() == good


def test_current_moves_only_after_the_last_check(project, tmp_path):
    project.run()
    good = project.current()
    assert sorted(good) == [
        "architecture.yaml",
        "manifest.json",
        "model.pt",
        "model.safetensors",
        "vocab.txt",
    ]
    project.with_corpus("ක €")
    project.set(q4nx_reference=str(save_as("single", tmp_path, {"other": normal(1)})))
    assert list(project.run().failed) == ["q4nx_validation_report.reference_layout"]
    assert project.current() == good
    project.set(q4nx_reference="")
    assert not project.check("q4nx_validation_report", "reference_layout").ok
    assert project.run().built == ["q4nx_validation_report"]
    assert {name for name in good if project.current()[name] == good[name]} == {"architecture.yaml"}


def test_retention(project):
    folders = []
    for seed in range(5):
        project.set(seed=seed, embedding="sampled")
        folders.append(Path(project.run().assets["ema_checkpoint"]["path"]).parent)
        if seed == 0:
            (folders[0] / "my notes.txt").write_text("mine")
            (folders[0] / "vocab.txt").write_text("edited by me")
    assert sorted(path.name for path in folders[0].iterdir()) == ["my notes.txt", "vocab.txt"]
    assert [folder.exists() for folder in folders[1:]] == [False, True, True, True]


def test_a_data_folder_can_be_moved(cli, project, tmp_path):
    project.run()
    moved = shutil.copytree(project.root, tmp_path / "moved", symlinks=True)
    assets = cli("run", "--data-dir", moved, "--json").json["assets"]
    assert assets["ema_checkpoint"]["reused"]
    assert (moved / "current").resolve() == Path(assets["ema_checkpoint"]["path"]).parent


def test_a_later_format_is_refused_and_left_alone(project):
    project.run()
    record = project.root / "current/.build.json"
    record.write_text(later := record.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "format version 2" in project.run().error
    assert record.read_text() == later


def test_a_run_with_nothing_changed_needs_no_f5_tts(project, monkeypatch):
    project.run()
    monkeypatch.setattr(ema_layout, "describe_ema", None)
    run = project.run()
    assert (run.ok, run.built, len(run.checks)) == (True, [], 13)


def test_the_manifest_has_the_flags_that_f5_tts_needs():
    from sinhala_assets.convert.conversion import f5_tts_flags
    from sinhala_assets.model.architecture import load_architecture

    flags = f5_tts_flags(load_architecture("F5TTS_Base"), "m.safetensors", "v.txt", "a.yaml")
    train = (
        "--exp_name F5TTS_Base --finetune --pretrain m.safetensors --tokenizer custom --tokenizer_path v.txt"
    )
    assert vars(flags) == {
        "train": train.split(),
        "infer": ["--model", "F5TTS_Base", "--ckpt_file", "m.safetensors", "--vocab_file", "v.txt"],
    }
