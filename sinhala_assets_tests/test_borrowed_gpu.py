"""A time limit, and a backup from which a fresh machine resumes."""

import json
import os
import shutil
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from sinhala_assets import UserError
from sinhala_assets.audit.decision_file import Review, read_reviews, write_reviews
from sinhala_assets.files import copy, write_json
from sinhala_assets.records import write_record
from sinhala_assets.settings import load_settings, save_settings
from sinhala_assets.store import FinetuneRecord, Store
from sinhala_assets.train import backup as backups
from sinhala_assets.train.budget import deadline_of, seconds_in
from sinhala_assets.train.checkpoints import add_checkpoint, checkpoint_path, list_checkpoints
from sinhala_assets.train.finetune import Finetune
from sinhala_assets.train.journal import Loss, read_losses, write_losses
from sinhala_assets.train.models import find_finetuned
from sinhala_assets.train.own_settings import own_settings
from sinhala_assets.transcripts.utterance import Choice
from sinhala_assets_tests.support import ROOT, new_environment
from sinhala_assets_tests.test_ownership import record


def test_a_time_limit_leaves_time_to_save():
    assert [seconds_in(text) for text in ("3h", "1h30m", "2.5H", "90s")] == [10800, 5400, 9000, 90]
    assert [deadline_of(text, 100) for text in ("3h", "20m", "")] == [100 + 9900, 100 + 900, None]
    for wrong in ("3", "3 days", "-1h", "h"):
        with pytest.raises(UserError, match="such as 3h"):
            seconds_in(wrong)


def test_a_fresh_machine_resumes_from_the_backup_and_the_corpus(
    cli, project, in_process, tmp_path, monkeypatch
):
    def finetune(data, *flags):
        return cli("finetune", "--data-dir", tmp_path / data, "--backup", drive, *flags)

    def on_the_drive(*paths):
        return any(str(path).startswith(str(drive)) for path in paths)

    def rename(source, target, rename=os.replace):
        assert not (on_the_drive(target) and Path(target).suffix in (".pt", ".safetensors"))
        rename(source, target)

    monkeypatch.setattr(os, "replace", rename)
    drive, corpus = tmp_path / "my drive", record(tmp_path / "one", "amal", 8)
    (tmp_path / "mine.txt").write_text("exclude 0001\n")
    project.set(batch_frames=120, write_pt=False, clip_list=str(tmp_path / "mine.txt"), save_every=1)
    assert "Check the path" in cli("finetune", "--data-dir", project.root, "--backup", tmp_path / "a/b").err

    paused = finetune("data dir", "--corpus", corpus, "--updates", 6, "--time-limit", "1s")
    assert (paused.status, "saved at update 1 of 6" in paused.out) == (0, True), paused.err
    assert paused.out.endswith("--name=default --time-limit=1s\n")
    assert project.instance.get_runs()[0].is_success
    first = read_losses(project.root / "finetunes/default/trainer")

    resumed = finetune("second", "--json")
    assert (resumed.json["finished"], "Resuming at update 1" in resumed.out + resumed.err) == (True, True)
    assert "afresh" not in resumed.err
    work = tmp_path / "second/finetunes/default/trainer"
    assert (read_losses(work)[:2], read_losses(work)[-1].update) == (first, 6)
    assert (
        ",0001,"
        not in (Path(resumed.json["assets"]["training_dataset"]["path"]).parent / "clips.csv").read_text()
    )
    # At full size, the state has 5.4 GB and each of these 1.35 GB.
    assert len(list(drive.rglob("*.safetensors"))) <= 3
    assert not any(path.is_symlink() for path in drive.rglob("*"))

    behind = finetune("data dir")
    assert (behind.status, "has a fine-tune at update 6 that is not the one in" in behind.err) == (1, True)

    # The machine ends while it writes the state. A later one has prepared its own dataset.
    os.truncate(drive / "default/trainer/model_last.pt", 1000)
    assert "Going on from the weights" in finetune("third", "--updates", 7).err
    exported = cli("export", "--data-dir", tmp_path / "third", "--update", 6, "--output", tmp_path / "voice")
    assert exported.status == 0, exported.err


@pytest.mark.large
def test_a_restored_fine_tune_keeps_its_own_settings_and_leaves_the_users(cli, project, in_process, tmp_path):
    def finetune(data, *flags):
        done = cli("finetune", "--data-dir", data, "--name", "b", "--backup", drive, *flags)
        assert done.status == 0, done.err
        return Finetune(data / "finetunes/b").record().settings

    drive, home = tmp_path / "drive", tmp_path / "home"
    project.set(batch_frames=120, write_pt=False, save_every=1, keep_builds=5)
    shutil.copytree(project.root, home)
    theirs = ["--corpus", record(tmp_path / "two", "bimal", 8), "--updates", 2, "--learning-rate", "3e-4"]
    assert cli("finetune", "--data-dir", project.root, "--name", "b", *theirs).status == 0
    # It is backed up, though nothing is left to train.
    own = finetune(project.root)
    assert (drive / "b/trainer/model_last.pt").exists()

    # The machine ended before the last weights and the state had arrived.
    for name in ("saves/2.safetensors", "model_last.pt"):
        os.truncate(drive / "b/trainer" / name, 1000)
    ours = {"corpus": [str(record(tmp_path / "one", "amal", 8))], "updates": 3, "keep_builds": 7}
    save_settings(home, ours)
    assert finetune(home) == own
    assert load_settings(home).keep_builds == 7
    assert all(checkpoint.is_intact() for checkpoint in list_checkpoints(drive / "b/trainer"))

    # Beside a fine-tune that was last used before it.
    (home / "finetunes/b").rename(home / "finetunes/a")
    earlier = Finetune(home / "finetunes/a").record()
    write_record(home / "finetunes/a/finetune.json", replace(earlier, settings=own | ours))
    write_json(Store(home).last_trained, own | ours)
    save_settings(home, ours)
    assert own_settings(Store(home), {"name": "b"}) == {}
    backups.restore(Store(home), "b", drive / "b")
    restored = own_settings(Store(home), {"name": "b"})
    assert (restored["corpus"], restored["updates"]) == (own["corpus"], 2)


@pytest.mark.large
def test_it_stops_after_a_slow_checkpoint_and_says_why_it_stopped(
    cli, project, in_process, tmp_path, monkeypatch
):
    from sinhala_assets.train import trainer

    def finetune():
        flags = ["--corpus", corpus, "--updates", 9, "--time-limit", "3h", "--backup", tmp_path / "drive"]
        return cli("finetune", "--data-dir", project.root, *flags)

    corpus, clock = record(tmp_path / "one", "amal", 8), SimpleNamespace(time=time.time)
    project.set(batch_frames=120, write_pt=False, save_every=1)
    monkeypatch.setattr(trainer, "time", clock)
    monkeypatch.setattr(trainer, "back_up", lambda *_: setattr(clock, "time", lambda: time.time() + 10_000))
    assert "The time limit is near. The fine-tune 'default' is saved at update 1 of 9" in finetune().out

    stop = threading.Event()
    clock.time = time.time
    monkeypatch.setattr(trainer, "back_up", lambda *_: stop.set())
    monkeypatch.setattr(trainer, "threading", SimpleNamespace(Event=lambda: stop))
    assert "its trainer was told to stop" in finetune().err


@pytest.mark.large
def test_freeing_the_disk_costs_the_backup_nothing(tuned, tmp_path):
    def backed_up():
        return {
            path.name: path.read_bytes()
            for path in (drive / "default/trainer").rglob("*.*")
            if path.suffix != ".json"
        }

    drive, work = tmp_path / "drive", tuned.root / "finetunes/default/trainer"
    assert tuned.train(backup=str(drive)).ok
    before = backed_up()
    assert {"2.safetensors", "4.safetensors", "model_last.pt"} <= before.keys()
    shutil.rmtree(work / "saves")
    assert tuned.train().ok
    shutil.rmtree(work)
    assert "To go on from the backup, move" in tuned.train().error
    assert backed_up() == before


def test_the_backup_keeps_the_best_checkpoint_that_the_data_folder_has_lost(tuned, tmp_path):
    folder = tuned.root / "finetunes/default"
    write_losses(folder / "trainer", [Loss(2, validation=1.0), Loss(4, validation=2.0)])
    backups.back_up(folder, tmp_path / "backup")
    (folder / "trainer/saves/2.json").unlink()
    for update in (5, 6):
        sha256 = copy(folder / "model.safetensors", checkpoint_path(folder / "trainer", update))
        add_checkpoint(folder / "trainer", update, sha256, 3, FinetuneRecord())
    backups.back_up(folder, tmp_path / "backup")
    assert [saved.update for saved in list_checkpoints(tmp_path / "backup/trainer")] == [2, 4, 5, 6]


def test_a_fresh_machine_starts_from_a_backup_and_keeps_both_machines_decisions(
    cli, tuned, stand_in, tmp_path
):
    def dropped(name):
        return Review(Choice.DROP, name, "", "මම", f"/{name}.wav", None, None, 1, "s0")

    drive, fresh = tmp_path / "drive", Store(tmp_path / "fresh")
    write_reviews(tuned.store, [dropped("there")])
    assert tuned.train(backup=str(drive)).ok
    write_reviews(fresh, [dropped("here")])
    # The same weights, at another path.
    save_settings(fresh.root, {"source": str(stand_in), "architecture": str(stand_in / "architecture.yaml")})
    corpus = "--corpus", *tuned.settings().corpus, "--audio", tuned.settings().audio
    place = "--data-dir", fresh.root
    child = cli("finetune", *place, *corpus, "--backup", drive, "--from=default", "--name=b", "--updates=1")
    assert "Starting from the fine-tune 'default' at update 4" in child.err
    assert [review.id for review in read_reviews(fresh)] == ["there", "here"]
    assert find_finetuned(fresh, "default").snapshot.key == fresh.latest()["indicf5_snapshot"]
    with pytest.raises(UserError, match="Name one of b, default"):
        find_finetuned(fresh, "nope")


def test_a_backup_that_cannot_be_written_is_named(pristine_tuned, tmp_path):
    (tmp_path / "drive").write_text("not a folder")
    for backup in (tmp_path / "drive", tmp_path / "unmounted/default"):
        with pytest.raises(UserError, match=f"{backup.name}: cannot be written"):
            backups.back_up(pristine_tuned / "finetunes/default", backup)
    assert not (tmp_path / "unmounted").exists()


RUN_NOTEBOOK = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
notebook.cells[1].source += sys.argv[2]
nbclient.execute(notebook, timeout=1200)
print(nbformat.writes(notebook))
"""


@pytest.mark.large
def test_the_notebook_resumes_on_a_fresh_machine(on_disk, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(on_disk / "cache"))
    python = new_environment(on_disk / "colab", "nbclient", "ipykernel", "pip")
    record(on_disk / "wavs", "amal", 8)
    places = {"PROJECT": ROOT, "RECORDINGS": on_disk / "wavs", "WORK": on_disk / "work"}
    places |= {"BACKUP": on_disk / "backup", "VOICE": on_disk / "voice"}

    def run(limit):
        values = {name: str(path) for name, path in places.items()}
        values |= {"UPDATES": 3, "TIME_LIMIT": limit, "DEMO": True}
        changes = "".join(f"\n{name} = {value!r}" for name, value in values.items())
        command = [python, "-c", RUN_NOTEBOOK, ROOT / "notebooks/finetune.ipynb", changes]
        path = f"{python.parent}:{os.environ['PATH']}"
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert done.returncode == 0, done.stderr
        outputs = [output for cell in json.loads(done.stdout)["cells"] for output in cell.get("outputs", [])]
        assert "data:audio/mpeg;base64," in "".join(outputs[-1]["data"]["text/html"])
        return "".join("".join(output.get("text", "")) for output in outputs)

    assert "saved at update 1 of 3" in run("1s")
    shutil.rmtree(on_disk / "work")
    said = run("1h")
    assert ("Resuming at update 1" in said, "finished at update 3" in said) == (True, True)
    assert (on_disk / "voice.zip").stat().st_size > 0
