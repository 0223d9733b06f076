import json
import struct
import zipfile

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save, save_file

from sinhala_assets import UserError, open_weights
from sinhala_assets.weights.writers import write_pt, write_safetensors
from sinhala_assets_tests.support import normal, save_as, save_gguf, save_shards

TENSORS = {
    "m.q": normal(4, 32, seed=1),
    "m.k": normal(2, 32, seed=2),
    "m.v": normal(2, 32, seed=3),
    "m.half": normal(2, 32).astype(np.float16),
    "m.narrow": normal(2, 16),
    "m.ids": np.arange(3, dtype=np.int32),
    "scalar": np.array(2.5, np.float32),
    "rank5": normal(1, 2, 3, 4, 5),
}
INDEX = "model.safetensors.index.json"


@pytest.fixture(params=["single", "shards", "diffusers", "pt", "gguf"])
def path(request, tmp_path):
    return save_as(request.param, tmp_path, TENSORS)


def test_every_form_gives_the_same_tensors(path):
    weights = open_weights(path)
    assert weights.names() == sorted(TENSORS)
    for name, array in TENSORS.items():
        loaded = weights.load(name)
        assert (weights.shape(name), weights.nbytes(name), loaded.dtype) == (
            array.shape,
            array.nbytes,
            array.dtype,
        )
        assert loaded.tobytes() == weights.raw(name) == b"".join(weights.chunks(name, 24)) == array.tobytes()
        assert not loaded.flags.writeable
        assert np.shares_memory(loaded, weights.load(name))
    assert weights.ggml_shape("m.q") == (32, 4, 1, 1)
    assert weights.ggml_shape("scalar") == (1, 1, 1, 1)
    assert weights.load_optional("absent") is None
    assert np.array_equal(weights.load_float32("m.half"), TENSORS["m.half"].astype(np.float32))
    with pytest.raises(UserError, match="rank 5"):
        weights.ggml_shape("rank5")
    with pytest.raises(UserError, match="I32, which does not load as float32"):
        weights.load_float32("m.ids")


def test_prefix(path):
    weights = open_weights(path, prefix="m.")
    if weights.format == "gguf":
        assert weights.names() == sorted(TENSORS)
        return
    assert weights.names() == ["half", "ids", "k", "narrow", "q", "v"]
    assert weights.exists("q")
    with pytest.raises(UserError, match=r"tensor scalar is missing \(looked up as m\.scalar\)"):
        weights.load("scalar")


def test_fusing(path):
    weights = open_weights(path)
    joined = np.concatenate([TENSORS["m.v"], TENSORS["m.q"], TENSORS["m.k"]])
    assert np.array_equal(weights.fuse_qkv("m.v", "m.q", "m.k"), joined)
    assert np.array_equal(weights.fuse_pair("m.v", "m.q"), joined[:6])
    assert weights.fuse_pair("m.q", "m.half") is None
    for other, cause in {"absent": "missing", "m.ids": "rank 1", "m.narrow": "inner size 16"}.items():
        with pytest.raises(UserError, match=cause):
            weights.fuse_pair("m.q", other)


def test_a_file_is_opened_by_content(tmp_path):
    assert open_weights(save_gguf(tmp_path / "model.safetensors", TENSORS)).format == "gguf"


def test_bf16_and_quantised_types_load_as_float32(tmp_path):
    matrix = normal(4, 64)
    save_file({"w": matrix.astype(ml_dtypes.bfloat16)}, tmp_path / "w")
    assert np.array_equal(
        open_weights(tmp_path / "w").load_float32("w"), torch.tensor(matrix).bfloat16().float()
    )
    weights = open_weights(save_gguf(tmp_path / "q", {"w": matrix}, "Q8_0"))
    blocks = gguf.quantize(matrix, gguf.GGMLQuantizationType.Q8_0)
    assert (weights.dtype("w"), weights.shape("w")) == ("Q8_0", (4, 64))
    assert np.array_equal(weights.fuse_pair("w", "w"), np.concatenate([blocks, blocks]))
    assert np.array_equal(weights.load_float32("w"), gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q8_0))


def repoint(folder, name, shard):
    index = json.loads((folder / INDEX).read_text())
    index["weight_map"][name] = shard
    (folder / INDEX).write_text(json.dumps(index))


SECOND = "model-00001-of-00003.safetensors"
MISTAKES = {
    f"{SECOND}, which is missing": lambda f: (f / SECOND).unlink(),
    "m.q is in two shards": lambda f: save_file({"m.q": TENSORS["m.q"]}, f / SECOND),
    "ghost in model-00001": lambda f: repoint(f, "ghost", SECOND),
    "would hide the other": lambda f: save_file({"x": normal(1)}, f / "model.safetensors"),
    "../x, which lies outside": lambda f: repoint(f, "m.q", "../x"),
    "/x, which lies outside": lambda f: repoint(f, "m.q", "/x"),
    "weight_map": lambda f: (f / INDEX).write_text("[" * 10_000),
    "parts, and model-00003-of-00003.safetensors is missing": lambda f: (f / INDEX).unlink(),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistakes_in_a_sharded_folder(tmp_path, cause):
    MISTAKES[cause](save_shards(tmp_path, TENSORS))
    with pytest.raises(UserError) as caught:
        open_weights(tmp_path)
    assert cause in str(caught.value)


def test_a_shard_may_be_a_link(tmp_path):
    folder = save_shards(tmp_path / "snapshot", TENSORS)
    (folder / SECOND).rename(tmp_path / "blob")
    (folder / SECOND).symlink_to("../blob")
    assert open_weights(folder).names() == sorted(TENSORS)


def test_a_gguf_cut_anywhere_is_refused(tmp_path):
    whole = save_gguf(tmp_path / "whole", {"w": normal(2, 32)}).read_bytes()
    for size in range(4, len(whole), 3):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(UserError, match="truncated GGUF"):
            open_weights(tmp_path / "cut")


def test_a_gguf_with_a_hostile_array_is_refused(tmp_path):
    start = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k" + struct.pack("<IIQ", 9, 0, 1 << 60)
    (tmp_path / "bad").write_bytes(start + bytes(100))
    with pytest.raises(UserError, match="over the limit"):
        open_weights(tmp_path / "bad")


@pytest.mark.parametrize("view", [lambda t: t[1:], lambda t: t.T, lambda t: t.bfloat16()])
def test_pt_tensors_that_are_views(tmp_path, view):
    tensor = view(torch.tensor(normal(3, 4)))
    torch.save({"w": tensor}, tmp_path / "w.pt")
    assert np.array_equal(open_weights(tmp_path / "w.pt").load_float32("w"), tensor.float())


def test_pt_that_is_unsafe_cut_or_another_zip(tmp_path):
    torch.save({"w": tmp_path}, tmp_path / "object.pt")
    torch.save({"w": torch.zeros(1000)}, tmp_path / "cut.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "cut.pt").read_bytes()[:2000])
    torch.save({"w": torch.zeros(1)}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile(tmp_path / "other.pt", "w") as archive:
        archive.writestr("notes.txt", "hello")
    for name, cause in {
        "object": "could run code",
        "cut": "truncated",
        "old": "before 1.6",
        "other": "zip of something else",
    }.items():
        with pytest.raises(UserError, match=cause):
            open_weights(tmp_path / f"{name}.pt")


def test_inspect(cli, tmp_path):
    path = save_as("gguf", tmp_path, TENSORS)
    listed = cli("inspect", path, "--json").json
    assert (listed["format"], listed["tensors"]["m.q"]) == ("gguf", {"dtype": "F32", "shape": [4, 32]})
    rows = [line.split() for line in cli("inspect", path).out.splitlines()]
    assert ["F16", "1", "64", "128"] in rows
    assert rows[-1] == ["total", "8", "476", "1,776"]


DTYPES = {"F32": "f4", "I64": "i8", "BOOL": "?"}
layouts = st.dictionaries(
    st.text(max_size=5),
    st.tuples(st.sampled_from(list(DTYPES)), st.lists(st.integers(0, 3), max_size=4).map(tuple)),
)


@settings(max_examples=30)
@given(layouts)
def test_the_writers_agree_with_the_libraries(tmp_path_factory, layout):
    folder = tmp_path_factory.mktemp("written")
    arrays = {
        n: np.array(normal(*shape, seed=len(n)) * 9, DTYPES[dtype]) for n, (dtype, shape) in layout.items()
    }
    write_safetensors(folder / "s", layout, lambda name: [arrays[name].tobytes()], {"format": "pt"})
    assert (folder / "s").read_bytes() == save(arrays, {"format": "pt"}) or not layout
    write_pt(folder / "w.pt", layout, lambda name: [arrays[name].tobytes()], "state")
    for mmap in (False, True):
        state = torch.load(folder / "w.pt", weights_only=True, mmap=mmap)["state"]
        assert state.keys() == arrays.keys()
        for name, tensor in state.items():
            np.testing.assert_array_equal(tensor.numpy(), arrays[name], strict=True)
            assert tensor.data_ptr() % 64 == 0


@pytest.mark.large
def test_a_pt_past_4_gib_loads(on_disk):
    block = np.arange(1 << 22, dtype=np.float32)
    layout = {"huge": ("F32", (260, 1 << 22)), "after": ("F32", (1, 1 << 22))}
    write_pt(on_disk / "w.pt", layout, lambda name: [block.data] * layout[name][1][0], "state_dict")
    assert (on_disk / "w.pt").stat().st_size > 4 << 30
    for mmap in (False, True):
        state = torch.load(on_disk / "w.pt", weights_only=True, mmap=mmap)["state_dict"]
        assert np.array_equal(state["huge"][-1], block)
        assert np.array_equal(state["after"][0], block)
    assert np.array_equal(open_weights(on_disk / "w.pt").load("after")[0], block)
    (on_disk / "w.pt").unlink()
