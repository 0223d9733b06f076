"""The resource that every asset gets: the data folder, and its run's settings and builds."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.defs.runtime.internals import mute_warnings_of_missing_checks
from sinhala_assets.defs.runtime.metadata import result_metadata, with_short_paths
from sinhala_assets.errors import CircumstanceError, DamagedError, UserError, explained
from sinhala_assets.files import log
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.names import CHECKPOINT, CONVERSION, FINETUNED, REPORT, SNAPSHOT
from sinhala_assets.records import Contents
from sinhala_assets.settings import Settings, load_settings, save_settings, validated
from sinhala_assets.store import Build, BuildPlan, Store
from sinhala_assets.train.backup import restore
from sinhala_assets.train.own_settings import own_settings

# On a run that would fail again with the same inputs.
NO_RETRY_TAG = "sinhala_assets/will_not_heal"
# On a run that a command of ours executes in its own process.
COMMAND_TAG = "sinhala_assets/command"
Events = Iterator[Any]


class Run:
    """One run's state. Its first step validates and freezes the settings, and its last saves `changes`."""

    settings: Settings

    def __init__(self, store: Store, run_id: str, changes: Mapping[str, Any]) -> None:
        self.store = store
        self.id = run_id
        self._changes = changes
        self._conversion_lock: ExitStack | None = None
        self._is_last_step = False
        self.cancelled = ""

    @contextmanager
    def working(self, context: dg.AssetExecutionContext) -> Iterator[None]:
        """Surrounds the body of an asset. A UserError becomes a failure that shows just its message."""
        step = context.op_def.name
        try:
            with _logging_to(context.log):
                # One conversion at a time, so that each starts from the settings that the last one saved.
                if step in CONVERSION and not self._conversion_lock:
                    self._conversion_lock = ExitStack()
                    self._conversion_lock.enter_context(self.store.conversion_lock())
                if step == FINETUNED:
                    self.close()  # training can take days
                self._freeze(context)
                yield
                self.finish(context, step)
        except (UserError, OSError) as caught:
            mute_warnings_of_missing_checks()
            error = explained(caught)
            raise failure(context, str(error), isinstance(error, CircumstanceError | DamagedError)) from None
        except dg.DagsterExecutionInterruptedError as interruption:
            # Dagster would record Ctrl-C as a failure.
            if COMMAND_TAG in context.run.tags:
                context.instance.add_run_tags(self.id, {COMMAND_TAG: "interrupted"})
                context.instance.report_run_canceling(context.run)
            run = context.instance.get_run_by_id(self.id)
            if not run or run.status != dg.DagsterRunStatus.CANCELING:
                raise
            # Dagster would show the step as failed. It ends quietly, and `end_if_cancelled` ends the run.
            notes = getattr(interruption, "__notes__", ["No finished file was changed."])
            self.cancelled = " ".join(["Cancelled.", *notes])
            mute_warnings_of_missing_checks()

    def close(self) -> None:
        """Lets the next conversion have its turn."""
        if self._conversion_lock:
            self._conversion_lock.close()
        self._conversion_lock = None

    def _freeze(self, context: dg.AssetExecutionContext) -> None:
        with self.store.runs.editing(self.id) as state:
            if state.settings is None:
                if FINETUNED in steps_of(context):
                    self._restore_backups(context)
                    state.own = own_settings(self.store, self._changes)
                settings = load_settings(self.store.root, self._changes, state.own)
                # A run may not read all that it is given, and must not save a path that leads nowhere.
                settings.require_paths(self._changes)
                if "architecture" in self._changes:
                    load_architecture(settings.architecture)
                state.settings = settings.model_dump(exclude_unset=True)
                state.has_changes = dict(settings) != dict(load_settings(self.store.root))
        self.settings = Settings(**state.settings)
        self._is_last_step = steps_of(context) <= {*state.done, context.op_def.name}

    def _restore_backups(self, context: dg.AssetExecutionContext) -> None:
        """Of the fine-tune, and of the one that it is to start from."""
        settings = load_settings(self.store.root, self._changes)
        ops: Any = context.run.run_config.get("ops") or {}
        parent = ((ops.get(FINETUNED) or {}).get("config") or {}).get("from")
        for name in filter(None, (settings.name, parent)) if settings.backup else ():
            # Not its parents: on a drive that is not mounted, the backup would end with the machine.
            Path(settings.backup).mkdir(exist_ok=True)
            validated({"name": name}, self.store.root, "the fine-tune")
            restore(self.store, name, Path(settings.backup, name))

    def finish(self, context: dg.AssetExecutionContext, step: str) -> None:
        """Marks a step as done, and saves the settings after the last. Steps may run in several processes."""
        with self.store.runs.editing(self.id) as state:
            state.done.append(step)
        if set(state.done) >= steps_of(context):
            self.publish_and_save()

    def publish_and_save(self, for_finetune: bool = False) -> None:
        """Publishes the run's conversion and saves its settings, so that the two stay in step.

        Settings are saved only once, or a long run would undo later edits.
        """
        self._move_current()
        state = self.store.runs.read(self.id)
        changes = dict(self._changes)
        own = state.own if for_finetune else {}
        if for_finetune:
            # The fine-tune records its speakers. In settings.toml they would pass to the next new one.
            own.pop("speaker", None)
            changes.pop("speaker", None)
        saved = save_settings(self.store.root, changes, own) if (changes or own) and not state.saved else []
        if saved:
            log.info("Saved for later runs, in settings.toml: %s", ", ".join(saved))
        with self.store.runs.editing(self.id) as state:
            state.saved = True

    def request_publication(self, context: dg.AssetExecutionContext, with_settings: bool = False) -> None:
        """Moves `current` to the conversion that has passed: now, or when its settings are saved."""
        before = self.store.publication()
        # A run that did not look upstream has not fetched the revision that the settings now name.
        same = SNAPSHOT not in steps_of(context) and self.keys().get(SNAPSHOT) == before.builds.get(SNAPSHOT)
        with self.store.runs.editing(self.id) as state:
            state.to_publish = before.revision if same else self.settings.revision
        if not with_settings and (state.saved or not state.has_changes):
            self._move_current()

    def _move_current(self) -> None:
        with self.store.runs.editing(self.id) as state:
            revision = state.to_publish
            state.to_publish = None
        if revision is not None:
            with self.store.lock():
                needs_q4nx = REPORT in state.builds
                self.store.publish(self.keys(published=not needs_q4nx), revision, needs_q4nx)
                for asset in CONVERSION:
                    self.store.prune(asset, self.settings.keep_builds)

    def keys(self, published: bool = False) -> dict[str, str]:
        """Returns each asset's build key: this run's, else the published one if asked, else the latest."""
        earlier = self.store.latest() | (self.store.publication().builds if published else {})
        return earlier | self.store.runs.read(self.id).builds

    def input(self, asset: str, published: bool = False) -> Build:
        """Returns an input's build. It refuses one that has not passed, since Dagster does not."""
        build = self.store.read(asset, self.keys(published).get(asset))
        if not build.is_usable:
            raise UserError(build.path, f"{asset} has not passed its checks", self.store.remedy(asset))
        return build

    def optional_input(self, asset: str) -> Build | None:
        """Returns an input's published or newer build, or None if it has none that has passed."""
        build = self.store.find(asset, self.keys(published=True).get(asset))
        return self.store.verified(build) if build and build.is_usable else None

    def has_made(self, build: Build) -> bool:
        """Says whether this run built or reused a build, and so has just compared it with its inputs."""
        return self.store.runs.read(self.id).builds.get(build.asset) == build.key

    def require_recipe(self, build: Build, recipe: dict[str, Any]) -> None:
        """Refuses a build that was made with another recipe."""
        if changed := build.plan.differences(recipe):
            cause = f"the {' and '.join(changed)} changed after it was made"
            raise UserError(build.path, cause, self.store.remedy(build.asset))

    def build(
        self, make_plan: Callable[[], BuildPlan], write: Callable[[Path], Contents]
    ) -> tuple[Build, bool]:
        """Finds or writes the build for a plan. Returns it, and whether it was reused."""
        plan = make_plan()

        def write_and_compare(folder: Path) -> Contents:
            contents = write(folder)
            if make_plan() != plan:
                raise CircumstanceError(plan.asset, "an input changed while it was being read", "Run again")
            return contents

        log.info("Building %s", plan.asset)
        with self.store.asset_lock(plan.asset):
            build, reused = self.store.get_or_build(plan, write_and_compare)
            with self.store.lock():
                self.record(build, reused)
        return build, reused

    def record(self, build: Build, reused: bool) -> None:
        """Makes a build the latest of its asset, and this run's own."""
        self.store.set_latest(build)
        with self.store.runs.editing(self.id) as state:
            state.builds[build.asset] = build.key
            if reused:
                state.reused.append(build.asset)

    def notice(self, text: str) -> str:
        """Logs a line, and returns it for the asset's page."""
        log.info(text)
        return text

    def result(self, text: str) -> str:
        """Keeps a line for the end of a command, if this is the run's last step. Otherwise it is a notice."""
        if not self._is_last_step:
            return self.notice(text)
        with self.store.runs.editing(self.id) as state:
            state.results.append(text)
        return text


# The annotation of an asset's parameter `pipeline`.
Pipeline = dg.ResourceParam[Run]


@dg.success_hook(required_resource_keys={"pipeline"})
def end_if_cancelled(context: dg.HookContext) -> None:
    """Passes on an interruption between two steps, where Dagster takes it for no step's failure."""
    if message := context.resources.pipeline.cancelled:
        # The log would end on a stack trace. The process ends with its run, so this is not undone.
        sys.tracebacklimit = 0
        raise dg.DagsterExecutionInterruptedError(message)


def steps_of(context: dg.AssetExecutionContext) -> set[str]:
    """Returns the names of the steps that the run executes."""
    return set(context.run.step_keys_to_execute or context.job_def.graph.node_dict)


def is_finetune(context: dg.AssetExecutionContext) -> bool:
    """Says whether the run converts only in order to fine-tune, with no q4nx file."""
    return {CHECKPOINT, FINETUNED} <= steps_of(context) and REPORT not in steps_of(context)


def failure(context: dg.AssetExecutionContext, message: str, may_retry: bool) -> dg.Failure:
    """Returns the exception that fails a step with just a message, and tells the ticks whether to retry."""
    if not may_retry:
        context.instance.add_run_tags(context.run.run_id, {NO_RETRY_TAG: "true"})
    return dg.Failure(with_short_paths(message), result_metadata(message), allow_retries=False)


@contextmanager
def _logging_to(run_log: logging.Logger) -> Iterator[None]:
    """Shows our progress and warnings in the run's log."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, record.getMessage())

    log.setLevel(logging.INFO)
    handler = Forward()
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
