"""Real processes that are killed, run out of disk, or run at once."""

import hashlib
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from sinhala_assets.defs.runtime.launch import instance_home, open_instance
from sinhala_assets.demo.stand_in import write_stand_in
from sinhala_assets.model.architecture import Architecture
from sinhala_assets.settings import load_settings
from sinhala_assets_tests.project import free_port
from sinhala_assets_tests.support import PROGRAM, ROOT, TINY

# Forks a run for each number on its input, and kills it -9 just before that many renames, links or
# removals in the data folder. Forking pays for the imports once.
KILLER = """
import os, sys
import jinja2, matplotlib.figure, pandas, sinhala_assets.cli.jobs
from sinhala_assets.cli import main

def count(event, arguments):
    global left
    path = str(arguments[0]) if arguments else ""
    if event in ("os.rename", "os.remove", "os.rmdir") and sys.argv[1] in path and "/dagster/" not in path:
        left -= 1
        if left == 0:
            os.kill(os.getpid(), 9)

for line in sys.stdin:
    left = int(line)
    if (child := os.fork()) == 0:
        os.dup2(2, 1)
        sys.addaudithook(count)
        status = main(["run", "--data-dir", sys.argv[1]])
        os._exit(status)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture
def built(project):
    # Without the .pt, other processes need not import torch.
    project.set(write_pt=False, embedding="sampled", keep_builds=1)
    assert project.run().ok
    return project


def seed_of_whole_set(project):
    files = project.current()
    manifest = json.loads(files.pop("manifest.json"))
    assert {name: hashlib.sha256(data).hexdigest() for name, data in files.items()} == manifest["files"]
    return manifest["settings"]["seed"]


def assert_clean(project):
    assert not [
        *project.root.rglob("*.partial"),
        *project.root.rglob("*.alive"),
    ]
    assert all(run.is_finished for run in project.instance.get_runs())


@pytest.mark.large
def test_kill_9_at_any_moment(built):
    command = [sys.executable, "-c", KILLER, built.root]
    good, outcomes = 0, set()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as killer:
        for moment in range(1, 500):
            built.set(seed=moment)
            print(moment, file=killer.stdin)
            if (status := int(killer.stdout.readline())) == 0:
                break
            assert status == -signal.SIGKILL
            assert seed_of_whole_set(built) in (good, moment)
            outcomes.add(seed_of_whole_set(built) == moment)
            assert built.run().ok
            assert seed_of_whole_set(built) == (good := moment)
            assert_clean(built)
    assert outcomes == {False, True}, "kills must land both before and after the link moves"


def run_process(project, *flags, **options):
    command = [*PROGRAM, "run", "--data-dir", project.root, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def assert_survives_full_disk(project, make_room, **options):
    project.set(seed=1)
    process = run_process(project, **options)
    error = process.communicate()[1]
    assert (process.returncode, "Traceback" in error, seed_of_whole_set(project)) == (1, False, 0), error
    assert "Free some disk space" in error
    make_room()
    assert project.run().ok
    assert seed_of_whole_set(project) == 1
    assert_clean(project)
    return error


@pytest.mark.parametrize("refused", ["model.safetensors", "run history"])
@pytest.mark.large
def test_a_write_that_is_refused_half_way(built, tmp_path, refused):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    # Between the history's size and that of a wider model, or below both.
    size = 5_000_000 if refused == "model.safetensors" else 500_000
    write_stand_in(tmp_path / "wide", Architecture("custom", TINY.flags | {"dim": 256}))
    built.set(source=str(tmp_path / "wide"), architecture=str(tmp_path / "wide/architecture.yaml"))
    assert built.run().ok
    built.instance.dispose()
    assert refused in assert_survives_full_disk(built, lambda: None, preexec_fn=limit)


def test_a_full_disk(built, tmp_path):
    builds = built.root / "builds"
    kept = shutil.copytree(builds, tmp_path / "kept")
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", builds], capture_output=True
    ).returncode:
        pytest.skip("a small file system cannot be mounted here")
    try:
        shutil.copytree(kept, builds, dirs_exist_ok=True)
        assert built.run().ok
        (builds / "ballast").write_bytes(bytes(shutil.disk_usage(builds).free - 300_000))
        assert_survives_full_disk(built, (builds / "ballast").unlink)
    finally:
        subprocess.run(["umount", "--lazy", builds], check=True)


@pytest.mark.large
def test_two_runs_at_once_end_with_both_their_settings(built, tmp_path):
    (tmp_path / "c2.txt").write_text("මම\n", encoding="utf-8")
    with built.store.lock():
        flags = ["--embedding", "reset"], ["--corpus", tmp_path / "c2.txt"]
        processes = [run_process(built, *flag, "--json") for flag in flags]
        for process in processes:
            assert any(line.startswith("Waiting for another") for line in process.stderr)
    assert [json.loads(process.communicate()[0])["ok"] for process in processes] == [True, True]
    seed_of_whole_set(built)
    settings = load_settings(built.root)
    assert (settings.embedding, settings.corpus) == ("reset", [str(tmp_path / "c2.txt")])
    assert json.loads(built.current()["manifest.json"])["settings"]["embedding"] == "reset"
    assert "Nothing changed" in built.sensor()
    assert_clean(built)


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), ("Terminate", 143)]
)
def test_an_interrupted_step_ends_in_one_line(built, stop, status):
    with built.store.lock():
        process = run_process(built, "--embedding", "reset")
        assert any(line.startswith("Waiting for another") for line in process.stderr)
        if stop == "Terminate":
            built.instance.run_launcher.terminate(built.instance.get_runs()[0].run_id)
        else:
            process.send_signal(stop)
        assert process.stderr.read() == "Interrupted. No finished file was changed.\n"
    assert (process.wait(), built.instance.get_runs()[0].status.value) == (status, "CANCELED")
    assert load_settings(built.root).embedding == "sampled"
    assert_clean(built)


@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db", "schedules/schedules.db"])
def test_a_damaged_history_is_named_and_the_remedy_works(unpooled_history, cli, built, name):
    home = built.root / "dagster"
    built.instance.dispose()
    (home / name).write_bytes(b"not a database" * 999)
    for command in ("run", "ui"):
        result = cli(command, "--data-dir", built.root, *(["--port", free_port()] if command == "ui" else []))
        assert (result.status, f"{home / name}: is a damaged database" in result.err) == (1, True)
    shutil.rmtree(re.search("Move (.+) away", result.err)[1])
    assert cli("run", "--data-dir", built.root, "--json").json["assets"]["ema_checkpoint"]["reused"]


@pytest.mark.parametrize("text", [b"a: [", b"telemetri: {}", b"\xff\xfe\x00", b"- 1", b"storage: 5"])
def test_a_damaged_dagster_yaml_is_named_and_the_remedy_works(cli, project, text):
    path = project.root / "dagster/dagster.yaml"
    path.write_bytes(text)
    result = cli("run", "--data-dir", project.root)
    assert (result.status, result.err.startswith(f"error: {path}: "), "delete it" in result.err) == (
        1,
        True,
        True,
    )
    path.unlink()
    open_instance(instance_home(project.root)).dispose()


@pytest.mark.large
def test_dagsters_own_command_line_shares_the_history(built, tmp_path):
    shutil.copy(ROOT / "dagster.yaml", tmp_path)
    (tmp_path / "data").symlink_to(built.root)
    built.set(seed=1)
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "--select", "*"]
    command += ["-m", "sinhala_assets.definitions"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-2000:]
    assert (seed_of_whole_set(built), len(built.instance.get_runs())) == (1, 2)


@pytest.mark.large
def test_a_torchaudio_that_does_not_load(project, stand_in, tmp_path):
    (tmp_path / "torchaudio.py").write_text("raise OSError('libc10_cuda.so: cannot open shared object file')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = run_process(project, env=environment)
    error = process.communicate()[1]
    assert (process.returncode, "Trace" in error) == (1, False)
    assert "libc10_cuda.so" in error
    assert "pip install" in error
    for line in (
        "vocab --output v.txt",
        "convert --input stand-in --vocab v.txt --output m.pt --architecture stand-in/architecture.yaml",
        "pack --input stand-in --output m.q4nx",
        "check m.q4nx m.q4nx --source stand-in",
    ):
        assert subprocess.run([*PROGRAM, *line.split()], cwd=tmp_path, env=environment).returncode == 0
