"""Today's code on a data folder that a release wrote, with that release taken from git history."""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
import soundfile
from safetensors.numpy import save_file

from sinhala_assets import Voice
from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.defs.project import build_definitions
from sinhala_assets.defs.runtime.launch import open_instance
from sinhala_assets.demo.stand_in import write_stand_in
from sinhala_assets.serve.pages import pages_app
from sinhala_assets.store import Store
from sinhala_assets.train.journal import read_losses
from sinhala_assets_tests.project import CONVERSION, Run
from sinhala_assets_tests.recordings import TEXTS, clips, write
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import PROGRAM, ROOT, TINY, normal, speech_like, write_clip
from sinhala_assets_tests.test_ownership import last_job, record

# The commits that released a format: data folders, then with audits, saves and voices, then a listener.
RELEASES = ["1d305bc", "74ae409", "795dba7"]


def write_with_release(commit, code, *arguments):
    archive = subprocess.run(["git", "archive", commit, "sinhala_assets"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {commit} is not in this checkout's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    environment = os.environ | {"PYTHONPATH": str(code)}
    process = subprocess.run([*PROGRAM, *arguments], cwd=code, env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr
    assert list(code.rglob("*.pyc")) or os.environ.get("PYTHONDONTWRITEBYTECODE"), "the release did not run"
    return json.loads(process.stdout)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.large
def test_a_released_data_folder_opens_whole(cli, in_process, tmp_path, commit):
    place, demo = ("--demo", "--data-dir", tmp_path / "data"), tmp_path / "data/demo"
    # The demo's own stand-in is ten times as deep, and only slower.
    write_stand_in(demo / "stand-in", TINY)
    flags = "--updates", "2", "--name", "old", "--json"
    released = write_with_release(commit, tmp_path / "code", "finetune", *place, *flags)["assets"]
    settings, current = (demo / "settings.toml").read_text(), contents(demo / "current")
    losses = read_losses(demo / "finetunes/old/trainer")
    if commit != "1d305bc":
        write_with_release(
            commit, tmp_path / "code", "export", *place, "--output", tmp_path / "voice", "--json"
        )
        assert Voice.load(tmp_path / "voice").speak("ආයුබෝවන්", steps=1).samples.any()

        with serving(pages_app(Store(demo))) as http:
            clip = re.findall('data-address="(.*?)"', http.get("/review").text)[19]
            assert (http.get(clip).status_code, "<h1>Audit" in http.get("/audit").text) == (200, True)
            for decision in ("keep", ""):
                assert http.put(f"{clip}/decision", json={"decision": decision}).status_code == 200

    # It exports as it is, also over the release's own export.
    assert cli("export", *place, "--output", tmp_path / "voice").status == 0
    training = json.loads((tmp_path / "voice/manifest.json").read_text())["training"]
    assert (training["update"], list(training["speakers"]), training["clips"]) == (2, ["unknown"], 20)

    # Its settings are accepted, and its builds reused.
    again = cli("finetune", *place, "--json").json
    for name in (*CONVERSION[:3], "finetuned_model"):
        assert again["assets"][name] == released[name] | {"reused": True}
    # The dataset has prepared clips now. It holds out what the release's did.
    old, new = (Path(assets["training_dataset"]["path"]).parent for assets in (released, again["assets"]))
    for split in ("", "validation"):
        assert {e.text for e in read_split(old / split)} == {e.text for e in read_split(new / split)}
    assert (demo / "settings.toml").read_text() == settings

    spoken = cli("speak", *place, "--text", "ආයුබෝවන්", "--steps", 1, "--output", tmp_path / "out.wav")
    assert "finetunes/old/model.safetensors" in spoken.out
    assert soundfile.read(tmp_path / "out.wav")[0].any()

    resumed = cli("finetune", *place, "--updates", 3)
    assert resumed.status == 0
    assert read_losses(demo / "finetunes/old/trainer")[:-1] == losses

    with open_instance(demo / "dagster") as instance:
        runs = instance.get_runs()[::-1]
        conversion, training = (
            next(r for r in runs if r.job_name == job) for job in ("convert_indicf5", "finetune")
        )
        first = instance.fetch_materializations(dg.AssetKey("ema_checkpoint"), 1, ascending=True).records[0]
        assert first.run_id == conversion.run_id
        key = dg.AssetCheckKey(dg.AssetKey("ema_checkpoint"), "weights_preserved")
        history = instance.event_log_storage.get_asset_check_execution_history(key, 9)
        assert [record.status.value for record in history] == ["SUCCEEDED"] * 3
        assert history[-1].run_id == conversion.run_id

        # Re-execute hands a job the config of an old run, and a saved launchpad tab is like the third.
        defs = build_definitions(demo)
        for run in (conversion, training):
            dg.validate_run_config(defs.resolve_job_def(run.job_name), run.run_config)
        changes = {"corpus": "./corpus.txt", "text_column": "", "learning_rate": 1, "revision": ""}
        launchpad = {
            "resources": {"pipeline": {"config": {"data_dir": str(demo), "settings": changes}}},
            "ops": {
                "indicf5_snapshot": {"config": {"commit": ""}},
                "sinhala_vocab": {"config": {}},
            },
        }
        run = Run(defs.resolve_job_def("convert_indicf5").execute_in_process(launchpad, instance))
        assert (list(run.assets), run.built) == (CONVERSION, [])

    # Built afresh, the same inputs give the release's bytes under the release's names.
    shutil.rmtree(demo / "builds")
    rebuilt = cli("run", *place, "--json").json["assets"]
    assert rebuilt == {name: released[name] for name in CONVERSION}
    assert contents(demo / "current") == current


@pytest.mark.large
def test_a_released_fine_tune_gets_its_own_speakers_back(cli, in_process, tmp_path):
    """74ae409 kept only the last fine-tune's speakers and settings, in settings.toml."""
    place, demo = ("--demo", "--data-dir", tmp_path / "data"), tmp_path / "data/demo"
    write_stand_in(demo / "stand-in", TINY)
    record(tmp_path / "one", "amal")
    corpus = record(tmp_path / "one", "bimal", first=5)
    for flags in (("--name=a", "--corpus", corpus), ("--name=b", "--speaker=bimal", "--learning-rate=2e-4")):
        write_with_release("74ae409", tmp_path / "code", "finetune", *place, "--updates=1", "--json", *flags)
    for name, speakers, rate in (("a", {"amal", "bimal"}, 1e-3), ("b", {"bimal"}, 2e-4)):
        assert cli("finetune", *place, "--name", name, "--updates", 2).status == 0
        job = last_job(SimpleNamespace(root=demo, store=Store(demo)), name)
        assert (job["speakers"], job["learning_rate"]) == (speakers, rate)


DECIDE_WITH_795DBA7 = """
import sys
from pathlib import Path
from sinhala_assets.corpus.utterance import Choice
from sinhala_assets.serve.reviewed_audit import ReviewedAudit
from sinhala_assets.store import Store

store = Store(Path(sys.argv[1]))
audit = ReviewedAudit(store, store.builds("corpus_audit")[0])
places = {row.id: at for at, row in enumerate(audit.rows)}
audit.decide(places["c0"], Choice.DROP, "")
audit.decide(places["c1"], Choice.KEEP, "ඔබ ආවා")
"""


def test_released_decisions_hold_and_then_tell_a_new_take(cli, audited, top, tmp_path):
    clips(top, "c0.wav", "c1.wav", "c2.wav")
    corpus = write(top / "list.csv", *(f"c{n}|{text}" for n, text in enumerate(TEXTS)))
    data, code = tmp_path / "data", tmp_path / "code"
    write_with_release("795dba7", code, "audit", "--data-dir", data, "--corpus", corpus, "--json")
    subprocess.run([PROGRAM[0], "-c", DECIDE_WITH_795DBA7, data], cwd=code, check=True)
    written = (data / "decisions.csv").read_bytes()
    with serving(pages_app(Store(data))) as http:
        assert ("Decided: 2." in http.get("/review").text, "Made on" in http.get("/audit").text) == (
            True,
            True,
        )
    # Encoded again before the upgrade, which that release's decisions outlasted.
    write_clip(top / "c0.wav", soundfile.read(top / "c0.wav")[0] / 2)
    assert [(row.decision, row.text) for row in audited(corpus)[:2]] == [
        ("drop", TEXTS[0]),
        ("keep", "ඔබ ආවා"),
    ]
    write_clip(top / "c1.wav", speech_like(1.6, 9))
    assert [row.decision for row in audited(corpus)] == ["drop", "", ""]
    assert (data / "decisions.csv").read_bytes() == written


PAIR_WITH_795DBA7 = """
import sys
from pathlib import Path
import dagster as dg
from sinhala_assets.defs.project import build_definitions

config = {"ops": {"q4nx_pair_report": {"config": {"converted": sys.argv[2], "reference": sys.argv[3]}}}}
job = build_definitions(Path(sys.argv[1])).get_repository_def().get_job("__ASSET_JOB")
job.execute_in_process(config, asset_selection=[dg.AssetKey("q4nx_pair_report")])
"""


@pytest.mark.large
def test_a_released_pair_report_says_that_it_compared_no_weights(cli, tmp_path):
    files = [tmp_path / f"{seed}.q4nx" for seed in (1, 2)]
    for seed, file in enumerate(files):
        save_file({"a.weight": normal(64, 256, seed=seed)}, tmp_path / "source.safetensors")
        assert cli("pack", "--input", tmp_path / "source.safetensors", "--output", file).status == 0
    data, code = tmp_path / "data", tmp_path / "code"
    assert write_with_release("795dba7", code, "check", *files, "--json")["ok"]
    subprocess.run([PROGRAM[0], "-c", PAIR_WITH_795DBA7, data, *files], cwd=code, check=True)
    with serving(pages_app(Store(data))) as http:
        page = http.get("/pair").text
    assert ("no difference was found" in page, "It did not compare the two files" in page) == (True, True)
