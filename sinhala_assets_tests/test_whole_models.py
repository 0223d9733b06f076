"""A part never passes for the model, and a refusal says what a file is."""

import gzip
import shutil
import struct
import zipfile

import gguf
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from sinhala_assets import UserError, open_weights
from sinhala_assets.convert.plan import sort_tensors
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.f5 import f5_module
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import normal, raw_file, save_as, save_gguf

TENSORS = {f"blk.{n}.weight": normal(32, 32, seed=n) for n in range(4)}


def save_split(folder, tensors, each=2, empty_first=False):
    folder.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(folder / "m.gguf", "test", split_max_tensors=each, small_first_shard=empty_first)
    for name, array in tensors.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(folder.glob("*.gguf"))


def refusal(path):
    with pytest.raises(UserError) as caught:
        open_weights(path)
    return str(caught.value)


@pytest.mark.parametrize("empty_first", [False, True])
def test_a_split_gguf_is_read_whole_from_any_part(cli, tmp_path, empty_first):
    parts = save_split(tmp_path / "split", TENSORS, empty_first=empty_first)
    cli("pack", "--input", save_gguf(tmp_path / "whole.gguf", TENSORS), "--output", tmp_path / "whole")
    for path in (*parts, tmp_path / "split"):
        cli("pack", "--input", path, "--output", tmp_path / "out")
        assert (tmp_path / "out").read_bytes() == (tmp_path / "whole").read_bytes()
    assert "one of the inputs" in cli("pack", "--input", parts[0], "--output", parts[1]).err
    assert f"holds part {len(parts)} of {len(parts)}" in refusal(parts[-1].rename(tmp_path / "renamed.gguf"))
    for path in (parts[0], tmp_path / "split"):
        assert f"{parts[-1].name} is missing" in refusal(path)


def test_parts_of_two_models_are_refused(tmp_path):
    parts = save_split(tmp_path / "a", TENSORS)
    shutil.copy(save_split(tmp_path / "b", dict(reversed(TENSORS.items())))[1], parts[1])
    assert "parts of different models" in refusal(parts[0])


@pytest.mark.parametrize(("first", "count"), [(1, "00004"), (1, "000004"), (0, "00003")])
def test_one_shard_of_safetensors_stands_for_all(tmp_path, first, count):
    shard = next(save_as("shards", tmp_path / "indexed", TENSORS).glob("*.safetensors"))
    assert open_weights(shard).names() == sorted(TENSORS)
    for number, name in enumerate(TENSORS, first):
        save_file({name: TENSORS[name]}, shard := tmp_path / f"m-{number:05}-of-{count}.safetensors")
    assert open_weights(shard).names() == open_weights(tmp_path).names() == sorted(TENSORS)


def test_a_split_model_in_the_pipeline(project, hub, stand_in, tmp_path):
    def checkpoint(source):
        run = project.materialize(*CONVERSION[:3], settings={"source": source})
        return run.error or run.assets["ema_checkpoint"]["sha256"]

    project.set(write_pt=False)
    whole = checkpoint(str(stand_in))
    (tmp_path / "repo").mkdir()
    parts = save_split(tmp_path / "repo/f32", load_file(stand_in / "model.safetensors"), each=70)
    shutil.copy(stand_in / "checkpoints/vocab.txt", tmp_path / "repo/f32")
    hub.commit_folder(tmp_path / "repo")
    for source in (str(parts[1]), REPO, f"hf://{REPO}/f32", f"hf://{REPO}/f32/{parts[1].name}"):
        assert checkpoint(source) == whole
    del hub.commits[hub.head][f"f32/{parts[0].name}"]
    assert f"{parts[0].name} is missing. The Hub's own copy" in checkpoint(REPO)


@pytest.mark.parametrize("spelling", ["module.ema_model.", "ema_model.module._orig_mod."])
def test_names_from_a_wrapped_model(project, stand_in, spelling):
    first = project.materialize(*CONVERSION[:3]).assets["ema_checkpoint"]["sha256"]
    tensors = load_file(stand_in / "model.safetensors")
    renamed = {name.replace("ema_model._orig_mod.", spelling): array for name, array in tensors.items()}
    save_file(renamed | {"module.step": np.array(9)}, stand_in / "model.safetensors")
    run = project.materialize(*CONVERSION[:3])
    assert (run.ok, run.assets["ema_checkpoint"]["sha256"]) == (True, first)


def gguf_with(tmp_path, version=3, kind=0):
    data = bytearray(save_gguf(tmp_path / "plain", {"the.tensor": normal(32)}).read_bytes())
    struct.pack_into("<I", data, 4, version)
    struct.pack_into("<I", data, data.index(b"the.tensor") + 10 + 4 + 8, kind)
    return bytes(data)


def header_with(**fields):
    return raw_file({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | fields}, bytes(4))


OTHER_FORMATS = {
    "type 4, one that GGUF has retired": lambda folder: gguf_with(folder, kind=4),
    "version 1, older": lambda folder: gguf_with(folder, version=1),
    "version 4, newer": lambda folder: gguf_with(folder, version=4),
    "big-endian": lambda folder: gguf_with(folder, version=3 << 24),
    "older q4nx layout": lambda _: header_with(dtype="Q4NX"),
    "F2_E1M0, perhaps of a newer": lambda _: header_with(dtype="F2_E1M0"),
    "tensor field scale": lambda _: header_with(scale=1),
    "a GGML file": lambda _: b"tjgg" + bytes(range(1, 99)),
    "an HDF5 file": lambda _: b"\x89HDF\r\n\x1a\n" + bytes(99),
    "a compressed archive": lambda _: gzip.compress(header_with()),
    "JSON text": lambda _: b'{\n  "architectures": []\n}',
}


def test_a_newer_type_of_gguf_can_be_inspected_and_is_named_when_it_is_loaded(cli, tmp_path):
    (path := tmp_path / "new.gguf").write_bytes(gguf_with(tmp_path, kind=142))
    assert cli("inspect", path, "--json").json["tensors"] == {
        "the.tensor": {"dtype": "TYPE_142", "shape": [32]}
    }
    assert (
        "is TYPE_142, which does not load" in cli("pack", "--input", path, "--output", tmp_path / "out").err
    )


@pytest.mark.parametrize("cause", OTHER_FORMATS)
def test_another_format_is_named_and_no_download_is_offered(tmp_path, cause):
    (tmp_path / "file").write_bytes(OTHER_FORMATS[cause](tmp_path))
    message = refusal(tmp_path / "file").removeprefix(str(tmp_path))
    assert (cause in message, "ownload" in message, "malformed" in message) == (True, False, False)


@pytest.mark.parametrize(
    ("backbone", "named"), [("UNetT", "an E2-TTS checkpoint"), ("MMDiT", "MMDiT backbone")]
)
def test_f5_ttss_other_backbones_are_named(tmp_path, backbone, named):
    model = getattr(f5_module("model"), backbone)(dim=32, depth=2, heads=1, dim_head=32)
    torch.save({f"ema_model.transformer.{n}": t for n, t in model.state_dict().items()}, tmp_path / "m.pt")
    with pytest.raises(UserError, match=named):
        sort_tensors(open_weights(tmp_path / "m.pt"))
    with pytest.raises(UserError, match="config of E2-TTS"):
        load_architecture("E2TTS_Base")


def test_a_q4nx_file_is_no_source_for_a_conversion(cli, stand_in, tmp_path):
    cli("pack", "--input", stand_in, "--output", tmp_path / "m.q4nx")
    with pytest.raises(UserError, match="is a q4nx file"):
        sort_tensors(open_weights(tmp_path / "m.q4nx"))


@pytest.fixture(scope="module")
def pt(tmp_path_factory):
    torch.save({"w": torch.zeros(4)}, path := tmp_path_factory.mktemp("pt") / "m.pt")
    return path


def test_zips_that_are_no_checkpoint(pt, tmp_path):
    data = bytearray(pt.read_bytes())
    data[data.index(b"PK\x01\x02") + 8] |= 1
    (tmp_path / "locked.pt").write_bytes(data)
    assert "encrypted zip" in refusal(tmp_path / "locked.pt")
    with zipfile.ZipFile(shutil.copy(pt, tmp_path / "script.pt"), "a") as archive:
        archive.writestr("m/constants.pkl", b"")
    assert "TorchScript" in refusal(tmp_path / "script.pt")


@given(st.integers(1, 560), st.integers(0, 7))
def test_no_flipped_bit_in_a_pts_directory_gives_a_traceback(pt, back, bit):
    data = bytearray(pt.read_bytes())
    data[-back] ^= 1 << bit
    pt.with_name("flipped.pt").unlink(missing_ok=True)
    pt.with_name("flipped.pt").write_bytes(data)
    try:
        assert open_weights(pt.with_name("flipped.pt")).names() == ["w"]
    except UserError as error:
        assert "flipped.pt" in str(error)


def test_a_reference_that_is_truncated_on_the_hub(cli, hub, tmp_path):
    (tmp_path / "mine").write_bytes(header_with())
    hub.commit({"model.q4nx": header_with()[:-1]})
    error = cli("check", tmp_path / "mine", f"hf://{REPO}/model.q4nx").err
    assert ("The Hub's own copy is at fault" in error, "again" in error) == (True, False)
