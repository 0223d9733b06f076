import json
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save, save_file

from sinhala_assets.errors import UserError
from sinhala_assets.weights.header import DTYPE_BITS, parse_header, read_header
from sinhala_assets_tests.support import raw_file


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": list(shape), "data_offsets": list(offsets)}


def parse(data):
    return parse_header(lambda at, count: data[at : at + count], len(data), "the-file")


def accepts(reader, data):
    try:
        reader(data)
    except (UserError, safetensors.SafetensorError):
        return False
    return True


ONE = json.dumps({"a": entry()}).encode()
MALFORMED = {
    "is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n",
    "is an HTML page": b"\n<!DOCTYPE html><html>Sign in</html>",
    "is a zip archive": b"PK\x03\x04" + bytes(60),
    "is a GGUF file": b"GGUF\x03\0\0\0" + bytes(60),
    "0 bytes": b"",
    "truncated: 3 bytes missing": raw_file(ONE, b"\0"),
    "truncated inside its header: at least 5 bytes missing": raw_file(ONE)[:-5],
    "over the limit": struct.pack("<Q", 1 << 62) + b"{}",
    "2 bytes after the last tensor": raw_file(ONE, bytes(6)),
    "BOM": raw_file(b"\xef\xbb\xbf" + ONE, bytes(4)),
    "not UTF-8": raw_file(ONE.decode().encode("utf-16"), bytes(4)),
    "not a JSON object": raw_file([]),
    "nested too deeply": raw_file(b'{"a":' + b"[" * 50_000),
    "duplicate name": raw_file(ONE[:-1] + b"," + ONE[1:], bytes(4)),
    "once each": raw_file(ONE.replace(b'"dtype"', b'"dtype":"F32","dtype"'), bytes(4)),
    "older q4nx layout": raw_file({"a": entry("Q4NX")}, bytes(4)),
    "unknown dtype f32": raw_file({"a": entry("f32")}, bytes(4)),
    "shape that is not a non-negative": raw_file({"a": entry(shape=[1.0])}, bytes(4)),
    "in its shape": raw_file({"a": entry(shape=[True])}, bytes(4)),
    "in its data_offsets": raw_file(ONE.replace(b"[0,", b"[-0,"), bytes(4)),
    "overflows": raw_file({"a": entry(shape=[1 << 63, 2, 0], offsets=[0, 0])}),
    "whole number of bytes": raw_file({"a": entry("F4", [3], [0, 2])}, bytes(2)),
    "spans 4 bytes, but F32 [2] needs 8": raw_file({"a": entry(shape=[2])}, bytes(4)),
    "a gap": raw_file({"a": entry(offsets=[4, 8])}, bytes(8)),
    "an overlap": raw_file({"a": entry(), "b": entry()}, bytes(4)),
    "strings to strings": raw_file({"__metadata__": {"step": 1}}),
    "not Unicode text": raw_file({"\ud800": entry()}, bytes(4)),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_each_way_of_being_malformed_is_named(cause):
    with pytest.raises(UserError) as caught:
        parse(MALFORMED[cause])
    assert cause in str(caught.value)
    assert str(caught.value).startswith("the-file: ")


@pytest.mark.parametrize("dtype", DTYPE_BITS)
def test_every_dtype_has_the_librarys_size(dtype):
    size = DTYPE_BITS[dtype]
    data = raw_file({"empty": entry(dtype, [0], [0, 0]), "a": entry(dtype, [8], [0, size])}, bytes(size))
    assert accepts(safetensors.deserialize, data)
    assert parse(data).layout["a"] == (dtype, (8,))


arrays = st.builds(
    np.zeros,
    st.lists(st.integers(0, 3), max_size=5),
    st.sampled_from(["f4", "f2", "f8", "i1", "u2", "i8", "?"]),
)
written = st.tuples(
    st.dictionaries(st.text(max_size=6), arrays, max_size=4),
    st.none() | st.dictionaries(st.text(max_size=4), st.text(max_size=4), min_size=1, max_size=2),
)
PIECES = [
    b"",
    b" ",
    b"\0",
    b"-",
    b"0",
    b"1",
    b".0",
    b"e0",
    b'"',
    b",",
    b"[",
    b"]",
    b"{",
    b"}",
    b"\\",
    b"\xff",
]
PIECES += [
    b"\\ud800",
    b"null",
    b"true",
    b"NaN",
    b"18446744073709551616",
    b'"x":1,',
    b"\n",
    b"\x0c",
    b"\xc2\xa0",
]


@given(written)
def test_accepts_whatever_the_library_writes(content):
    tensors, metadata = content
    shapes = {name: shape for name, (_, shape) in parse(save(tensors, metadata)).layout.items()}
    assert shapes == {name: array.shape for name, array in tensors.items()}


@settings(max_examples=150)
@given(written, st.randoms(use_true_random=True), st.integers())
def test_never_accepts_what_the_library_refuses(content, chance, seed):
    chance.seed(seed)
    data = save(*content)
    end = 8 + int.from_bytes(data[:8], "little")
    for _ in range(100):
        header = data[8:end]
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(header) + 1)
            header = header[:at] + chance.choice(PIECES) + header[at + chance.randint(0, 2) :]
        mutant = raw_file(header, data[end:] + bytes(chance.random() < 0.05))
        assert accepts(safetensors.deserialize, mutant) or not accepts(parse, mutant), mutant


@pytest.mark.parametrize("start", [b"", b'{"a":' + b"[" * 2_000_000, b'{"a":' + b"9" * 2_000_000])
def test_a_hostile_header_is_refused_in_little_memory(tmp_path, start):
    path = tmp_path / "hostile"
    with path.open("wb") as file:
        file.write(struct.pack("<Q", 99_000_000) + start)
        file.truncate(99_000_008)
    tracemalloc.start()
    with pytest.raises(UserError, match="malformed"):
        read_header(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_long_header_that_is_sound_is_read():
    tensors = {f"තැන.{n}.weight": np.zeros(1, "i1") for n in range(20_000)}
    assert (
        len(parse(save(tensors, {"note": "x" * 2_000_000})).layout)
        == len(parse(save(tensors)).layout)
        == 20_000
    )


@pytest.fixture
def pair(tmp_path):
    def write(converted, reference):
        paths = tmp_path / "converted.q4nx", tmp_path / "reference.q4nx"
        for path, tensors in zip(paths, (converted, reference), strict=True):
            save_file({name: np.zeros(shape, "i1") for name, shape in tensors.items()}, path)
        return paths

    return write


def test_check_prints_each_kind_of_difference(cli, pair):
    files = pair({"same": 1, "new": 2, "odd": (2, 3)}, {"same": 1, "gone": 4, "odd": (3, 2)})
    result = cli("check", *files)
    assert result.status == 1
    assert result.out.splitlines() == [
        "missing: gone",
        "unexpected: new",
        "differs: odd: I8 [2, 3], reference I8 [3, 2]",
        "tensors: 3 converted, 3 reference; 1 missing, 1 unexpected, 1 differ",
        "data bytes: 9 converted, 11 reference",
        "STRUCTURE DIFFERS from the reference",
    ]
    report = cli("check", *files, "--json").json
    assert (report["ok"], report["missing"], report["differs"][0]["reference"]["shape"]) == (
        False,
        ["gone"],
        [3, 2],
    )


def test_check_shows_twenty_of_a_kind(cli, pair):
    lines = cli("check", *pair({"a": 1}, {f"t{n:02}": 1 for n in range(23)})).out.splitlines()
    assert lines[19:22] == ["missing: t19", "missing: ... and 3 more", "unexpected: a"]


def test_check_exit_codes(cli, pair, tmp_path):
    files = pair({"a": 1}, {"a": 1})
    match = cli("check", *files)
    assert (match.status, match.out.splitlines()[-1][:17]) == (0, "structure matches")
    absent = cli("check", files[0], tmp_path / "absent")
    assert (absent.status, absent.out) == (1, "")
    assert "absent" in absent.err
    assert cli("check", tmp_path, files[0], "--json").json["ok"] is False
    assert cli("check", files[0]).status == 2
    assert cli("check", "-h").status == 0
    assert cli("check", *pair({}, {})).status == 1


def test_a_tensor_name_cannot_forge_a_line(cli, pair):
    out = cli("check", *pair({"x\nstructure matches": 1}, {"a": 1})).out
    assert "\nstructure matches" not in out
    assert "unexpected: x\\nstructure matches" in out


def test_check_imports_nothing_heavy(pair):
    code = "import sys; from sinhala_assets.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code, "check", *pair({"a": 1}, {"a": 1})], text=True)
    assert "structure matches" in out
    assert not {"torch", "dagster", "pandas", "numpy", "logging", "dataclasses"} & set(out.split())
