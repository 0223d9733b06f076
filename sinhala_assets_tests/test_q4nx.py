import hashlib

import gguf
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from sinhala_assets import open_weights
from sinhala_assets.names import FLAVOURS
from sinhala_assets.weights import bfloat16
from sinhala_assets.weights.q4nx import codec
from sinhala_assets_tests.support import edit_tensors, normal, save_as, save_gguf


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        ("input.safetensors", [], "expected.q4nx"),
        ("input.safetensors", ["--flavour", "q4_0"], "expected_q4_0.q4nx"),
        ("input.q4_1.gguf", [], "expected.q4nx"),
        ("input.q4_0.gguf", [], "expected_q4_0.q4nx"),
    ],
)
def test_pack_equals_the_official_converter(cli, shared, tmp_path, source, flags, expected):
    folder, output = shared / "q4nx", tmp_path / "out.q4nx"
    assert cli("pack", "--input", folder / source, "--output", output, *flags).status == 0
    assert output.read_bytes() == (folder / expected).read_bytes()
    assert cli("check", output, folder / expected, "--source", folder / "input.safetensors").status == 0


def test_the_official_packers_test_vector():
    row, column = np.indices((32, 256))
    codes = codec.by_tile(((row + 3 * column + row // 16) % 16).astype(np.uint8))
    scales = codec.by_tile((row + 1 + column)[:, ::32].astype(np.float16), 1)
    tile = codec.to_tiles(codec.Groups(codes, scales, -scales))
    assert (
        hashlib.sha256(tile).hexdigest() == "8e2d59f85f136c3a252a8ebc77df2655d47457103ab28310d5c3fb2f01fa96de"
    )


@settings(max_examples=60)
@given(st.sampled_from(FLAVOURS), st.integers(1, 3), st.integers(1, 18), st.integers(-30, 8), st.booleans())
def test_the_codec_agrees_with_ggufs(flavour, down, across, exponent, ties):
    matrix = normal(32 * down, 32 * across, seed=across)
    matrix = (np.round(matrix) + 0.0 if ties else matrix) * np.float32(2.0**exponent)
    matrix[0], matrix[1] = 0, 3
    kind = gguf.GGMLQuantizationType[flavour.upper()]
    blocks = gguf.quantize(matrix, kind)
    tiles = codec.to_tiles(codec.quantise(matrix, flavour))
    assert np.array_equal(
        tiles, codec.to_tiles(codec.from_gguf_blocks(blocks.tobytes(), 32 * across, flavour))
    )
    assert tiles.shape == codec.tiled_shape(matrix.shape)
    decoded = codec.decode(codec.from_tiles(tiles.tobytes()), flavour)
    wanted = codec.by_tile(gguf.dequantize(blocks, kind))
    assert (np.abs(decoded - wanted) <= np.abs(wanted).max(axis=1, keepdims=True) / 64).all()


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False)))
def test_bfloat16_agrees_with_ml_dtypes(values):
    values = np.array([*values, 1 + 2**-8, 1 + 3 * 2**-8], np.float32)
    theirs = values.astype(ml_dtypes.bfloat16)
    assert bfloat16.to_bits(values).tobytes() == theirs.tobytes()
    assert np.array_equal(bfloat16.from_bits(theirs.view(np.uint16)), theirs.astype(np.float32))


@pytest.fixture
def pack(cli, tmp_path):
    def run(source, *flags, name="out.q4nx"):
        result = cli("pack", "--input", source, "--output", tmp_path / name, *flags)
        assert result.status == 0, result.err
        return tmp_path / name

    return run


def test_the_tile_rule(pack, tmp_path):
    tiled = ["lm_head.weight", "time_embed.time_mlp.0.weight"]
    plain = ["model.embed_tokens.weight", "token_embd.weight", "text_embed.text_embed.weight", "wte.weight"]
    tensors = {name: normal(64, 288) for name in tiled + plain}
    tensors |= {"odd.weight": normal(100, 64), "conv": normal(32, 32, 3), "step": np.array(7)}
    packed = open_weights(pack(save_as("single", tmp_path, tensors)))
    kept = {name: ("BF16", tensors[name].shape) for name in [*plain, "odd.weight", "conv"]}
    assert packed.layout() == dict.fromkeys(tiled, ("I8", (4, 5120))) | kept | {"step": ("I64", ())}
    assert np.array_equal(packed.load("conv"), tensors["conv"].astype(ml_dtypes.bfloat16))


def test_every_form_packs_to_the_same_bytes(pack, tmp_path):
    tensors = {"a.weight": normal(1056, 544), "b.weight": normal(32, 32), "a.bias": normal(64)}
    forms = ("single", "shards", "pt", "gguf")
    assert len({pack(save_as(form, tmp_path / form, tensors)).read_bytes() for form in forms}) == 1


@pytest.mark.parametrize("kind", ["Q8_0", "Q5_1", "Q4_0"])
def test_another_quantised_type_is_decoded_first(pack, tmp_path, kind):
    quantised = save_gguf(tmp_path / "q.gguf", {"w": normal(64, 64)}, kind)
    save_file({"w": open_weights(quantised).load_float32("w")}, tmp_path / "floats")
    assert pack(quantised, "--flavour", "q4_1").read_bytes() == pack(tmp_path / "floats").read_bytes()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_pack_refuses_what_a_scale_cannot_hold(cli, tmp_path, value):
    matrix = normal(32, 32)
    matrix[3, 4] = value
    (tmp_path / "out").write_text("earlier")
    result = cli(
        "pack",
        "--input",
        save_as("single", tmp_path, {"bad.weight": matrix}),
        "--output",
        tmp_path / "out",
        "--force",
    )
    assert (result.status, (tmp_path / "out").read_text()) == (1, "earlier")
    assert "bad.weight" in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.safetensors", "out"]


def test_pack_never_overwrites_its_input(cli, tmp_path):
    source = save_as("single", tmp_path, {"w": normal(32, 32)})
    assert "one of the inputs" in cli("pack", "--force", "--input", tmp_path, "--output", source).err


def other_band_order(tensors):
    codes = tensors["w"][:, 1024:]
    codes[:] = codes.reshape(-1, 2, 256, 8).transpose(0, 2, 1, 3).reshape(len(codes), -1)


@pytest.mark.parametrize(
    "fault", ["signed", "band order", "transposed", "one tile", "64 bytes", "nan", "bias"]
)
def test_decoding_catches_what_headers_cannot(cli, pack, tmp_path, fault):
    tensors = {"w": normal(1024, 512), "b": normal(64)}
    source = save_as("single", tmp_path, tensors)
    reference = pack(source, name="reference.q4nx")
    assert cli("check", reference, reference, "--source", source).status == 0
    if fault == "transposed":
        bad = pack(save_as("single", tmp_path / "t", tensors | {"w": tensors["w"].T.copy()}))
    else:
        bad = pack(source, *["--flavour", "q4_0"] * (fault == "signed"))
    edits = {
        "band order": other_band_order,
        "one tile": lambda t: t["w"][37].fill(0),
        "64 bytes": lambda t: t["w"][37, 2000:2064].fill(0),
        "nan": lambda t: t["w"][37, :2].fill(-1),
        "bias": lambda t: t["b"][:1].fill(5),
    }
    edit_tensors(bad, edits.get(fault, len))
    assert cli("check", bad, reference).status == 0
    result = cli("check", bad, reference, "--source", source)
    assert result.status == 1
    assert "DOES NOT DECODE" in result.out
    assert {
        "signed": "look like q4_0",
        "bias": "decode: b",
        "band order": "w tile",
        "transposed": "w tile",
    }.get(fault, "w tile 37") in result.out


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_sound_files_pass_with_outliers_zeros_and_dead_rows(cli, pack, tmp_path, flavour):
    matrix = np.random.default_rng(0).standard_cauchy((256, 512)).clip(-1e3, 1e3).astype(np.float32)
    matrix[0], matrix[1], matrix[2] = 0, 1e-9 * matrix[1], np.tile([16] + [1] * 31, 16)
    source = save_as("single", tmp_path, {"w": matrix})
    packed = pack(source, "--flavour", flavour)
    assert cli("check", packed, packed, "--source", source, "--json").json["decode"]["problems"] == []
