import numpy as np
import pytest
from safetensors.numpy import load_file, save

from sinhala_assets import hub as client
from sinhala_assets.errors import UserError
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import require_public_hub, save_as

WEIGHTS = save({"w": np.arange(1 << 16, dtype="f4")})
TOKEN = "hf_thisIsOnlyATestToken"


@pytest.fixture
def download(hub, tmp_path):
    hub.commit({"model.safetensors": WEIGHTS, "vocab.txt": b" \n"})

    def run(name="model.safetensors"):
        client.Hub().download(client.Hub().file(REPO, None, name), tmp_path / "out")
        return (tmp_path / "out").read_bytes()

    return run


@pytest.mark.parametrize("fault", [429, 500, 503, "cut", "flip", "hang"])
def test_what_can_heal_is_retried_a_bounded_number_of_times(hub, download, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.5 if fault == "hang" else 10)
    hub.faults = [fault] * 9
    with pytest.raises(UserError, match=r"model\.safetensors"):
        download()
    assert (len(hub.downloads()), list(tmp_path.iterdir())) == (4, [])
    hub.faults = [fault]
    assert download() == WEIGHTS


@pytest.mark.parametrize("status", [401, 403, 404])
def test_what_cannot_heal_is_not_retried(hub, download, status):
    hub.faults = [status] * 9
    with pytest.raises(UserError, match=f"HTTP {status}"):
        download()
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize("ignores_range", [False, True])
def test_a_cut_download_goes_on_where_it_stopped(hub, download, ignores_range):
    hub.faults, hub.ignores_range = ["cut"], ignores_range
    assert download() == WEIGHTS
    assert hub.downloads()[1][2] == f"bytes={len(WEIGHTS) // 2}-{len(WEIGHTS) - 1}"


def test_a_small_file_is_verified_by_its_git_id(hub, download):
    hub.faults = ["flip"]
    assert download("vocab.txt") == b" \n"


def test_a_reference_is_fetched_by_its_header_alone(cli, hub, tmp_path):
    (tmp_path / "mine").write_bytes(WEIGHTS)
    whole = hub.commit({"sub/model.q4nx": WEIGHTS})
    hub.commit({"sub/model.q4nx": WEIGHTS[:-7]})
    assert cli("check", tmp_path / "mine", f"hf://{REPO}@{whole}/sub/model.q4nx").status == 0
    assert [request[2] for request in hub.downloads("sub/model.q4nx")] == ["bytes=0-7", "bytes=8-71"]
    assert "7 bytes missing" in cli("check", tmp_path / "mine", f"hf://{REPO}/sub/model.q4nx").err
    assert "hf://OWNER/REPO" in cli("check", tmp_path / "mine", "hf://nothing").err


def test_a_gated_repository_and_its_token(cli, hub, project, stand_in, monkeypatch):
    commit, hub.token = hub.commit_folder(stand_in), TOKEN
    arguments = "run", "--data-dir", project.root, "--source", REPO
    results = [cli(*arguments)]
    assert results[0].status == 1
    assert all(word in results[0].err for word in ("401", f"huggingface.co/{REPO}", "HF_TOKEN", "--demo"))
    for token, status in ((TOKEN + "x", 1), (TOKEN + "\x0bx", 1), (TOKEN, 0)):
        monkeypatch.setenv("HF_TOKEN", token)
        results.append(cli(*arguments))
        assert results[-1].status == status
    assert commit.encode() in project.current()["manifest.json"]
    assert TOKEN not in repr(results)
    assert not [
        path for path in project.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize("form", ["shards", "gguf", "named"])
def test_other_forms_on_the_hub(hub, project, stand_in, tmp_path, form):
    local = project.materialize(*CONVERSION[:3]).assets["ema_checkpoint"]["sha256"]
    (tmp_path / "repo").mkdir()
    folder = tmp_path / "repo/Base" if form == "named" else tmp_path / "repo"
    save_as("pt" if form == "named" else form, folder, load_file(stand_in / "model.safetensors"))
    (stand_in / "checkpoints/vocab.txt").rename(folder / "vocab.txt")
    hub.commit_folder(tmp_path / "repo")
    project.set(source=f"hf://{REPO}/Base/model.pt" if form == "named" else REPO)
    assert project.materialize(*CONVERSION[:3]).assets["ema_checkpoint"]["sha256"] == local


def test_offline_a_manual_run_goes_on_and_says_so(cli, hub, project, stand_in):
    commit = hub.commit_folder(stand_in)
    project.set(source=REPO)
    snapshot = project.run().assets["indicf5_snapshot"]["path"]
    for status in (401, 403, 404, 429, 503):
        hub.outage = status
        assert f"HTTP {status}" in project.run().error
    hub.stop()
    result = cli("run", "--data-dir", project.root)
    assert result.status == 0
    assert f"Going on with the verified snapshot of commit {commit}" in result.out
    assert "cannot be reached" in project.schedule()
    assert cli("run", "--data-dir", project.root, "--revision", "v2").status == 1
    with open(snapshot, "ab") as file:
        file.write(b"x")
    assert "cannot be reached" in project.run().error


def test_a_real_public_model_is_verified_and_then_refused(cli, project):
    require_public_hub()
    result = cli("run", "--data-dir", project.root, "--source", "openai/whisper-tiny", "--json")
    assert [check["passed"] for check in result.json["checks"]] == [True, True, False]
    assert "hf://openai/whisper-tiny/model.safetensors: is not an F5 model" in result.err
    path = result.json["assets"]["indicf5_snapshot"]["path"]
    assert cli("check", path, "hf://openai/whisper-tiny/model.safetensors").status == 0
    packed = project.root / "whisper.q4nx"
    cli("pack", "--input", path, "--output", packed, "--flavour", "q4_0")
    assert cli("check", packed, packed, "--source", path).status == 0
