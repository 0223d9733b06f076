"""The training loop equals f5-tts's, and takes a faster path only where that is checked."""

import random
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from sinhala_assets import UserError
from sinhala_assets.files import is_locked, locked
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.device import choose_device, claimed_gpus
from sinhala_assets.model.f5 import build_model, f5_module
from sinhala_assets.records import read_record
from sinhala_assets.train import launcher
from sinhala_assets.train.journal import read_losses, write_losses
from sinhala_assets.train.launcher import TrainerArguments
from sinhala_assets_tests.project import wait_for
from sinhala_assets_tests.support import VARIANTS, random_model


@pytest.mark.filterwarnings("ignore:Detected call of")
def test_the_losses_and_weights_are_those_of_f5_ttss_trainer(
    train, trainer, pristine_tuned, tmp_path, monkeypatch
):
    import torch

    folder = train(updates=6, accumulate=2, learning_rate=1e-3)
    job = read_record(pristine_tuned / "finetunes/default/trainer/job.json", TrainerArguments)
    vocab, tokens = f5_module("model.utils").get_tokenizer(job.vocab, "custom")
    model, losses = build_model(load_architecture(job.architecture), tokens, vocab), []
    trainer.TrainerState(model, job, False).load(Path(job.weights), print)
    model.register_forward_hook(lambda _, __, out: losses.append(out[0].item()))
    clips = trainer.ClipDataset(Path(job.dataset))
    order = list(islice(trainer.epochs_of(trainer.batches_of(clips, job.batch_frames), job.seed), 12))
    batches = [f5_module("model.dataset").collate_fn([clips[at] for at in batch]) for batch in order]
    theirs = f5_module("model").Trainer(
        model,
        1,
        1e-3,
        checkpoint_path=str(tmp_path / "theirs"),
        batch_size_type="sample",
        grad_accumulation_steps=2,
        logger=None,
    )

    def seeded():
        # Their schedule has the same shape as ours, over another length.
        factor = TrainerArguments("", "", "", "", 6, 1, 1, 1, 0).rate_factor
        theirs.scheduler = torch.optim.lr_scheduler.LambdaLR(
            theirs.optimizer.optimizer, lambda n: factor(n // 2)
        )
        torch.manual_seed(job.seed)
        random.seed(job.seed)
        return 0

    loader = torch.utils.data.DataLoader(batches, batch_size=None, generator=torch.Generator())
    monkeypatch.setattr(f5_module("model.trainer"), "DataLoader", lambda *_, **__: loader)
    theirs.load_checkpoint = seeded
    theirs.train(clips)
    wanted = [(first + second) / 2 for first, second in zip(losses[::2], losses[1::2], strict=True)]
    assert [entry.loss for entry in read_losses(folder)[1:]] == pytest.approx(wanted, rel=1e-4)
    ours = torch.load(folder / "model_last.pt")["model_state_dict"]
    assert (
        max(
            (ours[name] - own).abs().mean()
            for name, own in model.state_dict().items()
            if "to_k.bias" not in name
        )
        < 1e-5
    )


@pytest.mark.parametrize("flags", VARIANTS)
def test_the_loss_is_f5_ttss_for_any_architecture(trainer, flags):
    import torch

    model, lengths = random_model(flags).train(), torch.tensor([40, 31])
    mel, tokens = torch.randn(2, 100, 40).mT, torch.tensor([[1, 2, 3, 4], [5, 6, -1, -1]])
    for seed in range(6):
        losses = []
        for compute in (
            lambda: model(mel, tokens, lens=lengths)[0],
            lambda: trainer.FlowLoss(model)(
                trainer.Batch(mel.contiguous(), lengths, tokens), trainer.Method()
            ),
        ):
            torch.manual_seed(seed)
            random.seed(seed)
            losses.append(compute().item())
        assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@pytest.fixture
def in_bf16(trainer, monkeypatch):
    """Makes bf16 seem faster. Returns a function that changes each loss that is computed in it."""
    monkeypatch.setattr("sinhala_assets.train.tuning.faster_than_float32", lambda *_: ["bf16"])
    forward = trainer.FlowLoss.forward

    def change(how):
        def changed(loss, batch, method, generator=None):
            value = forward(loss, batch, method, generator)
            return how(value, generator) if method.precision == "bf16" else value

        monkeypatch.setattr(trainer.FlowLoss, "forward", changed)

    return change


def test_auto_takes_bf16_only_if_the_loss_and_the_gradient_agree(train, in_bf16, capsys):
    for how, used in (
        (lambda value, _: value, "bf16"),
        (lambda value, _: value + 0.02 * value.detach(), "fp32"),
        (lambda value, _: 1.2 * value - 0.2 * value.detach(), "fp32"),
        (lambda value, _: value * float("nan"), "fp32"),
    ):
        in_bf16(how)
        train(updates=1, precision="auto")
        assert f"Training in {used}," in capsys.readouterr().out


def test_an_update_that_is_not_finite_is_done_again_in_float32(train, in_bf16, capsys):
    # Finite in the check, which has its own generator. Afterwards only the gradient is not.
    in_bf16(lambda value, generator: value if generator else value + (value - value.detach()).abs().sqrt())
    losses, said = (
        read_losses(train(updates=7, precision="auto", learning_rate=1e-3)),
        capsys.readouterr().out,
    )
    assert [bool(entry.redone) for entry in losses[1:]] == [True] * 5 + [False] * 2
    assert losses[-1].validation < losses[0].validation
    assert "Update 1 was not finite in bf16, and is done again in float32" in said
    assert "Training goes on in float32" in said


@pytest.mark.parametrize(
    ("plain", "checkpointed", "chosen"),
    [
        (9000, 9000, "1,200 frames a batch, 1 accumulated\n"),
        (1, 9000, "1,200 frames a batch, 1 accumulated, checkpointing"),
        (1, 1, None),
    ],
)
def test_the_batch_is_fitted_to_the_memory(train, trainer, monkeypatch, capsys, plain, checkpointed, chosen):
    import torch

    forward = trainer.FlowLoss.forward

    def limited(loss, batch, method, *rest):
        if loss.training and batch.mel[..., 0].numel() > (checkpointed if method.checkpointing else plain):
            raise torch.OutOfMemoryError
        return forward(loss, batch, method, *rest)

    monkeypatch.setattr(trainer.FlowLoss, "forward", limited)
    options = {"updates": 2, "batch_frames": 1200, "accumulate": 1, "tune": True, "may_split": True}
    if not chosen:
        with pytest.raises(UserError, match=r"longest batch does not fit.*`adam_8bit`"):
            train(**options)
        return
    train(**options)
    assert chosen in capsys.readouterr().out
    if plain > 1:
        plain = 250
        train(**options)
        assert "200 frames a batch, 6 accumulated\n" in capsys.readouterr().out


@pytest.mark.parametrize("fault", ["", "wrong", "broken", pytest.param("real", marks=pytest.mark.large)])
def test_compiled_blocks_are_used_only_if_they_work_and_agree(train, monkeypatch, capsys, fault):
    from sinhala_assets.train import loss, tuning

    def compiled(*given):
        if fault == "broken":
            raise OSError("no C compiler")
        return loss._run_block(*given) + (given[1].roll(1, -1) if fault == "wrong" else 0)

    monkeypatch.setattr(tuning, "_FEWEST_SECONDS_TO_COMPILE", 0)
    monkeypatch.setattr(tuning, "_LEAST_GAIN", 1e-9)
    if fault != "real":
        monkeypatch.setattr(loss, "_compiled_block", lambda: compiled)
    train(updates=2, tune=True)
    assert (", compiled" in capsys.readouterr().out) == (fault in ("", "real"))


def test_losses_that_were_measured_with_other_noise_stay_comparable(train):
    folder = train(updates=2)
    losses = read_losses(folder)
    write_losses(folder, (replace(entry, validation=entry.validation * 1.1) for entry in losses))
    train(updates=3, weights=str(folder / "model_last.pt"))
    assert [entry.validation for entry in read_losses(folder)[:3]] == pytest.approx(
        [entry.validation for entry in losses]
    )


@pytest.fixture
def two_gpus(monkeypatch):
    import torch

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=f"id{index}"))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90", "sm_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "faked GPU")
    return torch.cuda


@pytest.mark.parametrize(
    ("capability", "remedy"), [((6, 0), "cu126"), ((7, 0), "cu126"), ((13, 0), "a newer")]
)
def test_a_gpu_that_torch_has_no_kernels_for_is_not_chosen(
    two_gpus, monkeypatch, log_records, capability, remedy
):
    from sinhala_assets.listen.features import Features

    monkeypatch.setattr(two_gpus, "get_device_capability", lambda _: capability)
    assert (choose_device().type, Features(None).device.type, remedy in log_records[-1]) == (
        "cpu",
        "cpu",
        True,
    )
    with pytest.raises(UserError, match=remedy), claimed_gpus(0):
        pass


@pytest.mark.parametrize(("release", "shares"), [("6.6.0-microsoft-standard-WSL2", [0.69]), ("6.1.0", [])])
def test_a_gpu_gets_no_cudnn_attention_and_on_wsl_a_cap(two_gpus, monkeypatch, release, shares):
    import torch

    capped = []
    monkeypatch.setattr("platform.release", lambda: release)
    monkeypatch.setattr(two_gpus, "mem_get_info", lambda _: (6 << 30, 8 << 30))
    monkeypatch.setattr(two_gpus, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(two_gpus, "set_per_process_memory_fraction", lambda share, _: capped.append(share))
    torch.backends.cuda.enable_cudnn_sdp(True)
    assert (choose_device().type, torch.backends.cuda.cudnn_sdp_enabled()) == ("cuda", False)
    assert capped == pytest.approx(shares)


def test_the_loss_scale_falls_and_grows_again(trainer):
    scale = trainer.LossScale()
    first, seen = scale.value, []
    for overflowed in [True, True, *[False] * 400]:
        scale.update(overflowed)
        seen.append(scale.value / first)
    assert (seen[1], seen[200], seen[201], seen[-1]) == (0.25, 0.25, 0.5, 1)


def test_a_gpu_is_taken_by_one_fine_tune(two_gpus):
    with claimed_gpus(1) as first, claimed_gpus(0) as rest:
        assert [gpu.name for gpu in first + rest] == ["3", "5"]
        with pytest.raises(UserError, match="2 of 2 are being used by another fine-tune"), claimed_gpus(0):
            pass
    with pytest.raises(UserError, match="is 3, and there are 2 GPUs"), claimed_gpus(3):
        pass
    with claimed_gpus(0) as both:
        assert launcher._environment(1, 2, both, "")["CUDA_VISIBLE_DEVICES"] == "3,5"


def test_a_gpu_with_too_old_a_driver_is_not_passed_over_in_silence(ready, two_gpus, monkeypatch, log_records):
    monkeypatch.setattr(two_gpus, "is_available", lambda: False)
    assert (choose_device().type, "driver" in log_records[-1]) == ("cpu", True)
    assert "Update the driver" in ready.train().error


@pytest.fixture
def ranks(tmp_path, monkeypatch):
    """Runs two processes of a shell script in the trainer's place. Each has a worker that holds the lock."""

    def run(script):
        (program := tmp_path / "python").write_text(f"#!/bin/sh\nsleep 600 &\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setattr("sys.executable", str(program))
        try:
            with locked(tmp_path / "lock") as lock:
                launcher.train(tmp_path / "job.json", 2, lock, print)
        finally:
            wait_for(lambda: not is_locked(tmp_path / "lock"), "every worker to end")

    return run


def test_a_second_ctrl_c_ends_every_process(ranks, monkeypatch):
    def interrupted(_, lines, __):
        next(lines)
        raise KeyboardInterrupt

    monkeypatch.setattr(launcher._Follower, "follow", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ranks("echo '> one'; cat; echo '> still saving'; wait")


def test_one_failed_process_ends_the_others(ranks):
    with pytest.raises(UserError, match="training stopped: ValueError: of rank 1"):
        ranks("[ $RANK = 1 ] && echo 'ValueError: of rank 1' && exit 1; wait")
