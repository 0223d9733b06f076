"""Every kind of q4nx tile, and flavour and order held against a reference."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from sinhala_assets.names import ORDERS
from sinhala_assets.weights.q4nx import tiles
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.support import normal
from sinhala_assets_tests.tile_writers import tiled

ENCODINGS = [(flavour, order) for flavour in ("q4_1", "q4_0") for order in ORDERS]
MATRIX = normal(64, 544)


@pytest.fixture
def file(tmp_path):
    def save(name, tensors):
        save_file(tensors, tmp_path / name)
        return tmp_path / name

    return save


def test_every_kind_decodes_in_one_file_and_a_bad_tile_in_any_is_found(cli, file):
    kinds = [(size, *encoding) for size in (5120, 2560) for encoding in ENCODINGS] + [(8704,), (4736,)]
    matrix = MATRIX.copy()
    matrix[:, :32] /= 500
    packed = {
        f"{'_'.join(map(str, kind))}_{rank}d": tiled(matrix, *kind, rank=rank)
        for kind in kinds
        for rank in (2, 3)
    }
    source, sound = file("source", dict.fromkeys(packed, matrix)), file("sound", packed)
    result = cli("check", sound, sound, "--source", source, "--json")
    assert (result.status, len(result.json["decode"]["read_as"])) == (0, 6)
    for name, error in result.json["decode"]["errors"].items():
        assert error == pytest.approx(0.006 if "8704" in name else 0.08, rel=0.2), name
    for tensor in packed.values():
        tensor.reshape(-1, tensor.shape[-1])[1, 1500:2000] = 0
    problems = cli("check", file("bad", packed), sound, "--source", source, "--json").json["decode"][
        "problems"
    ]
    assert [problem.split(":")[0] for problem in problems] == [f"{name} tile 1" for name in sorted(packed)]


@settings(max_examples=60)
@given(
    st.sampled_from(ENCODINGS),
    st.sampled_from([5120, 2560]),
    st.sampled_from(["normal", "uniform", "standard_cauchy"]),
    st.integers(1, 12),
)
def test_flavour_and_order_are_told_without_a_source(encoding, size, distribution, across):
    matrix = getattr(np.random.default_rng(across), distribution)(size=(256, 32 * across)).clip(-99, 99)
    packed = tiled(matrix.astype(np.float32) - 0.5, size, *encoding).view(np.uint8)
    assert tiles.infer(packed[:16]) == tiles.Encoding(*encoding)


@pytest.mark.parametrize(("flavour", "order"), ENCODINGS)
def test_pack_writes_each_order_and_check_holds_it_to_the_reference(cli, file, tmp_path, flavour, order):
    source, ours = file("source", {"w": normal(64, 512)}), tmp_path / "ours"
    assert (
        cli("pack", "--input", source, "--output", ours, "--flavour", flavour, "--order", order).status == 0
    )
    assert np.array_equal(load_file(ours)["w"], tiled(normal(64, 512), 5120, flavour, order))
    for theirs in ENCODINGS:
        # Another model of the same shape, as an official file is.
        reference = file("reference", {"w": tiled(normal(64, 512, seed=1), 5120, *theirs)})
        for flags in (["--encoding"], ["--source", source]):
            result = cli("check", ours, reference, *flags)
            assert result.status == (theirs != (flavour, order))
            assert " in ".join(theirs) in result.out
        assert (
            cli("check", ours, reference, "--source", source, "--flavour", flavour, "--order", order).status
            == 0
        )


def test_a_reference_on_the_hub_is_sampled_by_range(cli, file, hub):
    names = [f"layers.{n}.{role}" for n in range(20) for role in ("q", "up")]
    reference = file("reference", dict.fromkeys(names, tiled(normal(256, 1024), 5120, order="columns")))
    hub.commit({"model.q4nx": reference.read_bytes()})
    ours = file("ours", dict.fromkeys(names, tiled(normal(256, 1024), 5120)))
    result = cli("check", ours, f"hf://{REPO}/model.q4nx", "--encoding")
    assert (result.status, "ENCODING DIFFERS in 40 of 40" in result.out) == (1, True)
    spans = [request[2].removeprefix("bytes=").split("-") for request in hub.downloads("model.q4nx")]
    assert sum(int(last) - int(first) for first, last in spans) < reference.stat().st_size / 30


@pytest.mark.parametrize("order", ORDERS)
def test_weak_evidence_is_said_to_be_weak(cli, file, order):
    source, ours = file("source", {"w": MATRIX}), file("ours", {"w": tiled(MATRIX, 5120, order=order)})
    noise = tiled(MATRIX, 5120)
    noise[:, 1024:] = np.random.default_rng(0).integers(-128, 128, noise[:, 1024:].shape)
    for tensor in (noise, np.zeros_like(noise)):
        result = cli("check", ours, file("reference", {"w": tensor}), "--source", source)
        assert (result.status, "too weak" in result.out, "encoding matches" in result.out) == (0, True, False)


def undecodable(kind):
    data = np.random.default_rng(0).integers(1, 127, (2, 5, 9216), dtype=np.int8)
    if kind == "old 8-bit":
        data = data[..., :5120].copy()
        data[..., 256:512], data[..., 4608:] = data[..., :256], 0
    elif kind == "MXFP4":
        data = data[..., :2560].copy()
        data[..., 128:512] = 0
    return data


@pytest.mark.parametrize("kind", ["9216", "old 8-bit", "MXFP4"])
def test_a_tile_that_we_cannot_decode_is_neither_wrong_nor_passed(cli, file, kind):
    source = file("source", {"w": MATRIX, "odd": MATRIX})
    packed = file("packed", {"w": tiled(MATRIX, 5120), "odd": undecodable(kind)})
    result = cli("check", packed, packed, "--source", source)
    assert (result.status, "not checked: odd" in result.out) == (3, True)
    assert "decode to" not in result.out.lower().replace("decodes", "decode")


def test_a_pair_with_its_source_and_a_tied_head(project, file):
    def report(**tensors):
        file(
            "converted",
            embedding | {"lm_head.weight": tiled(MATRIX, 8704), "w": tiled(MATRIX, 5120)} | tensors,
        )
        run = project.materialize("q4nx_pair_report", config={"ops": {"q4nx_pair_report": {"config": pair}}})
        return run, Path(run.assets["q4nx_pair_report"]["path"])

    embedding = {"model.embed_tokens.weight": MATRIX}
    official = {"lm_head.weight": tiled(MATRIX, 8704), "w": tiled(normal(64, 544, seed=1), 5120)}
    pair = {
        "converted": str(file("converted", {})),
        "reference": str(file("reference", embedding | official)),
        "source": str(file("source", embedding | {"w": MATRIX})),
    }
    run, path = report()
    assert (run.ok, len(run.checks), run.failed) == (True, 2, {})
    assert "F5" not in path.with_name("report.html").read_text()
    assert "does not decode to" in report(w=tiled(-MATRIX, 5120))[0].error

    file("reference", embedding | official | {"w": undecodable("9216")})
    run, path = report(w=undecodable("9216"))
    assert (run.ok, run.checks["q4nx_pair_report.reference_layout"].severity.value) == (True, "WARN")
    assert (list(run.failed), json.loads(path.read_text())["ok"]) == (
        ["q4nx_pair_report.reference_layout"],
        False,
    )

    del pair["source"]
    file("reference", embedding | official)
    assert report()[0].ok
    run, path = report(w=tiled(MATRIX, 5120, order="columns"))
    assert "look like q4_1 in columns" in run.failed["q4nx_pair_report.reference_layout"]
    assert (len(run.checks), "decode_error" in path.with_name("tensors.csv").read_text()) == (2, False)


def test_the_pipeline_is_held_to_its_references_order(cli, project, tmp_path):
    project.run()
    reference = tmp_path / "reference.q4nx"
    cli("pack", "--input", project.root / "current", "--output", reference, "--order", "columns")
    project.set(q4nx_reference=str(reference))
    assert "Set `flavour` to q4_1 and `order` to columns" in project.run(project.sensor()).error
    assert project.run(settings={"order": "columns"}).ok
    assert project.store.published("q4nx_model").path.read_bytes() == reference.read_bytes()
    project.set(order="bands", q4nx_reference="")
    assert "q4nx_model: order changed" in project.sensor().tags["sinhala_assets/why"]
