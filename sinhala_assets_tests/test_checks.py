"""Each asset check, seen to fail on a broken artifact."""

import json
import re
import shlex
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from sinhala_assets.convert import conversion as convert
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import EMBEDDING, IN, OUT, edit_tensors, flip_bit

WEIGHT = OUT + "transformer_blocks.1.attn.to_q.weight"


def cut(path):
    path.write_bytes(path.read_bytes()[:-10])


def edit(change):
    return lambda path: edit_tensors(path, change)


def nudge(name, row=0):
    return edit(lambda t: np.copyto(t[name][row], np.nextafter(t[name][row], 9)))


def edit_pt(path):
    saved = torch.load(path.with_suffix(".pt"))
    saved["ema_model_state_dict"][WEIGHT][0, 0] += 1
    torch.save(saved, path.with_suffix(".pt"))


BREAKS = {
    "indicf5_snapshot": [
        ("checksum", flip_bit, "model.safetensors: is not what upstream gave"),
        ("checksum", lambda p: flip_bit(p.with_name("vocab.txt")), "vocab.txt: is not what upstream gave"),
        ("header_well_formed", cut, "10 bytes missing"),
        ("reference_layout", edit(lambda t: t.pop(IN + "proj_out.bias")), f"missing: {OUT}proj_out.bias"),
    ],
    "sinhala_vocab": [
        ("tokenizer_safe", lambda p: p.write_bytes(p.read_bytes() + b"a\n"), "line 2637 is a duplicate"),
        ("covers_corpus", lambda p: p.write_bytes(p.read_bytes().replace("ම\n".encode(), b"")), "U+0DB8"),
    ],
    "ema_checkpoint": [
        ("header_well_formed", cut, "10 bytes missing"),
        ("header_well_formed", lambda p: p.with_suffix(".pt").unlink(), "model.pt"),
        ("reference_layout", edit(lambda t: t.pop("step")), "missing: step"),
        ("weights_preserved", nudge(WEIGHT), f"{WEIGHT} differs"),
        ("weights_preserved", nudge(OUT + EMBEDDING), "row 0 is not its token's trained row"),
        ("weights_preserved", edit(lambda t: t[OUT + EMBEDDING][-1].fill(np.nan)), "not finite"),
        ("weights_preserved", edit(lambda t: t["step"].fill(9)), "step is not 0"),
        ("weights_preserved", edit_pt, f"model.pt: {WEIGHT} differs"),
    ],
    "q4nx_model": [
        ("header_well_formed", cut, "10 bytes missing"),
        ("decodes_to_source", edit(lambda t: t[WEIGHT][1].fill(0)), f"{WEIGHT} tile 1"),
    ],
}


@pytest.mark.parametrize("asset", BREAKS)
def test_a_check_run_alone_reads_the_file_on_disk(project, asset):
    project.with_corpus("මම")
    path = Path(project.run().assets[asset]["path"])
    sound = {file: file.read_bytes() for file in path.parent.glob("[!.]*")}
    for name, damage, cause in BREAKS[asset]:
        damage(path)
        run = project.check(asset, name)
        assert not run.ok
        assert cause in run.failed[f"{asset}.{name}"]
        for file, content in sound.items():
            file.write_bytes(content)
    assert project.check(asset, name).ok


@pytest.mark.parametrize(
    "asset", [pytest.param(a, marks=[pytest.mark.large] * (a == "ema_checkpoint")) for a in BREAKS]
)
def test_a_checks_remedy_works_when_followed(cli, project, asset):
    project.with_corpus("මම")
    path = Path(project.run().assets[asset]["path"])
    for number, (name, damage, _) in enumerate(BREAKS[asset]):
        damage(path)
        message = project.check(asset, name).failed[f"{asset}.{name}"]
        if number % 2:
            assert cli(*shlex.split(re.findall("`(sinhala-assets .*?)`", message)[-1])[1:]).status == 0
        else:
            assert project.materialize(re.findall(r"Materialize (\w+)", message)[-1]).ok
        assert project.check(asset, name).ok


def test_a_faulty_converter_is_caught_before_anything_is_published(project, monkeypatch):
    sound = convert.build_table
    monkeypatch.setattr(convert, "build_table", lambda *arguments: np.roll(sound(*arguments), 1, axis=0))
    run = project.run()
    assert (list(run.failed), list(run.assets)) == (["ema_checkpoint.weights_preserved"], CONVERSION[:3])
    assert not project.current()


def test_the_architecture_is_never_inferred(project, stand_in):
    edit_tensors(stand_in / "model.safetensors", lambda t: [t.pop(n) for n in list(t) if "r_blocks.1." in n])
    message = project.run().failed["indicf5_snapshot.reference_layout"]
    assert message.startswith(f"{stand_in}/model.safetensors: ")
    assert f"missing: {OUT}transformer_blocks.1." in message


def test_a_users_own_vocab(project, tmp_path):
    own = tmp_path / "own.txt"
    own.write_bytes("\ufeff \r\nක\r\n".encode())
    project.with_corpus("ක ම")
    project.set(vocab=str(own))
    failed = project.run().failed
    assert failed["sinhala_vocab.tokenizer_safe"].startswith(f"{own}: line 1 starts with a BOM")
    assert "U+0DB8" in failed["sinhala_vocab.covers_corpus"]
    own.write_bytes(" \r\nක\r\nම\r\n".encode())
    assert project.run().ok
    assert project.current()["vocab.txt"] == own.read_bytes()


def test_the_report_is_written_when_the_reference_is_malformed(project, tmp_path):
    (tmp_path / "reference.q4nx").write_text("<html>Sign in</html>")
    project.set(q4nx_reference=str(tmp_path / "reference.q4nx"))
    run = project.run()
    assert "HTML page" in run.failed["q4nx_validation_report.header_well_formed"]
    report = json.loads(Path(run.assets["q4nx_validation_report"]["path"]).read_text())
    assert (report["ok"], list(report["malformed"])) == (False, ["reference"])
    assert 0.05 < next(row for row in report["tensors"] if row["tensor"] == WEIGHT)["decode_error"] < 0.1


def test_anyones_pair_is_recorded_as_that_pairs(project, tmp_path):
    asset = "q4nx_pair_report"
    pair = {"converted": str(tmp_path / "llama.q4nx"), "reference": str(tmp_path / "official.q4nx")}
    config = {"ops": {asset: {"config": pair}}}
    tiles, hostile = np.zeros((2, 5120), "i1"), "=<script>alert(1)</script>"
    for path in pair.values():
        save_file({"q": tiles}, path)
    run = project.materialize(asset, config=config)
    assert (run.ok, list(run.assets)) == (True, ["q4nx_pair_report"])

    save_file({"q": tiles[:1], hostile: tiles}, pair["converted"])
    run = project.materialize(asset, config=config)
    assert (run.ok, list(run.failed)) == (False, ["q4nx_pair_report.reference_layout"])
    assert run.table("q4nx_pair_report", "differences") == [
        {"status": "unexpected", "tensor": hostile, "converted": "I8 2×5120", "reference": "absent"},
        {"status": "differs", "tensor": "q", "converted": "I8 1×5120", "reference": "I8 2×5120"},
    ]
    page = Path(run.assets["q4nx_pair_report"]["page"])
    assert "<script>" not in page.read_text()
    assert "=&lt;script&gt;alert(1)" in page.read_text()
    assert f"\n'{hostile}," in page.with_name("tensors.csv").read_text()

    def history(name):
        key = dg.AssetCheckKey(dg.AssetKey(name), "reference_layout")
        records = project.instance.event_log_storage.get_asset_check_execution_history(key, 9)
        return [record.status.value for record in records if record.status.value != "PLANNED"]

    assert (history("q4nx_pair_report"), history("q4nx_validation_report")) == (["FAILED", "SUCCEEDED"], [])
    assert project.instance.get_latest_materialization_event(dg.AssetKey("q4nx_validation_report")) is None
    assert not project.current()
