"""A data folder with a real Dagster instance, and the tiny stand-in as its source."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import dagster as dg
import psutil
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from sinhala_assets.defs.project import build_definitions
from sinhala_assets.defs.runtime.launch import open_instance
from sinhala_assets.defs.runtime.metadata import full_result
from sinhala_assets.model.ema_layout import ema_layout
from sinhala_assets.settings import load_settings, save_settings
from sinhala_assets.store import Store
from sinhala_assets_tests.support import SENTENCES, TINY, write_tone

CONVERSION = ["indicf5_snapshot", "sinhala_vocab", "ema_checkpoint", "q4nx_model", "q4nx_validation_report"]
AUDITING = ["corpus_segments", "sinhala_listener", "corpus_audit"]


class Run:
    def __init__(self, result):
        self.result, self.ok = result, result.success
        made = [
            e.step_materialization_data.materialization for e in result.get_asset_materialization_events()
        ]
        self.assets = {m.asset_key.path[0]: {k: v.value for k, v in m.metadata.items()} for m in made}
        self.built = [name for name, metadata in self.assets.items() if not metadata["reused"]]
        self.checks = {
            f"{c.asset_key.path[0]}.{c.check_name}": c for c in result.get_asset_check_evaluations()
        }
        self.failed = {name: full_result(c.metadata) for name, c in self.checks.items() if not c.passed}
        failures = [event.step_failure_data for event in result.get_step_failure_events()]
        self.error = " ".join(
            full_result(f.user_failure_data.metadata) if f.user_failure_data else str(f.error)
            for f in failures
        )

    def table(self, asset, label):
        return [record.data for record in self.assets[asset][label].records]


class Project:
    def __init__(self, root, stand_in, instance_template):
        self.root, self.stand_in, self.store = root, stand_in, Store(root)
        self.instance = open_instance(shutil.copytree(instance_template, root / "dagster"))
        self.set(source=str(stand_in), architecture=str(stand_in / "architecture.yaml"))
        self.defs = build_definitions(root)
        self.repository = self.defs.get_repository_def()

    def set(self, **changes):
        save_settings(self.root, changes)

    def settings(self):
        return load_settings(self.root)

    def with_corpus(self, *lines):
        path = self.root.parent / "corpus.txt"
        path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
        self.set(corpus=[str(path)])
        return path

    def with_recordings(self):
        """Six tones at six rates, and settings that train on them in a moment."""
        audio = self.root.parent / "හඬ clips"
        for n, rate in enumerate((8000, 16000, 22050, 24000, 44100, 48000)):
            write_tone(audio / f"c0{n}{'.flac' if n % 2 else '.wav'}", 0.5 + n / 10, rate, 1 + n % 2)
        self.with_corpus(*(f"c0{n}|{text}" for n, text in enumerate([*SENTENCES, "අ\u0dcfවා; ඔබ", "ගෙදර"])))
        self.set(audio=str(audio), updates=3, learning_rate=1e-3, batch_frames=10, write_pt=False)
        assert self.run().ok
        return self

    def train(self, **settings):
        return self.materialize(*AUDITING, "training_dataset", "finetuned_model", settings=settings)

    def dataset(self, **settings):
        return self.materialize(*AUDITING, "training_dataset", settings=settings)

    def losses(self, name="default"):
        lines = (self.root / "finetunes" / name / "trainer/losses.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def warm(self):
        """Leaves f5-tts's layouts in the store, so that other processes need not import it again."""
        for tokens in (2545, 2636):
            ema_layout(self.store, TINY, tokens)

    def run(self, request=None, job="convert_indicf5", config=None, settings=None, **selection):
        """`settings` are given as the launchpad gives them."""
        config = (request.run_config if request else config) or {}
        if settings:
            config |= {"resources": {"pipeline": {"config": {"settings": settings}}}}
        config |= {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        definition = self.repository.get_job(job)
        definition = definition.get_subset(**selection) if selection else definition
        tags = request.tags if request else None
        return Run(definition.execute_in_process(config, self.instance, raise_on_error=False, tags=tags))

    def materialize(self, *assets, **options):
        return self.run(job="__ASSET_JOB", asset_selection={dg.AssetKey(a) for a in assets}, **options)

    def check(self, asset, *names):
        """Checks alone, as the UI's Execute button runs them."""
        keys = {dg.AssetCheckKey(dg.AssetKey(asset), name) for name in names}
        return self.run(job="__ASSET_JOB", asset_selection=set(), asset_check_selection=keys)

    def stale(self):
        """The assets that the UI shows as unsynced, by Dagster's own resolver."""
        loading = LoadingContextForTest(self.instance)
        resolver = CachingStaleStatusResolver(self.instance, self.repository.asset_graph, loading)
        assets = [*CONVERSION, *AUDITING, "training_dataset", "finetuned_model"]
        assets += ["voice_evaluation", "sinhala_voice"]
        return [name for name in assets if resolver.get_status(dg.AssetKey(name)).value == "STALE"]

    def observed(self, source):
        """The metadata of each observation, the newest first."""
        records = self.instance.fetch_observations(dg.AssetKey(source), limit=99).records
        return [{key: item.value for key, item in r.asset_observation.metadata.items()} for r in records]

    def shown(self, asset, check):
        """The status of a check's last execution, as the UI resolves it."""
        key = dg.AssetCheckKey(dg.AssetKey(asset), check)
        return self.instance.event_log_storage.get_asset_check_execution_history(key, 1)[0].status.value

    def materialize_all(self, **options):
        everything = self.repository.asset_graph.materializable_asset_keys
        return self.run(job="__ASSET_JOB", asset_selection=everything, **options)

    def schedule(self):
        with dg.build_schedule_context(self.instance, repository_def=self.repository) as context:
            return self._outcome(self.repository.get_schedule_def("upstream_changes").evaluate_tick(context))

    def sensor(self):
        with dg.build_sensor_context(self.instance, repository_def=self.repository) as context:
            return self._outcome(self.repository.get_sensor_def("local_changes").evaluate_tick(context))

    def failure_of(self, tick):
        with pytest.raises(dg.DagsterError) as caught:
            tick()
        return str(caught.value)

    def _outcome(self, tick):
        """The one run request, or why there is none."""
        (outcome,) = tick.run_requests or [tick.skip_message]
        return outcome

    def current(self):
        return {path.name: path.read_bytes() for path in (self.root / "current").glob("[!.]*")}


def settled(project):
    return not project.stale() and all("Nothing changed:" in t() for t in (project.sensor, project.schedule))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def background(command, log, **options):
    """A server, ended with everything that it started."""
    with log.open("a") as output:
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
