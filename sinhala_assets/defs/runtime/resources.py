"""The resource `pipeline`, whose launchpad form is derived from the settings model."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

import dagster as dg

from sinhala_assets.defs.automation.history import clear_ended_runs
from sinhala_assets.defs.runtime.run import Run
from sinhala_assets.errors import UserError
from sinhala_assets.settings import Settings, validated
from sinhala_assets.store import Store
from sinhala_assets.store.migration import migrate


def _config_type(name: str, kind: Any) -> Any:
    if name in ("corpus", "audio"):
        return dg.ScalarUnion(str, [str])
    if name == "corpus_settings":
        return dict
    # The settings model checks these: a name may be a number, and YAML takes 1e-5 for text.
    if name.endswith("_column") or name == "speaker" or kind is float:
        return dg.Any
    choices = get_args(kind)
    return dg.Enum(name.title(), [dg.EnumValue(choice) for choice in choices]) if choices else kind


def _settings_form() -> dict[str, dg.Field]:
    """No field has a default, which the launchpad would fill in and lay over the saved value."""
    form = {}
    for name, field in Settings.model_fields.items():
        about = f"{field.description} Default: {field.default!r}."
        form[name] = dg.Field(_config_type(name, field.annotation), is_required=False, description=about)
    return form


def _validated(config: dict[str, Any]) -> dict[str, Any]:
    """Dagster calls this before it creates a run, so a bad value launches nothing."""
    data_dir = Path(config["data_dir"]).absolute()
    try:
        changes = validated(config["settings"] or {}, data_dir, "the launchpad")
    except UserError as error:
        # Any other kind of error is shown below a page of Dagster's own stack.
        raise dg.DagsterInvalidConfigError(str(error), [], config) from None  # type: ignore[no-untyped-call]
    return {"data_dir": str(data_dir), "settings": changes}


@dg.resource(description="The data folder, and the settings that its builds are made with.")
def _run(context: dg.InitResourceContext) -> Iterator[Run]:
    assert context.run and context.instance
    store = Store(Path(context.resource_config["data_dir"]))
    run = Run(store, context.run.run_id, context.resource_config["settings"])
    with store.runs.alive(run.id), closing(run):
        migrate(store)
        clear_ended_runs(store, context.instance)
        yield run


def pipeline_resource(data_dir: Path) -> dg.ResourceDefinition:
    """Defines the resource, with that data folder as its default."""
    about = "Changes to settings.toml. They hold for this whole run, and are saved when it succeeds."
    schema = {
        "data_dir": dg.Field(dg.StringSource, str(data_dir), description="The builds and settings.toml."),
        "settings": dg.Field(dg.Noneable(_settings_form()), {}, description=about),
    }
    return _run.configured(_validated, config_schema=schema)
