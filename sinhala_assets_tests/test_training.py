"""The trainer: its order, its EMA, its options for memory, and what it does when training goes wrong."""

import json
import math
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from sinhala_assets import UserError
from sinhala_assets.settings import Settings
from sinhala_assets.store import FinetuneRecord
from sinhala_assets.train import launcher
from sinhala_assets.train.budget import Budget, plan_training
from sinhala_assets.train.checkpoints import add_checkpoint, checkpoint_path, list_checkpoints
from sinhala_assets.train.journal import DivergenceDetector, Loss, read_losses, write_losses
from sinhala_assets.train.launcher import TrainerArguments


def state_of(folder):
    import torch

    return torch.load(folder / "model_last.pt", weights_only=True)


def flat(tensors, prefix=""):
    names = sorted(name for name in tensors if name.startswith(prefix + "transformer."))
    return np.concatenate([np.asarray(tensors[name]).ravel() for name in names])


def test_the_warm_up_fits_the_run():
    for updates, warmup in ((1, 1), (2, 1), (500, 50), (100_000, 2000)):
        job = TrainerArguments("", "", "", "", updates, 1e-5, 3200, 500, 0)
        factors = [job.rate_factor(done) for done in range(updates)]
        assert (job.warmup, factors.index(1), max(factors), min(factors) > 0) == (warmup, warmup - 1, 1, True)


@pytest.mark.parametrize("updates", [1010, 5000])
def test_the_ema_keeps_up_at_any_length(trainer, tmp_path, updates):
    """It follows one weight that moves as the rate does."""
    import torch

    job, model = TrainerArguments(str(tmp_path), "", "", "", updates, 1, 3200, 500, 0), torch.nn.Linear(1, 1)
    model.bias.data.zero_()
    ema = trainer.TrainerState(model, job, True).ema
    for done in range(updates):
        model.bias.data += job.rate_factor(done)
        ema.update()
    assert 0.97 < (ema.ema_model.bias / model.bias).item() <= 1


def test_every_epoch_has_a_new_order_and_every_clip(trainer):
    epochs = trainer.epochs_of([[n] for n in range(11)], seed=0)
    orders = {tuple(next(epochs)[0] for _ in range(11)) for _ in range(4)}
    assert [sorted(order) for order in orders] == [list(range(11))] * 4


def test_a_resume_takes_the_clips_that_were_next(train, trainer, monkeypatch):
    texts, forward = [], trainer.FlowLoss.forward

    def listening(loss, batch, *rest):
        texts.extend((tuple(own[own >= 0].tolist()) for own in batch.tokens) if loss.training else [])
        return forward(loss, batch, *rest)

    monkeypatch.setattr(trainer.FlowLoss, "forward", listening)
    train("whole", updates=5, accumulate=2)
    whole = texts.copy()
    texts.clear()
    folder = train(updates=2, accumulate=2)
    train(updates=5, accumulate=2, weights=str(folder / "model_last.pt"))
    assert (texts, whole[:5] != whole[5:], set(Counter(whole).values())) == (whole, True, {2})
    assert int(state_of(folder)["optimizer_state_dict"]["state"][0]["step"]) == 5


def test_checkpointing_gives_the_same_weights(train, monkeypatch):
    from sinhala_assets.train import loss as theirs

    plain, calls, checkpoint = state_of(train("plain")), [], theirs.checkpoint
    monkeypatch.setattr(theirs, "checkpoint", lambda *a, **k: calls.append(1) or checkpoint(*a, **k))
    saving = state_of(train(checkpoint_activations=True))
    assert len(calls) >= 8
    assert np.allclose(flat(plain["model_state_dict"]), flat(saving["model_state_dict"]), atol=1e-6)


@pytest.mark.large
def test_8_bit_adam_trains_and_can_be_switched(train, capsys):
    folder = train(adam_8bit=True)
    moments = state_of(folder)["optimizer_state_dict"]["state"].values()
    assert "uint8" in str(list(moments))
    train(adam_8bit=True, updates=5, weights=str(folder / "model_last.pt"))
    assert "afresh" not in capsys.readouterr().out
    train(updates=6, weights=str(folder / "model_last.pt"))
    assert "afresh" in capsys.readouterr().out
    losses = [loss.validation for loss in read_losses(folder)]
    assert (len(losses), losses[-1] < losses[0]) == (7, True)


def test_bf16_computes_in_bf16_and_saves_float32(train, pristine_tuned):
    folder = train(precision="bf16")
    ours, full = (read_losses(f)[1].loss for f in (folder, pristine_tuned / "finetunes/default/trainer"))
    assert 0 < abs(ours - full) < 0.02 * full
    assert flat(load_file(checkpoint_path(folder, 4)), "ema_model.").dtype == np.float32


def test_the_plan(tmp_path, log_records):
    def plan(hours, gpus=0, **settings):
        return plan_training(Settings(**settings), [6.0] * int(hours * 600), 0, 1_350_000, tmp_path, gpus)

    assert [plan(hours).accumulate for hours in (0.1, 0.6, 10)] == [1, 3, 6]
    assert log_records[-1] == (
        "Plan: 10 hours in 6000 clips; updates 1 to 5000; up to 19,200 frames an update, in 1 process; "
        "about 28.4 epochs in all; 0.019 GB of disk needed"
    )
    assert (plan(10, processes=2).accumulate, plan(10, accumulate=1).accumulate) == (3, 1)
    assert plan(1, batch_frames=100).batch_frames == 564
    assert (plan(10, gpus=2), plan(10, gpus=1, batch_frames=6400)) == (
        Budget(2, 9600, 1, True, True),
        Budget(1, 6400, 3, True, False),
    )


def test_only_a_lack_of_memory_names_the_settings(train, monkeypatch, tmp_path):
    import torch

    def failing(error):
        def forward(*_, **__):
            raise error

        monkeypatch.setattr("sinhala_assets.train.loss.FlowLoss.forward", forward)

    failing(torch.OutOfMemoryError("CUDA out of memory"))
    with pytest.raises(UserError, match=r"ran out of memory.*`batch_frames`.*`adam_8bit`"):
        train()
    failing(RuntimeError("shapes cannot be multiplied"))
    with pytest.raises(RuntimeError, match="shapes"):
        train()

    (program := tmp_path / "python").write_text("#!/bin/sh\nkill -9 $$\n")
    program.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(program))
    for counts, said in (
        (["oom_kill 0"] * 2, "it was killed"),
        (["oom_kill 0", "oom_kill 1"], "want of memory"),
    ):
        monkeypatch.setattr(launcher, "_kills_for_memory", iter(counts).__next__)
        with program.open() as lock, pytest.raises(UserError, match=said) as caught:
            launcher.train(tmp_path / "job.json", 1, lock.fileno(), print)
        assert ("batch_frames" in str(caught.value)) == ("memory" in said)


def test_a_divergence_stops_training_and_keeps_the_last_good_save(tuned):
    folder = tuned.root / "finetunes/default"
    kept = {
        path: path.read_bytes() for path in (folder / "model.safetensors", folder / "trainer/model_last.pt")
    }
    run = tuned.train(updates=40, learning_rate=0.5)
    assert (run.ok, "finetuned_model" in run.assets, len(tuned.losses()) < 15) == (False, False, True)
    assert "The checkpoint of update 4 stays" in run.failed["finetuned_model.did_not_diverge"]
    assert {path: path.read_bytes() for path in kept} == kept
    assert "loss curve" in tuned.observed("finetuned_model")[0]

    assert "finetuned_model.did_not_diverge" not in tuned.train(updates=6, learning_rate=1e-3).failed
    losses = tuned.losses()
    losses[5]["validation"] = 2083
    (folder / "trainer/losses.jsonl").write_text("".join(json.dumps(loss) + "\n" for loss in losses))
    assert "to 2083 at update 5" in tuned.check("finetuned_model", "did_not_diverge").failed.popitem()[1]


def test_improved_warns_when_nothing_was_gained(tuned):
    assert tuned.check("finetuned_model", "improved").failed == {}
    run = tuned.train(name="idle", updates=1, learning_rate=1e-12)
    assert (run.ok, "nothing was gained" in run.failed["finetuned_model.improved"]) == (True, True)


@given(st.integers(0, 1000), st.floats(0.3, 20))
def test_a_noisy_loss_is_no_divergence(seed, start):
    watch, noise = DivergenceDetector(), np.random.default_rng(seed).lognormal(0, 0.3, 300)
    losses = [Loss(n + 1, start * (0.5 + 0.5 * 0.99**n) * noise[n]) for n in range(300)]
    assert not any(map(watch.check, losses))
    assert any(watch.check(Loss(301 + n, 10 * start)) for n in range(4))
    assert DivergenceDetector().check(Loss(1, math.nan))


def test_the_last_saves_and_the_best_are_kept(tmp_path):
    losses = {1: 0.9, 2: 0.5, 3: 0.6, 4: 0.7, 5: 0.8}
    write_losses(tmp_path, (Loss(update, validation=loss) for update, loss in losses.items()))
    (tmp_path / "saves").mkdir()
    for update in losses:
        checkpoint_path(tmp_path, update).touch()
        add_checkpoint(tmp_path, update, "", 2, FinetuneRecord())
    assert [save.update for save in list_checkpoints(tmp_path)] == [2, 4, 5]
    assert len(list((tmp_path / "saves").iterdir())) == 6


def test_speak_and_export_take_the_best_save(cli, tuned, tmp_path):
    def exported(*flags):
        shutil.rmtree(tmp_path / "voice", ignore_errors=True)
        result = cli("export", *place, "--output", tmp_path / "voice", *flags)
        return result.out, flat(load_file(tmp_path / "voice/model.safetensors"), "ema_model.")

    folder, place = tuned.root / "finetunes/default", ("--data-dir", tuned.root)
    write_losses(folder / "trainer", [Loss(0, None, 9.0), Loss(2, 1, 7.0), Loss(4, 1, 8.0)])
    best, last = (flat(load_file(checkpoint_path(folder / "trainer", n)), "ema_model.") for n in (2, 4))
    assert np.array_equal(flat(load_file(folder / "model.safetensors"), "ema_model."), last)
    said, weights = exported()
    assert ("at update 2 (the best" in said, np.array_equal(weights, best)) == (True, True)
    speak = "speak", *place, "--text", "මම", "--show"
    assert (
        "at update 2 (the best of its checkpoints by validation loss, 7.0000; the last is 4)"
        in cli(*speak).err
    )
    assert "one of 2, 4" in cli(*speak, "--update", 3).err

    for name in ("manifest.json", ".build.json", "model.safetensors"):
        (folder / name).unlink()
    said, weights = exported("--update", 4)
    assert ("not finished" in said, np.array_equal(weights, last)) == (True, True)


@pytest.mark.large
def test_several_processes(ready):
    run = ready.train(processes=2)
    assert run.assets["finetuned_model"]["updates"] == 3
    assert "2 processes" in Path(run.assets["finetuned_model"]["log"]).read_text()
    assert ready.train(updates=5).ok
    assert [entry["update"] for entry in ready.losses()] == [0, 1, 2, 3, 4, 5]
