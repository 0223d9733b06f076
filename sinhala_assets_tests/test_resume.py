"""No fault costs a fine-tune more than the updates since its last intact save."""

import errno
import gc
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from sinhala_assets import open_weights
from sinhala_assets.files import is_locked
from sinhala_assets_tests.project import wait_for
from sinhala_assets_tests.support import EMBEDDING, OUT, PROGRAM, flip_bit, write_tone

STATE = "trainer/model_last.pt"


def folder_of(project, name="default"):
    return project.root / "finetunes" / name


def add_rows(project, *lines):
    (old,) = project.settings().corpus
    audio = project.settings().audio
    project.with_corpus(*Path(old).read_text().splitlines(), *lines)
    project.set(audio=audio)


def assert_goes_on(project, capsys, start=4, updates=5):
    """From `start`, with the losses up to there as they were."""
    capsys.readouterr()
    run = project.train(updates=updates)
    assert run.ok, run.error
    assert run.assets["finetuned_model"]["updates"] == updates
    assert f"Resuming at update {start} " in capsys.readouterr().out
    assert [entry["update"] for entry in project.losses()] == list(range(updates + 1))


def zero_4_kib(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (STATE, zero_4_kib),
        (STATE, lambda path: os.truncate(path, 100_000)),
        ("trainer/losses.jsonl", lambda path: path.write_text(path.read_text().replace("\n", "\n\n", 1))),
        ("finetune.json", lambda path: path.write_text("")),
    ],
    ids=["zeroed", "truncated", "blank line", "empty record"],
)
def test_damage_is_named_and_passed_over(tuned, capsys, log_records, name, damage):
    losses = tuned.losses()
    damage(folder_of(tuned) / name)
    assert_goes_on(tuned, capsys)
    assert tuned.losses()[:5] == losses
    assert [line for line in log_records if str(folder_of(tuned) / name) in line and "damaged" in line]


def test_a_finished_voice_is_never_replaced_by_less(tuned, capsys):
    folder = folder_of(tuned)
    voice = (folder / "model.safetensors").read_bytes()
    (folder / STATE).unlink()
    assert tuned.train(updates=2).assets["finetuned_model"]["updates"] == 4
    assert (folder / "model.safetensors").read_bytes() == voice

    # Each save in turn is damaged, until none is left.
    for path in (folder / "model.safetensors", folder / "trainer/saves/4.safetensors"):
        flip_bit(path)
    assert_goes_on(tuned, capsys, start=2)
    for path in (folder / STATE, *folder.rglob("*.safetensors")):
        zero_4_kib(path)
    damaged = (folder / "model.safetensors").read_bytes()
    assert "no other checkpoint is intact" in tuned.train(updates=6).error
    assert (folder / "model.safetensors").read_bytes() == damaged


def test_going_on_keeps_a_finished_voice_that_has_no_other_save(tuned, capsys):
    voice = (folder_of(tuned) / "model.safetensors").read_bytes()
    shutil.rmtree(folder_of(tuned) / "trainer/saves")
    assert_goes_on(tuned, capsys)
    assert (folder_of(tuned) / "trainer/saves/4.safetensors").read_bytes() == voice


@pytest.mark.large
def test_a_full_disk_leaves_the_last_save(tuned, capsys, monkeypatch):
    import torch

    def full(_, file):
        file.write(b"half")
        raise RuntimeError("[enforce fail at inline_container.cc] . unexpected pos 704 vs 598")

    state = (folder_of(tuned) / STATE).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", full)
        error = tuned.train(updates=9, save_every=6).error
    gc.collect()  # ends the workers of the trainer that failed in this process
    assert re.search("model_last.pt: could not be saved at update 6.* Free some disk", error)
    assert [path.read_bytes() for path in folder_of(tuned).rglob("*.pt")] == [state]
    assert_goes_on(tuned, capsys, start=6, updates=7)

    monkeypatch.setattr("shutil.disk_usage", lambda _: psutil.disk_usage("/")._replace(free=1000))
    assert "the checkpoints need" in tuned.train(updates=8, keep_saves=1).error
    assert [path.stem for path in folder_of(tuned).glob("trainer/saves/*.safetensors")] == ["7"]


def test_it_goes_on_from_the_checkpoint_and_vocab_that_it_began_with(tuned, capsys):
    vocab = (folder_of(tuned) / "vocab.txt").read_bytes()
    add_rows(tuned, "gone|මම ქ")
    assert tuned.run(settings={"embedding": "reset", "keep_builds": 1}).ok
    assert (tuned.root / "current/vocab.txt").read_bytes() != vocab
    assert_goes_on(tuned, capsys)
    assert (folder_of(tuned) / "vocab.txt").read_bytes() == vocab


def test_new_tokens_are_named_and_from_grows_the_vocab(cli, tuned, tmp_path):
    audio = tmp_path / "clips"
    write_tone(audio / "new.wav", 0.9)
    write_tone(audio / "other.wav", 0.7)
    tuned.with_corpus("new|මම ქ ගෙදර", "other|අපි ქ යමු")
    command, before = (
        ("finetune", "--data-dir", tuned.root, "--audio", audio, "--updates", 5),
        tuned.settings(),
    )
    refused = cli(*command)
    assert (refused.status, "U+10E5" in refused.err, tuned.settings()) == (1, True, before)

    added = shlex.split(refused.err.rpartition("run it again with")[2].strip().removesuffix("."))
    assert cli(*command, *added, "--updates", 1, "--learning-rate", 1e-12).status == 0
    old, new = (folder_of(tuned, name) for name in ("default", "default-2"))
    assert (new / "vocab.txt").read_text() == (old / "vocab.txt").read_text() + "ქ\n"
    before, after = (load_file(folder / "model.safetensors")[OUT + EMBEDDING] for folder in (old, new))
    assert np.abs(after[:-1] - before).max() < 1e-6
    assert "has begun, and not from" in cli(*command[:3], "--name=default", "--from=default-2").err


@pytest.mark.large
def test_the_data_folder_needs_no_links(cli, tuned, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(os, "symlink", refuse)
    monkeypatch.setattr(os, "link", refuse)
    assert cli("finetune", "--data-dir", tuned.root, "--updates", 5).status == 0
    assert [entry["update"] for entry in tuned.losses()] == [0, 1, 2, 3, 4, 5]
    built = tuned.run(settings={"embedding": "sampled"}).assets["ema_checkpoint"]["path"]
    assert tuned.current()["model.safetensors"] == Path(built).read_bytes()
    assert "Nothing changed" in tuned.sensor()
    assert not [path for path in tuned.root.rglob("*") if path.is_symlink()]

    (tuned.root / "current/mine.txt").write_text("mine")
    assert "will not be replaced" in tuned.run(settings={"embedding": "related"}).error


def test_losses_stay_on_the_same_clips_as_data_is_added(tuned, tmp_path):
    def held_out(run):
        return (Path(run.assets["training_dataset"]["path"]).parent / "validation/duration.json").read_text()

    first, loss = held_out(tuned.train()), tuned.losses()[-1]["validation"]
    audio = tmp_path / "clips"
    for n in range(6):
        write_tone(audio / f"n{n}.wav", 1.1 + n / 10, level=0.05)
    tuned.with_corpus(*(f"n{n}|අලුත් වාක්‍යය {letter}" for n, letter in enumerate("කගටතනප")))
    run = tuned.train(audio=str(audio), updates=5, learning_rate=1e-12)
    assert held_out(run) != first
    assert tuned.losses()[-1]["validation"] == pytest.approx(loss, rel=0.01)


def train_until(project, words):
    project.set(updates=100_000, save_every=100_000)
    command = [*PROGRAM, "finetune", "--data-dir", project.root]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    assert any(words in line for line in process.stderr)
    return process


@pytest.mark.large
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stop_saves_first(tuned, capsys, number):
    with train_until(tuned, "Update 5 of 100000") as process:
        assert "being trained right now" in tuned.train().error
        if number == signal.SIGTERM:  # to every process, as Slurm and systemd send it
            for child in reversed(process.children(recursive=True)):
                child.terminate()
        os.killpg(process.pid, number)
        said = process.stderr.read()
    wait_for(lambda: not is_locked(folder_of(tuned) / ".lock"), "the trainer to end")
    saved = int(open_weights(folder_of(tuned) / STATE).load("step"))
    assert saved == tuned.losses()[-1]["update"] >= 5
    if number != signal.SIGKILL:
        assert (process.returncode, "Traceback" in said) == (128 + number, False)
        assert (
            f"saved at update {saved}. Materialize finetuned_model, or run `sinhala-assets finetune" in said
        )
        curve = tuned.observed("finetuned_model")[0]
        assert (curve["updates"], "loss curve" in curve) == (saved, True)
    assert_goes_on(tuned, capsys, saved, saved + 1)
