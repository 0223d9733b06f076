import gc
import logging
import os
import shutil
import tempfile
import time
import uuid
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

# Before any library reads them. Two test workers with two threads each would fight over the cores.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "DAGSTER_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
for name in ("DAGSTER_HOME", "SINHALA_ASSETS_DATA_DIR", "HF_TOKEN"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402
from sqlalchemy import create_engine  # noqa: E402

from sinhala_assets.cli import main  # noqa: E402
from sinhala_assets.demo.stand_in import write_stand_in  # noqa: E402
from sinhala_assets_tests.loopback_hub import REPO, LoopbackHub  # noqa: E402
from sinhala_assets_tests.support import ROOT, TINY, Result  # noqa: E402

# With torch and Dagster loaded, each full collection takes most of a second.
gc.set_threshold(100_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the program in this process."""

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def pristine_stand_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-in")
    write_stand_in(folder, TINY)
    return folder


@pytest.fixture
def stand_in(pristine_stand_in, tmp_path):
    return shutil.copytree(pristine_stand_in, tmp_path / "stand-in")


@pytest.fixture(autouse=True)
def hub_cache(monkeypatch, tmp_path_factory):
    """No test reads or fills the developer's own cache."""
    folder = tmp_path_factory.getbasetemp() / f"hub-cache-{uuid.uuid4().hex}"
    monkeypatch.setenv("HF_HUB_CACHE", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder.with_name(f"{folder.name}-own")))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder))
    yield folder
    for cache in folder.parent.glob(f"{folder.name}*"):
        shutil.rmtree(cache, ignore_errors=True)


@pytest.fixture(autouse=True)
def whole_tracebacks(monkeypatch):
    """A cancelled run turns them off for the rest of its process."""
    monkeypatch.setattr("sys.tracebacklimit", 1000, raising=False)


@pytest.fixture
def hub(monkeypatch):
    """`hub.waits` gets the seconds that we and the Hub's client would have slept."""
    with LoopbackHub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.delenv("HF_HUB_DOWNLOAD_TIMEOUT", raising=False)
        clock = SimpleNamespace(**vars(time) | {"sleep": server.waits.append})
        for module in (
            "sinhala_assets.hub.client",
            "huggingface_hub.file_download",
            "huggingface_hub.utils._http",
        ):
            monkeypatch.setattr(import_module(module), "time", clock)
        yield server


@pytest.fixture
def kokoro(tmp_path, monkeypatch):
    """A folder with a tiny stand-in for the ready voice, which is taken for the real one."""
    from sinhala_assets_tests.kokoro import write_tiny_kokoro

    sha256 = write_tiny_kokoro(tmp_path / "kokoro")
    monkeypatch.setattr("sinhala_assets.speech.kokoro.files.MODEL_SHA256", sha256)
    return tmp_path / "kokoro"


@pytest.fixture
def kokoro_hub(hub, kokoro, tmp_path, monkeypatch):
    """That stand-in on the Hub at the pinned revision, in a working folder with no data folder."""
    from sinhala_assets_tests.kokoro import publish

    monkeypatch.chdir(tmp_path)
    return publish(hub, kokoro)


_ENGINES = {}


def _kept_engine(address, connect_args, **_):
    """Keeps its connection until the test ends. Tests that start the program use Dagster as it is."""
    if address not in _ENGINES:
        _ENGINES[address] = create_engine(address, connect_args=connect_args)
        _ENGINES[address].dispose = lambda: None
    return _ENGINES[address]


@pytest.fixture(autouse=True)
def closed_histories():
    yield
    while _ENGINES:
        _ENGINES.popitem()[1].pool.dispose()


@pytest.fixture
def unpooled_history(instance_template, monkeypatch):
    """For a test that replaces the history's files, which a kept connection would not see."""
    monkeypatch.setattr(
        "dagster._core.storage.event_log.sqlite.sqlite_event_log.create_engine", create_engine
    )


def _migrations_for(known, read, config):
    place = config.get_main_option("script_location")
    return known.get(place) or known.setdefault(place, read(config))


@pytest.fixture(scope="session")
def instance_template(tmp_path_factory):
    """Creating Dagster's tables takes longer than a run does."""
    from alembic.script import ScriptDirectory
    from dagster._core.storage.event_log.sqlite import sqlite_event_log

    from sinhala_assets.defs.runtime.launch import instance_home, open_instance

    # Dagster makes an engine for each event, and so opens the database and compiles the statement again.
    sqlite_event_log.create_engine = _kept_engine
    ScriptDirectory.from_config = partial(_migrations_for, {}, ScriptDirectory.from_config)
    home = instance_home(tmp_path_factory.mktemp("template"))
    open_instance(home).dispose()
    return home


@pytest.fixture
def project(tmp_path, stand_in, instance_template):
    from sinhala_assets_tests.project import Project

    made = Project(tmp_path / "data dir", stand_in, instance_template)
    yield made
    made.instance.dispose()


@pytest.fixture
def on_hub(project, hub, stand_in):
    hub.commit_folder(stand_in)
    project.set(source=REPO)
    assert project.run(project.schedule()).ok
    return project


@pytest.fixture
def ready(project):
    return project.with_recordings()


@pytest.fixture(scope="session")
def pristine_tuned(tmp_path_factory, pristine_stand_in, instance_template):
    from sinhala_assets_tests.project import Project

    project = Project(tmp_path_factory.mktemp("tuned") / "data", pristine_stand_in, instance_template)
    with pytest.MonkeyPatch.context() as patch:
        train_in_process(patch)
        assert project.with_recordings().train(updates=4, save_every=2).ok
    project.instance.dispose()
    return project.root


@pytest.fixture
def tuned(pristine_tuned, pristine_stand_in, tmp_path, in_process):
    """A fine-tune of four updates that was saved at two. It is copied as `cp -rL` copies, with no link."""
    from sinhala_assets_tests.project import Project

    shutil.copytree(pristine_tuned, tmp_path / "data", ignore=shutil.ignore_patterns("dagster"))
    made = Project(tmp_path / "data", pristine_stand_in, pristine_tuned / "dagster")
    yield made
    made.instance.dispose()


def train_in_process(monkeypatch):
    """The same trainer, without paying for another import of f5-tts."""
    from sinhala_assets.model.f5 import f5_module

    f5_module("model")
    from sinhala_assets.records import read_record
    from sinhala_assets.train import trainer, training
    from sinhala_assets.train.launcher import TrainerArguments

    monkeypatch.setattr(training, "train", lambda job, *_: trainer.main(read_record(job, TrainerArguments)))


@pytest.fixture
def in_process(monkeypatch):
    train_in_process(monkeypatch)


@pytest.fixture
def log_records(monkeypatch):
    """What the product logs, as lines."""
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(logging.getLogger("sinhala_assets"), "handlers", [handler])
    return lines


@pytest.fixture
def on_disk():
    """A folder for several GB. `tmp_path` may be in memory."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def top(tmp_path):
    (tmp_path / "my corpus").mkdir()
    return tmp_path / "my corpus"


@pytest.fixture
def audited(tmp_path):
    from sinhala_assets.audit.rows import audit, read_decisions
    from sinhala_assets.segments.build import Sources
    from sinhala_assets.segments.copies import delete_other_copies
    from sinhala_assets.settings import Settings
    from sinhala_assets.store import Store

    def run(corpus, audio="", **given):
        store, settings = Store(tmp_path / "data"), Settings(corpus=[str(corpus)], audio=str(audio), **given)
        store.state.mkdir(parents=True, exist_ok=True)
        rows = Sources(store, settings).segments()
        delete_other_copies(store, rows)
        audit(rows, read_decisions(rows, store, settings), store, settings)
        return rows

    return run


@pytest.fixture
def trainer():
    from sinhala_assets.model.f5 import f5_module

    f5_module("model")
    from accelerate.state import AcceleratorState

    from sinhala_assets.train import trainer

    # accelerate remembers its precision for the whole process.
    AcceleratorState._reset_state(reset_partial_state=True)
    yield trainer
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture
def train(trainer, pristine_tuned, tmp_path):
    """Trains from the checkpoint without Dagster, and returns the folder."""
    from dataclasses import replace

    from sinhala_assets.records import read_record
    from sinhala_assets.train.launcher import TrainerArguments

    def run(name="work", **changes):
        (tmp_path / name).mkdir(exist_ok=True)
        job = read_record(pristine_tuned / "finetunes/default/trainer/job.json", TrainerArguments)
        trainer.main(replace(job, folder=str(tmp_path / name), **{"save_every": 500} | changes))
        return tmp_path / name

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory, pristine_stand_in, instance_template):
    """A data folder with a fine-tune, and its voice in `exported`. No test changes them."""
    from sinhala_assets_tests.project import Project
    from sinhala_assets_tests.support import SENTENCES, speech_like, write_clip

    top = tmp_path_factory.mktemp("trained")
    project = Project(top / "data", pristine_stand_in, instance_template)
    for n, text in enumerate(SENTENCES):
        write_clip(
            top / f"audio/c{n}.wav", speech_like(len(text) / 12, seed=n, noise=0.0002 if n == 1 else 0.01)
        )
    project.with_corpus(*(f"c{n}|{text}" for n, text in enumerate(SENTENCES)))
    (top / "words.csv").write_text("TV,රූපවාහිනිය\n# my private note\n", encoding="utf-8")
    project.set(
        audio=str(top / "audio"),
        updates=1,
        write_pt=False,
        name="my <b>|voice",
        lexicon=str(top / "words.csv"),
    )
    with pytest.MonkeyPatch.context() as patch:
        train_in_process(patch)
        assert main(["finetune", "--data-dir", str(project.root)]) == 0
    assert main(["export", "--data-dir", str(project.root), "--output", str(top / "exported")]) == 0
    project.instance.dispose()
    return top


@pytest.fixture
def voice_folder(trained, tmp_path):
    return shutil.copytree(trained / "exported", tmp_path / "a voice")
