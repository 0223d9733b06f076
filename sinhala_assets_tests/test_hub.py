import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import close_session, constants, file_download, hf_hub_download
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter
from safetensors.numpy import load_file, save

from sinhala_assets.errors import UserError
from sinhala_assets.hub import client
from sinhala_assets_tests.loopback_hub import REPO, LoopbackHub
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import flip_bit, require_public_hub, save_as

WEIGHTS = save({"w": np.arange(1 << 16, dtype="f4")})
TOKEN = "hf_thisIsOnlyATestToken"
XET_FILE = SimpleNamespace(file_hash="0" * 64)
XET_REPORT = [
    "total_bytes", "total_bytes_completed", "total_bytes_completion_rate",
    "total_transfer_bytes_completed", "total_transfer_bytes_completion_rate",
]  # fmt: skip


@pytest.fixture
def download(hub, tmp_path):
    hub.commit({"model.safetensors": WEIGHTS, "vocab.txt": b" \n"})

    def run(name="model.safetensors"):
        return client.Hub().cached(client.Hub().file(REPO, None, name)).read_bytes()

    return run


@pytest.mark.parametrize("fault", [429, 500, 503, "cut", "flip", "hang"])
def test_what_can_heal_is_retried_a_bounded_number_of_times(hub, download, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.3 if fault == "hang" else 10)
    hub.faults = [fault] * 9
    with pytest.raises(UserError, match=r"model\.safetensors"):
        download()
    assert (len(hub.downloads()), list(tmp_path.iterdir())) == (4 if fault in (500, 503, "flip") else 6, [])
    hub.faults = [fault]
    assert download() == WEIGHTS


@pytest.mark.parametrize("headers", [{"Retry-After": "41"}, {"RateLimit": '"api";r=0;t=40'}])
def test_the_wait_that_a_429_asks_for_is_kept(hub, download, headers):
    hub.error_headers, hub.faults = headers, [429]
    assert download() == WEIGHTS
    hub.outage = 429
    with pytest.raises(UserError, match="HTTP 429"):
        client.Hub().listing(REPO, None)
    assert (len(hub.waits), min(hub.waits)) == (4, 41)


def test_a_cached_file_is_not_fetched_again_unless_it_is_corrupt(hub, download):
    cached = Path(hf_hub_download(REPO, "model.safetensors", endpoint=hub.url)).resolve()
    remains = cached.with_name(f"{cached.name}.0123abcd.incomplete")
    remains.write_bytes(b"what a killed download left")
    assert (download(), len(hub.downloads()), remains.exists()) == (WEIGHTS, 1, False)
    flip_bit(cached)
    assert (download(), len(hub.downloads()), cached.read_bytes()) == (WEIGHTS, 2, WEIGHTS)


def test_the_users_cache_serves_offline(cli, hub, project, stand_in):
    commit = hub.commit_folder(stand_in)
    for name in ("checkpoints/vocab.txt", "model.safetensors"):
        folder = Path(hf_hub_download(REPO, name, endpoint=hub.url)).parent
    hub.stop()
    flip_bit(folder / "model.safetensors")
    arguments = "run", "--data-dir", project.root, "--source", REPO
    assert "in the Hugging Face cache is corrupt" in cli(*arguments).err
    flip_bit(folder / "model.safetensors")
    result = cli(*arguments)
    assert (result.status, f"Hugging Face cache's copy of commit {commit}" in result.err) == (0, True)
    assert cli(*arguments, "--revision", "other").status == 1


def test_the_offline_listing_reads_the_cache_that_downloads_use(hub, stand_in, monkeypatch, tmp_path):
    """The client's own scan remembers the first folder that it saw."""
    hub.commit_folder(stand_in)
    hf_hub_download(REPO, "checkpoints/vocab.txt", endpoint=hub.url)
    assert client.CachedHub().listing(REPO, None)[1] == ["checkpoints/vocab.txt"]
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another"))
    with pytest.raises(UserError, match="not in the Hugging Face cache"):
        client.CachedHub().listing(REPO, None)


def test_a_file_on_xet_goes_to_the_clients_xet_downloader(hub, download, monkeypatch):
    """No Xet server runs on loopback, so only the hand-over, its bars and our hash check are real."""

    def xet_get(incomplete_path, tqdm_class, **_):
        bars = {"reconstruction_desc": "model", "total": 9, "log_level": 0, "tqdm_class": tqdm_class}
        with XetDownloadProgressReporter(**bars) as reporter:
            reporter.update_progress(SimpleNamespace(**dict.fromkeys(XET_REPORT, 9)))
        incomplete_path.write_bytes(answers.pop(0))

    answers = [WEIGHTS[::-1], WEIGHTS]
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(file_download, "parse_xet_file_data_from_response", lambda *_, **__: XET_FILE)
    monkeypatch.setattr(file_download, "xet_get", xet_get)
    assert (download(), answers, hub.downloads()) == (WEIGHTS, [], [])


def test_a_refusal_by_the_download_server_is_not_about_the_terms(hub, download):
    with LoopbackHub() as hub.cdn:
        hub.cdn.url = hub.cdn.url.replace("127.0.0.1", "localhost")
        hub.cdn.commits, hub.cdn.faults = hub.commits, [403] * 4
        with pytest.raises(UserError, match=r"its download server localhost:\d+ refused") as caught:
            download()
        assert "terms" not in str(caught.value)
        assert download() == WEIGHTS


@pytest.mark.parametrize("endpoint", ["http://127.0.0.1:abc", "127.0.0.1"])
def test_a_malformed_endpoint(monkeypatch, endpoint):
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    with pytest.raises(UserError, match="HF_ENDPOINT"):
        client.Hub().listing(REPO, None)


def test_a_socks_proxy_without_its_package(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", hub.url.replace("http", "socks5"))
    close_session()
    with pytest.raises(UserError, match=r"SOCKS.*httpx\[socks\]"):
        client.Hub().listing(REPO, None)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_what_cannot_heal_is_not_retried(hub, download, status):
    hub.faults = [status] * 9
    with pytest.raises(UserError, match=f"HTTP {status}"):
        download()
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize("ignores_range", [False, True])
def test_a_cut_download_goes_on_where_it_stopped(hub, download, ignores_range, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 4)
    hub.faults, hub.ignores_range = ["cut"], ignores_range
    assert download() == WEIGHTS
    assert hub.downloads()[1][2] == f"bytes={len(WEIGHTS) // 2}-"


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


def test_offline_a_manual_run_goes_on_and_says_so(cli, hub, project, stand_in, hub_cache):
    commit = hub.commit_folder(stand_in)
    project.set(source=REPO)
    snapshot = project.run().assets["indicf5_snapshot"]["path"]
    for status in (401, 403, 404, 429, 503):
        hub.outage = status
        assert f"HTTP {status}" in project.run().error
    hub.stop()
    result = cli("run", "--data-dir", project.root)
    assert result.status == 0
    assert f"Going on with the published snapshot of commit {commit}" in result.err
    assert "cannot be reached" in project.failure_of(project.schedule)
    assert cli("run", "--data-dir", project.root, "--revision", "v2").status == 1
    with open(snapshot, "ab") as file:
        file.write(b"x")
    shutil.rmtree(hub_cache)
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
