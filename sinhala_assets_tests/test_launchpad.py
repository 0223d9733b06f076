"""The launchpad's settings: what it offers and refuses, and when they are frozen and saved."""

import json

import dagster as dg
import pytest
from dagster_shared.yaml_utils import load_run_config_yaml

from sinhala_assets.settings import Settings, load_settings
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION


def launchpad(project, text):
    config = load_run_config_yaml(f"resources: {{pipeline: {{config: {{settings: {{{text}}}}}}}}}")
    return dg.validate_run_config(project.repository.get_job("finetune"), config)["resources"]["pipeline"]


def test_the_launchpad_offers_every_setting(project):
    schema = project.defs.resources["pipeline"].config_schema.config_type
    fields = schema.fields["settings"].config_type.inner_type.fields
    assert list(fields) == list(Settings.model_fields)
    assert all(field.description for field in fields.values())
    typed = "learning_rate: 1e-5, validation_share: 0, text_column: 2, corpus: a.txt, write_pt: false"
    assert launchpad(project, typed)["config"]["settings"] == {
        "learning_rate": 1e-5,
        "validation_share": 0,
        "text_column": "2",
        "corpus": [str(project.root / "a.txt")],
        "write_pt": False,
    }


@pytest.mark.parametrize(
    "text",
    [
        "updatse: 3",
        "updates: 0",
        "embedding: fresh",
        "cron: hourly please",
        "cron: 0 0 31 4 *",
        "learning_rate: fast",
        "name: ../x",
    ],
)
def test_the_launchpad_refuses_before_launch(project, text):
    with pytest.raises(dg.DagsterInvalidConfigError) as caught:
        launchpad(project, text)
    assert text.split(":")[0] in str(caught.value)


def test_settings_are_saved_by_any_run_that_succeeds(project, tmp_path):
    project.run()
    (tmp_path / "c.txt").write_text("මම €\n", encoding="utf-8")
    assert project.materialize("sinhala_vocab", settings={"corpus": str(tmp_path / "c.txt")}).ok
    assert project.materialize("ema_checkpoint", settings={"embedding": "sampled"}).ok
    assert project.run(project.sensor()).built == CONVERSION[3:]
    manifest = json.loads(project.current()["manifest.json"])
    assert (manifest["settings"]["embedding"], manifest["tokens"]) == ("sampled", 2637)
    everything = *CONVERSION, "training_dataset", "finetuned_model", "q4nx_pair_report"
    assert project.materialize(*everything, settings={"updates": 7}).ok
    saved = load_settings(project.root)
    assert saved.updates == 7

    # Validated whole, though this selection reads no corpus; and not saved by a run that fails late.
    assert "`corpus`" in project.materialize("q4nx_model", settings={"corpus": "gone.txt"}).error
    assert not project.run(settings={"seed": 5, "q4nx_reference": str(tmp_path / "c.txt")}).ok
    assert load_settings(project.root) == saved


def test_settings_are_frozen_at_the_start_and_an_edit_meanwhile_is_kept(project, hub, stand_in):
    hub.commit_folder(stand_in)
    hub.on_download = lambda: project.set(embedding="reset")
    assert project.run(settings={"source": REPO}).assets["ema_checkpoint"]["embedding"] == "related"
    assert (load_settings(project.root).source, load_settings(project.root).embedding) == (REPO, "reset")
    assert project.run(project.sensor()).assets["ema_checkpoint"]["embedding"] == "reset"


def test_the_report_alone_does_not_publish_a_revision_that_was_never_fetched(on_hub):
    on_hub.set(revision="v2")
    assert on_hub.materialize("q4nx_validation_report").ok
    assert "HTTP 404" in on_hub.failure_of(on_hub.sensor)
