"""When the schedule and the sensor ask for a run, against a loopback Hub."""

import os
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
from safetensors.numpy import load, save

from sinhala_assets.convert import vocab_build
from sinhala_assets.defs.assets import checkpoint
from sinhala_assets.defs.project import build_definitions
from sinhala_assets.hub import client
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION, background, free_port, wait_for
from sinhala_assets_tests.support import IN, edit_tensors, flip_bit, normal


@pytest.fixture
def watched(project, hub, stand_in):
    hub.commit_folder(stand_in)
    project.set(source=REPO)
    return project


@pytest.fixture
def built(watched):
    assert watched.run(watched.schedule()).ok
    return watched


def weights(stand_in, seed=None, **more):
    original = (stand_in / "model.safetensors").read_bytes()
    changed = {IN + "proj_out.bias": normal(100, seed=seed)} | more
    return {"model.safetensors": original if seed is None else save(load(original) | changed)}


def test_new_weights_give_one_run_and_a_readme_none(watched, hub, stand_in):
    assert "wait for the schedule" in watched.sensor()
    request = watched.schedule()
    assert not hub.downloads()
    assert watched.run(request).built == CONVERSION
    hub.commit({"README.md": b"edited"})
    assert "Nothing changed" in watched.schedule()
    hub.commit(weights(stand_in, 1))
    assert "Nothing changed" in watched.sensor()
    run = watched.run(watched.schedule())
    assert run.built == CONVERSION
    assert run.table("indicf5_snapshot", "changes") == [
        {"change": "tensor altered", "name": IN + "proj_out.bias", "detail": ""}
    ]
    assert "Nothing changed" in watched.schedule()
    assert (len(hub.downloads()), len(hub.downloads("checkpoints/vocab.txt"))) == (2, 1)


def test_from_a_to_b_and_back(built, hub, stand_in):
    first = built.current()
    for seed in (1, None):
        hub.commit(weights(stand_in, seed))
        assert built.run(built.schedule()).ok
        assert (built.current() == first) == (seed is None)


def test_a_change_during_a_run(watched, hub, stand_in):
    seen, request = hub.head, watched.schedule()
    hub.commit(weights(stand_in, 1))
    hub.on_download = lambda: hub.commit(weights(stand_in, 2))
    assert watched.run(request).assets["indicf5_snapshot"]["commit"] == seen
    hub.on_download = None
    assert watched.run(watched.schedule()).assets["indicf5_snapshot"]["commit"] == hub.head


def test_a_corpus_that_changes_while_it_is_read(project, monkeypatch):
    project.with_corpus("ක")
    survey = vocab_build.survey_corpus
    with monkeypatch.context() as patch:
        patch.setattr(vocab_build, "survey_corpus", lambda *a: (survey(*a), project.with_corpus("ක €"))[0])
        assert "changed while it was being read" in project.run(project.sensor()).error
    assert project.run(project.sensor()).assets["sinhala_vocab"]["tokens"] == 2637


def alter_quietly(path):
    before = path.stat()
    flip_bit(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_deleted_or_altered_outputs_are_rebuilt(built):
    good, current = built.current(), built.root / "current"
    for damage, rebuilt in (
        (lambda: (current / "model.pt").unlink(), ["ema_checkpoint"]),
        (lambda: alter_quietly(current / "model.safetensors"), ["ema_checkpoint"]),
        (lambda: (current / "manifest.json").write_text("{"), ["ema_checkpoint"]),
        (lambda: flip_bit(built.store.published("indicf5_snapshot").path), ["indicf5_snapshot"]),
        (current.unlink, []),
    ):
        damage()
        assert built.run(built.sensor()).built == rebuilt
        assert built.current() == good
        assert "Nothing changed" in built.sensor()


def test_a_new_version_or_setting_rebuilds(built, monkeypatch):
    monkeypatch.setattr(checkpoint, "VERSION", "next")
    assert built.run(built.schedule()).built == ["ema_checkpoint"]
    built.set(flavour="q4_0")
    request = built.sensor()
    assert request.tags["sinhala_assets/why"] == "q4nx_model: flavour changed"
    assert built.run(request).built == CONVERSION[3:]


def test_a_corpus_edit_that_leaves_the_vocab_the_same(built, hub):
    hub.requests.clear()
    built.with_corpus("මම ගියා")
    assert built.run(built.sensor()).built == ["sinhala_vocab"]
    assert "Nothing changed" in built.sensor()
    built.with_corpus("මම ගියා €")
    assert built.run(built.sensor()).built == CONVERSION[1:]
    assert not hub.requests


def test_the_sensor_follows_local_weights_without_hashing_them(project, stand_in, monkeypatch):
    from sinhala_assets.store import folder as store

    monkeypatch.setattr(store, "_SMALL_FILE", 100_000)
    project.run(project.sensor())
    edit_tensors(stand_in / "model.safetensors", lambda t: t[IN + "proj_out.bias"].fill(1))
    hashed, sha256_file = [], store.sha256_file
    monkeypatch.setattr(store, "sha256_file", lambda path: hashed.append(path.name) or sha256_file(path))
    request = project.sensor()
    assert set(hashed) == {"vocab.txt"}
    assert project.run(request).built == CONVERSION
    assert "Nothing changed" in project.sensor()


def test_malformed_weights_are_tried_once_and_never_converted(built, hub, stand_in):
    good = built.current()
    hub.commit({"model.safetensors": weights(stand_in)["model.safetensors"][:-9]})
    run = built.run(built.schedule())
    assert "9 bytes missing" in run.failed["indicf5_snapshot.header_well_formed"]
    assert list(run.assets) == ["indicf5_snapshot"]
    assert "would fail again" in built.failure_of(built.schedule)
    built.with_corpus("මම")
    assert built.run(built.sensor()).built == ["sinhala_vocab"]
    assert built.current() == good
    hub.commit(weights(stand_in, 1))
    assert built.run(built.schedule()).ok


def outcome_of(tick):
    try:
        return tick()
    except dg.DagsterError as error:
        return str(error)


@pytest.mark.large
def test_a_download_that_keeps_failing_waits_a_few_ticks_at_most(built, hub, stand_in):
    good, waits = built.current(), []
    hub.commit(weights(stand_in, 1))
    request = built.schedule()
    for fault in ("flip", "cut", 403, 503, 503, 503):
        hub.faults = [fault] * 99
        run = built.run(request)
        assert (run.ok, run.assets, built.current()) == (False, {}, good)
        waits.append(0)
        while isinstance(request := outcome_of(built.schedule), str):
            waits[-1] += 1
            assert f"this tick waits ({waits[-1]} of" in request
    assert waits == [0, 0, 1, 2, 3, 3]
    hub.faults = []
    assert built.run(request).built == CONVERSION


def test_the_sensor_leaves_a_lasting_failure_to_the_schedule(project):
    job, request = project.repository.get_job("convert_indicf5"), project.sensor()
    for _ in range(8):
        project.instance.report_run_failed(project.instance.create_run_for_job(job, tags=request.tags))
    assert "left to the schedule" in project.failure_of(project.sensor)
    assert [isinstance(outcome_of(project.schedule), str) for _ in range(4)] == [True, True, True, False]


@pytest.mark.parametrize("large", [False, True])
def test_a_terminated_run_is_not_back_until_an_input_changes(project, monkeypatch, large):
    monkeypatch.setattr("sinhala_assets.store.folder._SMALL_FILE", 100_000 if large else 1 << 30)
    job, request = project.repository.get_job("convert_indicf5"), project.sensor()
    # As far as it had come.
    project.materialize("indicf5_snapshot")
    project.instance.report_run_canceled(project.instance.create_run_for_job(job, tags=request.tags))
    assert ["was terminated" in tick() for tick in (project.sensor, project.schedule)] == [True, True]
    project.with_corpus("මම")
    assert project.run(project.sensor()).ok


def test_a_file_that_was_read_half_saved_gets_another_try(built):
    built.with_corpus("මම")
    request = built.sensor()
    built.with_corpus()
    assert "is empty" in built.run(request).error
    built.with_corpus("මම")
    assert built.run(built.sensor()).ok


def test_the_sensor_follows_a_changed_or_cleared_revision(built, hub, stand_in):
    first, good = hub.head, built.current()
    newest = hub.commit(weights(stand_in, 1))
    for revision, commit in ((newest, newest), (first, first), ("", newest)):
        built.set(revision=revision)
        assert built.run(built.sensor()).assets["indicf5_snapshot"]["commit"] == commit
        assert (built.current() == good) == (commit == first)
        hub.requests.clear()
        assert ("Nothing changed" in built.sensor(), hub.requests) == (True, [])
    built.set(revision="no-such-tag")
    assert "HTTP 404" in built.failure_of(built.sensor)


def with_nan(stand_in):
    return weights(stand_in, 1, **{IN + "proj_out.bias": np.full(100, np.nan, np.float32)})


def test_offline_it_goes_on_from_the_published_snapshot(built, hub, stand_in, monkeypatch):
    published = hub.head
    hub.commit(with_nan(stand_in))
    assert "not finite" in built.run(built.schedule()).error
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    run = built.run()
    assert (run.ok, run.assets["indicf5_snapshot"]["commit"]) == (True, published)


def test_a_broken_upstream_stays_red_until_it_is_fixed(built, hub, stand_in):
    def is_red():
        causes = [built.failure_of(tick) for tick in (built.sensor, built.schedule, built.sensor)]
        return all("is not finite" in cause for cause in causes) and shown() == "FAILED"

    def shown():
        return built.shown("indicf5_upstream", "converts")

    assert ("Nothing changed" in built.sensor(), shown()) == (True, "SUCCEEDED")
    hub.commit(with_nan(stand_in))
    assert not built.run(built.schedule()).ok
    assert is_red()
    built.with_corpus("මම €")
    assert built.run(built.sensor()).ok
    assert ("is not finite" in built.failure_of(built.sensor), shown()) == (True, "FAILED")
    assert not built.run(built.schedule()).ok
    assert is_red()
    assert "is not finite" in built.materialize("indicf5_upstream").failed["indicf5_upstream.converts"]
    hub.commit(weights(stand_in, 2))
    assert built.run(built.schedule()).ok
    assert ("Nothing changed" in built.sensor(), shown()) == (True, "SUCCEEDED")


@pytest.mark.parametrize("typo", ["sede = 1\n", "seed = \n", "seed = 'x'\n"])
def test_a_typo_in_the_settings_keeps_the_users_cron(tmp_path, typo):
    def cron(text):
        (tmp_path / "settings.toml").write_text(text)
        return build_definitions(tmp_path).resolve_schedule_def("upstream_changes").cron_schedule

    assert cron(typo + 'cron = "0 3 * * 1"\n') == "0 3 * * 1"
    assert [cron(line) for line in ('cron = "0 3 * *"', 'corn = "0 3 * * 1"', 'cron = "0 3')] == [
        "0 3 * * 1"
    ] * 3
    assert cron("") == "0 * * * *"


def test_a_tick_that_cannot_ask_fails_with_the_cause(built, hub, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.5)
    for outage in (401, 403, 404, 429, 500, "hang"):
        hub.outage = outage
        assert ("time-out" if outage == "hang" else f"HTTP {outage}") in built.failure_of(built.schedule)
    assert (hub.waits, "Nothing changed" in built.sensor()) == ([], True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sede = 1", "unknown setting sede"),
        ("cron = 'often'", "no cron"),
        ("corpus = 'gone.txt'", "gone.txt"),
        ("q4nx_reference = 'gone'", "`q4nx_reference`"),
    ],
)
def test_bad_settings_fail_both_ticks_and_the_ui_still_loads(watched, line, cause):
    with (watched.root / "settings.toml").open("a") as file:
        file.write(line)
    watched.repository = build_definitions(watched.root).get_repository_def()
    for tick in (watched.sensor, watched.schedule):
        assert cause in watched.failure_of(tick)


def test_no_second_run_while_one_is_going(project):
    project.instance.create_run_for_job(project.repository.get_job("convert_indicf5"))
    assert "is in progress" in project.sensor()


def test_the_sensor_takes_a_turn_that_the_schedule_had_to_skip(built, hub, stand_in):
    going = built.instance.create_run_for_job(built.repository.get_job("convert_indicf5"))
    hub.commit(weights(stand_in, 1))
    assert "is in progress" in built.schedule()
    built.instance.delete_run(going.run_id)
    assert built.run(built.sensor()).ok
    hub.commit(weights(stand_in, 2))
    assert "Nothing changed" in built.sensor(), "only that one turn"


def test_what_changed_upstream(built, hub, stand_in):
    tensors = load(weights(stand_in, 1, extra=normal(1))["model.safetensors"])
    tensors[IN + "proj_out.weight"] = normal(3)
    del tensors[IN + "norm_out.linear.bias"]
    vocab = (
        (stand_in / "checkpoints/vocab.txt")
        .read_bytes()
        .replace(b"a\nb\n", b"b\na\n")
        .replace(b"\nc\n", b"\ncc\n")
    )
    hub.commit({"model.safetensors": save(tensors), "checkpoints/vocab.txt": vocab})
    assert (
        built.run()
        .assets["indicf5_snapshot"]["what changed"]
        .endswith(
            "tensor added: 1, tensor removed: 1, tensor reshaped: 1, tensor altered: 1, "
            "token added: 1, token removed: 1, token moved: 2"
        )
    )


@pytest.mark.large
def test_under_a_real_daemon(built, hub, stand_in, tmp_path):
    """Cron's finest step is a minute, so this takes up to two."""
    built.set(cron="* * * * *")
    hub.commit(weights(stand_in, 1))
    new = hub.head
    environment = os.environ | {
        "DAGSTER_HOME": str(built.root / "dagster"),
        "SINHALA_ASSETS_DATA_DIR": str(built.root),
    }
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-m", "sinhala_assets.definitions"]

    def skips():
        states = [s for s in built.instance.all_instigator_state() if s.instigator_name == "upstream_changes"]
        ticks = [t for s in states for t in built.instance.get_ticks(s.instigator_origin_id, s.selector_id)]
        return [tick.skip_reason for tick in ticks if "Nothing changed" in (tick.skip_reason or "")]

    with background(command, tmp_path / "daemon.log", env=environment, cwd=tmp_path):
        wait_for(lambda: new.encode() in built.current()["manifest.json"], "the scheduled run")
        hub.commit({"README.md": b"edited"})
        wait_for(skips, "a tick that finds nothing to do")
    by_the_daemon, _by_the_fixture = built.instance.get_runs()
    assert (by_the_daemon.is_success, by_the_daemon.tags["dagster/schedule_name"]) == (
        True,
        "upstream_changes",
    )
