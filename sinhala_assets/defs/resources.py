"""The data folder and its settings, as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from sinhala_assets.settings import Settings, load_settings
from sinhala_assets.store import Store


class Pipeline(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Where builds are kept, and the settings that they are made with."""

    data_dir: str = Field(description="The folder of the builds and of settings.toml.")
    settings: dict[str, Any] = Field(
        default={},
        description="Changes to settings.toml, such as {seed: 1}. Saved if the conversion passes.",
    )

    def store(self) -> Store:
        return Store(Path(self.data_dir).absolute())

    def load(self) -> Settings:
        return load_settings(self.store().root, self.settings)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Pipeline"]:
        if context.run is None or context.instance is None:
            yield self
            return
        with self.store().running(context.run.run_id):
            clear_ended_runs(self.store(), context.instance)
            yield self


def clear_ended_runs(store: Store, instance: dg.DagsterInstance) -> None:
    """Frees the builds of runs that are over. Dagster would show a killed run as going on for ever."""
    for run_id, state in store.run_states().items():
        run = instance.get_run_by_id(run_id)
        going = run is not None and not run.is_finished
        if state == "killed" and run and going:
            instance.report_run_failed(run, "Its process was killed.")
        if state == "killed" or (state == "idle" and not going):
            store.forget_run(run_id)
