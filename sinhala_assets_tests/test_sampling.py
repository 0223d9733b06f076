"""The sampling loop equals f5-tts's, keeps no state, and takes a faster path only where that is checked."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from sinhala_assets import UserError, Voice
from sinhala_assets.evaluate.scores import Score
from sinhala_assets.evaluate.verdict import fewest_steps
from sinhala_assets.model.f5 import f5_module
from sinhala_assets_tests.support import SENTENCES, VARIANTS, random_model


@pytest.fixture
def flow():
    f5_module("model")
    from sinhala_assets.speech.f5 import flow

    return flow


@pytest.mark.parametrize("flags", VARIANTS)
def test_the_flow_is_f5_ttss_alone_or_in_a_batch(flow, flags):
    import torch

    model, prompt, tokens = random_model(flags), torch.randn(20, 100), torch.tensor([1, 2, 3, 4])
    items = [
        flow.Item(prompt, tokens, torch.randn(n, 100, generator=torch.Generator().manual_seed(1)))
        for n in (50, 37)
    ]
    with torch.inference_mode():
        for steps, cfg in ((7, 2), (35, 1), (3, 0)):
            together = flow.Flow(model.transformer, "fp32").solve(items, steps, cfg)
            for item, ours in zip(items, together, strict=True):
                theirs, _ = model.sample(
                    prompt[None],
                    tokens[None],
                    len(item.noise),
                    steps=steps,
                    cfg_strength=cfg,
                    sway_sampling_coef=-1,
                    seed=1,
                )
                assert (ours - theirs[0]).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize("level", [1, 0.1])
def test_a_voice_gives_f5_ttss_samples(voice_folder, level):
    import torch

    voice = Voice.load(voice_folder)
    reference = voice.synthesizer.reference
    voice.synthesizer.reference = reference = replace(reference, samples=level * reference.samples)
    ours, sampler, audio = (
        voice.speak("මම ගියා", steps=7, seed=3).samples,
        voice.synthesizer.sampler,
        np.pad(reference.samples, (0, 2400)),
    )
    torch.manual_seed(3)
    ((theirs, _),) = f5_module("infer.utils_infer").infer_batch_process(
        (torch.from_numpy(audio)[None], 24000),
        reference.text.rstrip(".") + ".",
        ["මම ගියා"],
        sampler.model,
        sampler._vocoder,
        progress=None,
        nfe_step=7,
        fix_duration=len(audio) / 24000 + reference.seconds_for("මම ගියා", 1),
        streaming=True,
        chunk_size=10**9,
    )
    assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs)


def test_an_interruption_or_another_thread_changes_no_sample(voice_folder, flow, monkeypatch):
    import torch

    voice, texts = Voice.load(voice_folder), ["මම ගියා", "ඔබ ආවා.", *SENTENCES]
    state = torch.get_rng_state()
    wanted = [voice.speak(text, steps=2).samples for text in texts]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(flow.functional, "scaled_dot_product_attention", Mock(side_effect=KeyboardInterrupt))
        voice.speak("අපි ගියා")
    for shared in (voice, Voice.load(voice_folder)):
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(lambda text, shared=shared: shared.speak(text, steps=2).samples, texts)
            assert all(map(np.array_equal, found, wanted))
    assert torch.get_rng_state().equal(state)


def test_sentences_in_a_batch_sound_as_they_do_alone(voice_folder, flow, monkeypatch):
    voice, text, sizes, solve = (
        Voice.load(voice_folder),
        ". ".join([SENTENCES[0], *SENTENCES]),
        [],
        flow.Flow.solve,
    )
    alone = voice.speak(text, steps=2).samples
    monkeypatch.setattr("sinhala_assets.speech.f5.sampler._FRAMES_AT_ONCE", {"cpu": 8000})
    monkeypatch.setattr(
        flow.Flow, "solve", lambda own, items, *a: sizes.append(len(items)) or solve(own, items, *a)
    )
    assert np.linalg.norm(voice.speak(text, steps=2).samples - alone) < 1e-3 * np.linalg.norm(alone)
    assert (sizes[0], max(sizes) > 1) == (1, True)


@pytest.mark.parametrize("works", [True, False])
def test_a_graph_is_replayed_only_if_it_gives_the_same(flow, monkeypatch, log_records, works):
    """Without a GPU, a stand-in for the graph repeats the call that was recorded."""
    import torch

    own, calls = flow.Flow(random_model({}).transformer, "fp32"), []

    def field(state, modulation):
        calls.append((state, modulation, result := state * modulation))
        return result

    def replay():
        state, modulation, result = calls[1]
        result.copy_(state * modulation * works)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: SimpleNamespace(replay=replay))
    for name in ("graph", "device"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: nullcontext())
    step = own._as_graph(field, torch.ones(2), torch.ones(2))
    assert step(torch.tensor([2.0, 3]), torch.tensor([4.0, 5])).tolist() == [8, 15]
    assert (len(calls), any("without CUDA graphs" in line for line in log_records)) == (3 - works, not works)


@pytest.mark.parametrize("precision", ["bf16", "fp16", "int8"])
def test_each_number_type_is_near_float32(voice_folder, precision):
    exact, rounded = (
        Voice.load(voice_folder, precision=own).speak("මම", steps=2).samples for own in ("fp32", precision)
    )
    assert 0 < np.linalg.norm(rounded - exact) < 0.1 * np.linalg.norm(exact)


def test_auto_takes_the_fastest_type_that_agrees_and_remembers_it(flow, monkeypatch):
    import torch

    from sinhala_assets.speech.f5 import precision_choice

    def chosen(name):
        with torch.inference_mode():
            return precision_choice.fastest_flow(
                dit, name, torch.randn(60, 100), torch.tensor([1, 2])
            ).precision

    monkeypatch.setattr(precision_choice, "faster_than_float32", lambda *_: ["fp16", "bf16"])
    dit = random_model({}).transformer
    assert chosen("usual") == "fp16"
    # The same function, through values that overflow in fp16.
    attention = dit.transformer_blocks[0].attn
    for values, factor in (
        (attention.to_v.weight, 1e6),
        (attention.to_v.bias, 1e6),
        (attention.to_out[0].weight, 1e-6),
    ):
        values.data *= factor
    assert chosen("large") == "bf16"
    # A large value that cancels later leaves no bits for the rest.
    attention.to_v.bias.data += 1e10
    attention.to_out[0].bias.data -= 1e10 * attention.to_out[0].weight.sum(dim=1)
    assert chosen("cancelling") == "fp32"
    monkeypatch.setattr(precision_choice, "faster_than_float32", None)
    assert [chosen(name) for name in ("usual", "large")] == ["fp16", "bf16"]


def test_an_overflow_in_a_later_text_is_spoken_again_in_float32(voice_folder, log_records):
    voice = Voice.load(voice_folder, precision="fp16")
    voice.synthesizer.sampler.flow._blocks[0]._out = lambda values: values[..., :1] * float("inf")
    assert np.array_equal(
        voice.speak("මම", steps=2).samples, Voice.load(voice_folder).speak("මම", steps=2).samples
    )
    assert any("fp16 overflowed" in line for line in log_records)


def test_bad_options_are_refused(voice_folder, cli, tmp_path):
    speak = "speak", "--voice", voice_folder, "--text", "මම", "--output", tmp_path / "out.wav"
    assert "--steps: is 9999. Give a number from 1 to 1000" in cli(*speak, "--steps", 9999).err
    assert "--device: is cuda:99, and torch finds" in cli(*speak, "--device", "cuda:99").err
    assert "Give auto, cpu, cuda" in cli(*speak, "--device", "gpu").err
    with pytest.raises(UserError, match="one of auto, fp32"):
        Voice.load(voice_folder, precision="fp8")


@pytest.mark.large
def test_speaking_leaves_matplotlibs_backend_alone(voice_folder):
    code = (
        "import sys, matplotlib; from sinhala_assets import Voice; matplotlib.use('svg'); "
        "Voice.load(sys.argv[1]).speak('මම', steps=1000); print(matplotlib.get_backend())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, voice_folder], text=True) == "svg\n"


def test_fewer_steps_need_evidence_from_a_clear_voice():
    def steps(rates, shuffled_loss=1.3):
        return fewest_steps(Score("a", 1, 1.0, shuffled_loss, 0, 0, None, rates.get(32, 0.1), rates), 0.1)

    assert [steps({7: rate, 16: 0.125, 32: 0.12}) for rate in (0.11, 0.129, 0.135)] == [7, 7, 16]
    assert steps({7: 0.2, 16: 0.14, 32: 0.12}) == steps({7: 0.1, 16: 0.1}) == 32
    assert steps({7: 0.9, 16: 0.9, 32: 0.9}) == steps({7: 0.1, 32: 0.1}, shuffled_loss=1) == 32
