"""No check passes on an input that has changed or a record that is damaged."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from sinhala_assets.files import sha256_file, stamp
from sinhala_assets_tests.support import flip_bit

CHECKPOINT_CHECKS = "header_well_formed", "reference_layout", "weights_preserved"


def pair_config(tmp_path, asset, rows=1):
    pair = {"converted": str(tmp_path / "mine.q4nx"), "reference": str(tmp_path / "official.q4nx")}
    save_file({"q": np.zeros((rows, 5120), "i1")}, pair["converted"])
    save_file({"q": np.zeros((2, 5120), "i1")}, pair["reference"])
    return {"ops": {asset: {"config": pair}}}


def test_checks_of_the_corpus_read_it_as_it_is_now(project):
    project.with_corpus("මම")
    project.run()
    project.with_corpus("මම ☃", "වසර 20")
    failed = project.check("sinhala_vocab", "covers_corpus", "corpus_quality").failed
    assert "☃ (U+2603)" in failed["sinhala_vocab.covers_corpus"]
    assert "digits: 1" in failed["sinhala_vocab.corpus_quality"]


@pytest.mark.parametrize("name", ["corpus.json", "manifest.json", ".build.json"])
def test_no_check_passes_on_a_damaged_record(project, name):
    project.with_corpus("මම")
    path = Path(project.run().assets["sinhala_vocab"]["path"]).with_name(name)
    for text in ("", "{}", '{"format_version": 1, "main": 5}'):
        path.write_text(text)
        failed = project.check("sinhala_vocab", "tokenizer_safe", "covers_corpus", "corpus_quality").failed
        assert [m.startswith(f"{path}: ") and "Materialize sinhala_vocab" in m for m in failed.values()] == [
            True
        ] * 3
        assert project.run(project.sensor()).built == ["sinhala_vocab"]


@pytest.mark.parametrize("rows", [1, 2])
def test_no_check_passes_on_a_pair_whose_file_was_replaced(project, tmp_path, rows):
    project.materialize(
        "q4nx_pair_report", config=(config := pair_config(tmp_path, "q4nx_pair_report", rows))
    )
    save_file({"q": np.ones((2, 5120), "i1")}, tmp_path / "mine.q4nx")
    failed = project.check("q4nx_pair_report", "header_well_formed", "reference_layout").failed
    assert [f"{tmp_path}/mine.q4nx: changed after this report" in m for m in failed.values()] == [True] * 2
    assert project.materialize("q4nx_pair_report", config=config).ok
    assert project.check("q4nx_pair_report", "reference_layout").ok


def test_a_check_names_the_damaged_file_and_a_remedy_that_works(cli, project):
    project.run()
    snapshot, checkpoint = (project.store.published(name) for name in ("indicf5_snapshot", "ema_checkpoint"))
    flip_bit(snapshot.path)
    (message,) = project.check("ema_checkpoint", *CHECKPOINT_CHECKS).failed.values()
    assert message.startswith(f"{snapshot.path}: changed after it was written. Materialize indicf5_snapshot")
    assert cli(*shlex.split(message.split("`")[1])[1:]).status == 0

    (checkpoint.folder / "model.pt").unlink()
    failed = project.check("ema_checkpoint", *CHECKPOINT_CHECKS).failed
    assert [m.startswith(f"{checkpoint.folder}/model.pt: is gone") for m in failed.values()] == [True] * 3
    assert project.materialize("ema_checkpoint").ok


def test_a_checks_description_keeps_a_users_names_as_text(project, tmp_path):
    pair = {"converted": str(tmp_path / "![a](b) **c** _d_ <e> f_g"), "reference": str(tmp_path / "h")}
    run = project.materialize("q4nx_pair_report", config={"ops": {"q4nx_pair_report": {"config": pair}}})
    description = run.checks["q4nx_pair_report.header_well_formed"].description
    assert r"/!\[a](b) \*\*c\*\* \_d\_ \<e> f_g: No such file" in description


def test_damage_that_leaves_the_stamp_alone_is_found_and_repaired(project):
    project.run()
    build = project.store.published("q4nx_model")
    flip_bit(build.path)
    build.state.stamps["model.q4nx"] = stamp(build.path)
    build.save()
    assert "Nothing changed" in project.sensor()
    assert not project.check("q4nx_model", "header_well_formed").ok
    assert project.run(project.sensor()).built == ["q4nx_model"]


def test_the_safetensors_library_is_asked_too(project, monkeypatch):
    project.run()
    build = project.store.published("q4nx_model")
    build.path.write_bytes(build.path.read_bytes() + b"x")
    build.state.files["model.q4nx"] = sha256_file(build.path)
    build.save()
    # A reader of ours that had grown lax.
    monkeypatch.setattr(
        "sinhala_assets.weights.header._covered_bytes", lambda h: max(h.ranges.values())[1] + 1
    )
    assert "refused by the safetensors library" in project.check("q4nx_model", "header_well_formed").error
