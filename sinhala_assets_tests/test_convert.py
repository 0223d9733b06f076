import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from sinhala_assets import UserError
from sinhala_assets.demo import stand_in as standin
from sinhala_assets.model.architecture import Architecture, load_architecture
from sinhala_assets.model.ema_layout import describe_ema
from sinhala_assets.model.f5 import build_model, f5_module
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets_tests.support import EMBEDDING, IN, OUT, TINY, edit_tensors, normal, save_as


@pytest.fixture
def convert(cli, stand_in, tmp_path):
    cli("vocab", "--base-vocab", stand_in / "checkpoints/vocab.txt", "--output", tmp_path / "vocab.txt")

    def run(*flags, output="out.safetensors"):
        files = ["--input", stand_in, "--vocab", tmp_path / "vocab.txt", "--output", tmp_path / output]
        return cli("convert", *files, "--architecture", stand_in / "architecture.yaml", *flags)

    return run


@pytest.mark.parametrize(
    "architecture",
    [
        "F5TTS_Base",
        "F5TTS_v1_Small",
        Architecture(
            "custom", {"dim": 32, "ff_mult": 1.5, "qk_norm": "rms_norm", "long_skip_connection": True}
        ),
    ],
    ids=["base", "small", "unusual"],
)
def test_our_description_is_f5_ttss_model(architecture):
    architecture = load_architecture(architecture) if isinstance(architecture, str) else architecture
    ours = {OUT + name: ("F32", shape) for name, shape in architecture.shapes(7).items()}
    assert ours | {"initted": ("BOOL", ()), "step": ("I64", ())} == describe_ema(architecture, 7).tensors


def test_the_full_size_stand_in_has_indicf5s_layout(shared, monkeypatch, tmp_path):
    layouts = []
    monkeypatch.setattr(standin, "write_safetensors", lambda path, layout, *_: layouts.append(layout))
    for architecture in (load_architecture("F5TTS_Base"), standin.SMALL):
        standin.write_stand_in(tmp_path, architecture)
    header = json.loads((shared / "indicf5/rebuilt_header.json").read_text())
    del header["__metadata__"]
    assert layouts[0] == {name: (entry["dtype"], tuple(entry["shape"])) for name, entry in header.items()}
    assert layouts[1].keys() == header.keys()


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_f5_tts_loads_it_and_computes_what_the_source_did(convert, stand_in, tmp_path, suffix):
    output = tmp_path / f"ckpts/pretrained_model{suffix}"
    assert convert(output=output).status == 0
    f5, infer = f5_module("model"), f5_module("infer.utils_infer")
    base = read_vocab(stand_in / "checkpoints/vocab.txt").tokens
    source = build_model(TINY, len(base), {token: index for index, token in enumerate(base)})
    weights = load_file(stand_in / "model.safetensors")
    source.transformer.load_state_dict(
        {n.removeprefix(IN): torch.tensor(w) for n, w in weights.items() if IN in n}
    )

    inference = infer.load_model(
        f5.DiT, TINY.flags, str(output), vocab_file=str(tmp_path / "vocab.txt"), device="cpu"
    )
    fresh = build_model(TINY, 2636, inference.vocab_char_map)
    trainer = f5.Trainer(fresh, 1, 1e-5, checkpoint_path=str(output.parent), logger=None)
    assert trainer.load_checkpoint() == 0
    assert (bool(trainer.ema_model.initted), int(trainer.ema_model.step)) == (False, 0)

    def sample(model, text):
        return model.sample(torch.tensor(normal(1, 10, 100)), [text], 30, steps=2, cfg_strength=2, seed=1)[0]

    wanted = sample(source, "ಕನ್ನಡ abc")
    for model in (inference, trainer.model, trainer.ema_model.ema_model):
        assert torch.equal(sample(model, "ಕನ್ನಡ abc"), wanted)
    assert not torch.equal(sample(inference, "සිංහල abc"), wanted)


def tables(stand_in, tmp_path):
    """Each token's row before and after; None is the filler."""
    sides = (
        (stand_in / "checkpoints/vocab.txt", load_file(stand_in / "model.safetensors")[IN + EMBEDDING]),
        (tmp_path / "vocab.txt", load_file(tmp_path / "out.safetensors")[OUT + EMBEDDING]),
    )
    return [dict(zip([None, *read_vocab(vocab).tokens], table, strict=True)) for vocab, table in sides]


@pytest.mark.parametrize("mode", ["related", "sampled", "reset"])
def test_embedding_rows(convert, stand_in, tmp_path, mode):
    edit_tensors(
        stand_in / "model.safetensors", lambda t: t.update({IN + EMBEDDING: t[IN + EMBEDDING] / 10 + 5})
    )
    convert("--embedding", mode)
    before, after = tables(stand_in, tmp_path)
    kept = [token for token in before if before[token].tobytes() == after[token].tobytes()]
    assert len(kept) == (0 if mode == "reset" else 2546)
    assert np.array_equal(after["ක"], before["ಕ"]) == (mode == "related")
    assert np.allclose(after["ඹ"], (before["ಂ"] + before["ಬ"]) / 2) == (mode == "related")
    new = np.stack([row for token, row in after.items() if token not in before])
    assert (new.mean(), new.std()) == pytest.approx((0, 1) if mode == "reset" else (5, 0.1), abs=0.05)
    rows = json.loads((tmp_path / "out.safetensors.manifest.json").read_text())["rows"]
    assert [row["token"] for row in rows] == list(after)
    assert {row["source"] for row in rows if row["token"] == "ක"} == {"donor" if mode == "related" else mode}


def test_a_compact_vocab_is_matched_by_token(convert, stand_in, tmp_path):
    (tmp_path / "vocab.txt").write_text(" \nක\n\u200d\n?\n€\n", encoding="utf-8")
    convert()
    before, after = tables(stand_in, tmp_path)
    assert all(np.array_equal(before[token], after[token]) for token in (None, " ", "\u200d", "?"))


def test_without_a_base_vocab_it_warns_and_goes_on(convert, stand_in, tmp_path):
    hidden = (stand_in / "checkpoints").rename(tmp_path / "hidden")
    result = convert()
    assert result.status == 0
    assert "cannot be matched" in result.err
    hidden.rename(stand_in / "checkpoints")
    before, after = tables(stand_in, tmp_path)
    assert [token for token in before if np.array_equal(before[token], after[token])] == [None, " "]


@pytest.mark.parametrize("output", ["out.safetensors", "out.pt"])
def test_the_same_inputs_give_the_same_bytes(convert, tmp_path, output):
    def written(*flags):
        convert("--embedding", "sampled", *flags, output=output)
        return (tmp_path / output).read_bytes()

    assert written() == written() != written("--seed", "1")


@pytest.mark.parametrize("form", ["shards", "pt", "gguf", "stock", "grn"])
def test_other_forms_of_the_same_weights_give_the_same_file(convert, stand_in, tmp_path, form):
    convert(output="first.safetensors")
    tensors = load_file(stand_in / "model.safetensors")
    if form == "stock":
        tensors = {name.replace("_orig_mod.", ""): array for name, array in tensors.items() if IN in name}
        tensors |= {"initted": np.array(True), "step": np.array(1_200_000)}
        tensors["ema_model.mel_spec.mel_stft.mel_scale.fb"] = normal(2)
    if form == "grn":
        tensors = {
            n.replace("grn.gamma", "grn.weight").replace("grn.beta", "grn.bias"): a
            for n, a in tensors.items()
        }
    shutil.copytree(stand_in / "checkpoints", tmp_path / form)
    assert convert("--input", save_as(form, tmp_path / form, tensors)).status == 0
    assert (tmp_path / "out.safetensors").read_bytes() == (tmp_path / "first.safetensors").read_bytes()


LAST = IN + "transformer_blocks.1.ff.ff.2.weight"
FAULTS = {
    "missing: ema_model.transformer.transformer_blocks.1.": lambda t: [
        t.pop(n) for n in list(t) if "blocks.1." in n
    ],
    "unknown: surprise": lambda t: t.update(surprise=normal(1)),
    f"misshapen: {LAST} is [128, 64]": lambda t: t.update({LAST: t[LAST].T.copy()}),
    f"not floats: {LAST}": lambda t: t.update({LAST: t[LAST].astype("i4")}),
    f"{LAST} is not finite": lambda t: t[LAST][-1:].fill(np.inf),
    f"{EMBEDDING} is not finite": lambda t: t[IN + EMBEDDING][:1].fill(np.nan),
    "two names": lambda t: t.update({LAST.replace("_orig_mod.", ""): t[LAST]}),
    "rows for 2544 tokens": lambda t: t.update({IN + EMBEDDING: t[IN + EMBEDDING][1:]}),
    "is not an F5 model": lambda t: (t.clear(), t.update(unrelated=normal(1))),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_every_tensor_is_accounted_for(convert, stand_in, tmp_path, cause):
    edit_tensors(stand_in / "model.safetensors", FAULTS[cause])
    (tmp_path / "out.safetensors").write_text("earlier")
    result = convert("--force")
    assert (result.status, (tmp_path / "out.safetensors").read_text()) == (1, "earlier")
    assert cause in result.err


def test_the_usual_scripts_defaults(cli, convert, stand_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edit_tensors(stand_in / "model.safetensors", lambda t: t.update({LAST: t[LAST].astype("f2")}))
    stand_in.rename("pretrained_models")
    (tmp_path / "data/sinhala_vocab").mkdir(parents=True)
    shutil.copy("vocab.txt", "data/sinhala_vocab")
    result = cli("convert", "--architecture", "pretrained_models/architecture.yaml")
    assert "137 in, 54 kept, 83 dropped, 56 out" in result.out
    saved = torch.load("pretrained_models/indicf5_for_sinhala.pt", weights_only=True)
    from ema_pytorch import EMA

    theirs = EMA(build_model(TINY, 2636), include_online_model=False).state_dict()
    assert list(saved) == ["ema_model_state_dict"]
    ours = saved["ema_model_state_dict"]
    assert {n: (t.dtype, t.shape) for n, t in ours.items()} == {
        n: (t.dtype, t.shape) for n, t in theirs.items()
    }


def test_outputs_that_are_refused(convert, stand_in):
    assert "one of the inputs" in convert(output=stand_in / "model.safetensors").err
    assert ".pt or .safetensors" in convert(output="out.bin").err


def test_a_stand_in_never_overwrites_other_weights(cli, stand_in):
    (stand_in / standin.STAND_IN_MARKER).unlink()
    assert "is not empty" in cli("stand-in", "--output", stand_in).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: [", "not valid YAML"),
        ("dim: 64", "no model.arch"),
        ("model: {backbone: UNetT, arch: {dim: 64}}", "backbone"),
        ("model: {arch: {dim: 64, depht: 2}}", "depht is no argument"),
        ("model: {arch: {dim: 64, depth: 100000000}}", "depth must be"),
        ("model: {arch: {dim: 64, text_mask_padding: 'False'}}", "without quotes"),
        ("model: {arch: {dim: 64, qk_norm: torch}}", "qk_norm must be 'rms_norm'"),
        ("model: {arch: {dim: 64, attn_backend: rms_norm}}", "attn_backend must be 'torch' or"),
        ("model: {arch: {dim: 64, dropout: 5}}", "dropout must be less than 1"),
        ("model: {arch: {dim: 64, pe_attn_head: 0.5}}", "pe_attn_head must be a whole number"),
        ("model: {arch: {depth: 2}}", "dim is missing"),
        ("model: {arch: {dim: 64, 7: 1}}", "model.arch.7"),
        (
            "model: {arch: {dim: 64, text_mask_padding: false, text_embedding_average_upsampling: true}}",
            "text_mask_padding must be true",
        ),
        ("model: {arch: {dim: 64}, mel_spec: {hop_length: 128}}", "hop_length must be 256"),
    ],
)
def test_a_bad_architecture_file(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_architecture(str(tmp_path / "a.yaml"))


@pytest.mark.parametrize("command", ["convert", "pack", "vocab"])
def test_a_command_replaces_only_its_own_output(cli, convert, stand_in, tmp_path, command):
    def run(*flags):
        if command == "convert":
            return convert(*flags)
        return cli(command, *(["--input", stand_in] if command == "pack" else []), "--output", output, *flags)

    output = tmp_path / "out.safetensors"
    theirs = (
        stand_in / ("checkpoints/vocab.txt" if command == "vocab" else "model.safetensors")
    ).read_bytes()
    for _ in range(2):
        output.write_bytes(theirs)
        assert ("add --force" in run().err, output.read_bytes()) == (True, theirs)
        assert (run("--force").status, run().status) == (0, 0)
        assert output.read_bytes() != theirs
