"""The job on PostgreSQL, Redis and two Celery workers, started as docs/deployment.md says."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import pytest

from sinhala_assets_tests.project import CONVERSION, background, free_port, listening, wait_for
from sinhala_assets_tests.support import ROOT

pytestmark = pytest.mark.cluster


@pytest.fixture
def servers(tmp_path):
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
    user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
    ports = free_port(), free_port()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if user:
            shutil.chown(folder, "postgres")
        initdb = [programs / "initdb", "-D", folder, "-U", "dagster", "-A", "trust", "-E", "UTF8"]
        subprocess.run(initdb, check=True, capture_output=True, **user)
        postgres = [programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", str(ports[0]), "-k", folder]
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(ports[1]), "--save", ""]
        stack.enter_context(background(postgres, tmp_path / "postgres.log", **user))
        stack.enter_context(background(redis, tmp_path / "redis.log"))
        wait_for(lambda: all(map(listening, ports)), "PostgreSQL and Redis")
        yield {
            "SINHALA_ASSETS_POSTGRES_URL": f"postgresql+psycopg2://dagster@127.0.0.1:{ports[0]}/postgres",
            "SINHALA_ASSETS_BROKER_URL": f"redis://127.0.0.1:{ports[1]}/0",
        }


def test_the_cluster_writes_the_bytes_that_a_local_run_does(project, servers, tmp_path, monkeypatch):
    project.with_corpus("මම ගෙදර යනවා €")
    local = project.run()
    shared, home = tmp_path / "shared", tmp_path / "shared/dagster"
    home.mkdir(parents=True)
    shutil.copy(ROOT / "deploy/dagster.yaml", home)
    shutil.copy(project.root / "settings.toml", shared)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name, value in (
        servers | {"DAGSTER_HOME": home, "SINHALA_ASSETS_DATA_DIR": shared, "PATH": path}
    ).items():
        monkeypatch.setenv(name, str(value))
    logs = [tmp_path / "one.log", tmp_path / "two.log"]
    with ExitStack() as stack:
        instance = stack.enter_context(dg.DagsterInstance.get())
        for log in logs:
            worker = [
                "dagster-celery",
                "worker",
                "start",
                "-A",
                "dagster_celery.app",
                "-y",
                ROOT / "deploy/celery.yaml",
            ]
            stack.enter_context(
                background([*worker, "-n", log.stem, "--", "--concurrency=1"], log, cwd=tmp_path)
            )
        wait_for(lambda: all("ready" in log.read_text() for log in logs), "the workers")
        job = ["dagster", "job", "execute", "-m", "sinhala_assets.cluster", "-j", "convert_indicf5"]
        process = subprocess.run(job, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert process.returncode == 0, process.stderr[-3000:]
        assert "Postgres" in type(instance.event_log_storage).__name__
        for asset in CONVERSION[:4]:
            made = instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization
            assert made.metadata["sha256"].value == local.assets[asset]["sha256"]
    assert {file.name: file.read_bytes() for file in (shared / "current").glob("[!.]*")} == project.current()
    assert all("succeeded" in log.read_text() for log in logs), "each worker must have run a step"
