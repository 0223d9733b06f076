"""What the UI shows: sources, staleness, recovery, the launchpad, and checks on stale or damaged records."""

import csv
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
from dagster_shared.yaml_utils import load_run_config_yaml
from safetensors.numpy import save_file

from sinhala_assets.files import sha256_file, stamp
from sinhala_assets.settings import Settings, load_settings
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION
from sinhala_assets_tests.support import IN, edit_tensors, flip_bit

CHECKPOINT_CHECKS = "header_well_formed", "reference_layout", "weights_preserved"


@pytest.fixture
def on_hub(project, hub, stand_in):
    hub.commit_folder(stand_in)
    project.set(source=REPO)
    assert project.run(project.schedule()).ok
    return project


def settled(project):
    return not project.stale() and all("Nothing changed:" in t() for t in (project.sensor, project.schedule))


def pair_config(tmp_path, asset, rows=1):
    pair = {"converted": str(tmp_path / "mine.q4nx"), "reference": str(tmp_path / "official.q4nx")}
    save_file({"q": np.zeros((rows, 5120), "i1")}, pair["converted"])
    save_file({"q": np.zeros((2, 5120), "i1")}, pair["reference"])
    return {"ops": {asset: {"config": pair}}}


def test_sources_are_observed_and_dependents_go_stale(cli, on_hub, hub, stand_in):
    assert settled(on_hub)
    (upstream,) = on_hub.observed("indicf5_upstream")
    assert upstream["commit"] == hub.head
    assert upstream["files"].records[0].data["hash"] == on_hub.store.published("indicf5_snapshot").sha256

    on_hub.with_corpus("මම €")
    on_hub.sensor()
    assert on_hub.stale() == ["sinhala_vocab"]
    assert on_hub.observed("sinhala_corpus")[0]["files"].records[0].data["file"] == "corpus.txt"
    assert cli("run", "--data-dir", on_hub.root).status == 0
    assert settled(on_hub)

    hub.commit({"README.md": b"edited"})
    assert settled(on_hub)
    assert on_hub.observed("indicf5_upstream")[0]["commit"] == hub.head

    edit_tensors(stand_in / "model.safetensors", lambda t: t[IN + "proj_out.bias"].fill(1))
    hub.commit_folder(stand_in)
    assert on_hub.materialize("indicf5_upstream").ok, "the Observe button"
    assert on_hub.stale() == ["indicf5_snapshot"]
    # The sensor builds from the old commit, which must not pass for the new one.
    on_hub.with_corpus("මම")
    assert on_hub.run(on_hub.sensor()).ok
    assert (on_hub.stale(), "left to the schedule" in on_hub.sensor()) == (["indicf5_snapshot"], True)
    assert on_hub.run(on_hub.schedule()).ok
    assert settled(on_hub)


def test_a_rebuild_that_no_tick_has_seen_is_fresh(project):
    project.run()
    project.with_corpus("මම €")
    project.run()
    assert settled(project)


def test_a_reference_on_the_hub_that_is_replaced(on_hub, hub):
    hub.commit({"ref.q4nx": on_hub.store.published("q4nx_model").path.read_bytes()})
    on_hub.set(q4nx_reference=f"hf://{REPO}/ref.q4nx")
    assert on_hub.run(on_hub.schedule()).built == CONVERSION[4:]
    assert settled(on_hub)
    hub.commit({"ref.q4nx": on_hub.store.published("ema_checkpoint").path.read_bytes()})
    assert list(on_hub.run(on_hub.schedule()).failed) == ["q4nx_validation_report.reference_layout"]
    assert "would fail again" in on_hub.failure_of(on_hub.schedule)


def test_green_by_the_next_tick_after_upstream_reverts(on_hub, hub, stand_in):
    sound = (stand_in / "model.safetensors").read_bytes()
    hub.commit({"model.safetensors": sound[:-9]})
    message = on_hub.run(on_hub.schedule()).failed["indicf5_snapshot.header_well_formed"]
    assert (message.startswith(f"hf://{REPO}/model.safetensors"), "again" in message) == (True, False)
    assert "9 bytes missing" in on_hub.failure_of(on_hub.sensor)
    hub.commit({"model.safetensors": sound})
    run = on_hub.run(on_hub.schedule())
    assert (run.ok, run.built, list(run.assets)) == (True, [], CONVERSION)
    assert settled(on_hub)


@pytest.mark.parametrize("mishap", ["source", "check", "event"])
def test_green_by_the_next_tick_after_a_failed_run_by_hand(on_hub, tmp_path, stand_in, mishap):
    if mishap == "source":
        (stand_in / "model.safetensors").write_bytes(b"not weights")
        run = on_hub.run(settings={"source": str(stand_in)})
    elif mishap == "event":
        on_hub.instance.report_runless_asset_event(dg.AssetMaterialization("ema_checkpoint"))
        run = on_hub.materialize("q4nx_pair_report")
    else:
        on_hub.with_corpus("☃")
        run = on_hub.check("sinhala_vocab", "covers_corpus")
        on_hub.set(corpus=[])
    assert not run.ok
    again = on_hub.run(on_hub.sensor())
    assert (again.ok, again.built) == (True, [])
    assert settled(on_hub)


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


def test_checks_of_the_corpus_read_it_as_it_is_now(project):
    project.with_corpus("මම")
    project.run()
    project.with_corpus("මම ☃", "වසර 20")
    failed = project.check("sinhala_vocab", "covers_corpus", "corpus_quality").failed
    assert "☃ (U+2603)" in failed["sinhala_vocab.covers_corpus"]
    assert "digits: 1" in failed["sinhala_vocab.corpus_quality"]


@pytest.mark.parametrize("name", ["corpus.json", "manifest.json", ".build.json"])
def test_no_check_passes_on_a_damaged_record(project, name):
    project.with_corpus("මම")
    path = Path(project.run().assets["sinhala_vocab"]["path"]).with_name(name)
    for text in ("", "{}", '{"format_version": 1, "main": 5}'):
        path.write_text(text)
        failed = project.check("sinhala_vocab", "tokenizer_safe", "covers_corpus", "corpus_quality").failed
        assert [m.startswith(f"{path}: ") and "Materialize sinhala_vocab" in m for m in failed.values()] == [
            True
        ] * 3
        assert project.run(project.sensor()).built == ["sinhala_vocab"]


@pytest.mark.parametrize("rows", [1, 2])
def test_no_check_passes_on_a_pair_whose_file_was_replaced(project, tmp_path, rows):
    project.materialize(
        "q4nx_pair_report", config=(config := pair_config(tmp_path, "q4nx_pair_report", rows))
    )
    save_file({"q": np.ones((2, 5120), "i1")}, tmp_path / "mine.q4nx")
    failed = project.check("q4nx_pair_report", "header_well_formed", "reference_layout").failed
    assert [f"{tmp_path}/mine.q4nx: changed after this report" in m for m in failed.values()] == [True] * 2
    assert project.materialize("q4nx_pair_report", config=config).ok
    assert project.check("q4nx_pair_report", "reference_layout").ok


def test_a_check_names_the_damaged_file_and_a_remedy_that_works(cli, project):
    project.run()
    snapshot, checkpoint = (project.store.published(name) for name in ("indicf5_snapshot", "ema_checkpoint"))
    flip_bit(snapshot.path)
    (message,) = project.check("ema_checkpoint", *CHECKPOINT_CHECKS).failed.values()
    assert message.startswith(f"{snapshot.path}: changed after it was written. Materialize indicf5_snapshot")
    assert cli(*shlex.split(message.split("`")[1])[1:]).status == 0

    (checkpoint.folder / "model.pt").unlink()
    failed = project.check("ema_checkpoint", *CHECKPOINT_CHECKS).failed
    assert [m.startswith(f"{checkpoint.folder}/model.pt: is gone") for m in failed.values()] == [True] * 3
    assert project.materialize("ema_checkpoint").ok


def test_a_checks_description_keeps_a_users_names_as_text(project, tmp_path):
    pair = {"converted": str(tmp_path / "![a](b) **c** _d_ <e> f_g"), "reference": str(tmp_path / "h")}
    run = project.materialize("q4nx_pair_report", config={"ops": {"q4nx_pair_report": {"config": pair}}})
    description = run.checks["q4nx_pair_report.header_well_formed"].description
    assert r"/!\[a](b) \*\*c\*\* \_d\_ \<e> f_g: No such file" in description


def test_damage_that_leaves_the_stamp_alone_is_found_and_repaired(project):
    project.run()
    build = project.store.published("q4nx_model")
    flip_bit(build.path)
    build.state.stamps["model.q4nx"] = stamp(build.path)
    build.save()
    assert "Nothing changed" in project.sensor()
    assert not project.check("q4nx_model", "header_well_formed").ok
    assert project.run(project.sensor()).built == ["q4nx_model"]


def test_the_safetensors_library_is_asked_too(project, monkeypatch):
    project.run()
    build = project.store.published("q4nx_model")
    build.path.write_bytes(build.path.read_bytes() + b"x")
    build.state.files["model.q4nx"] = sha256_file(build.path)
    build.save()
    # A reader of ours that had grown lax.
    monkeypatch.setattr(
        "sinhala_assets.weights.header._covered_bytes", lambda h: max(h.ranges.values())[1] + 1
    )
    assert "refused by the safetensors library" in project.check("q4nx_model", "header_well_formed").error


def test_tables_are_narrow_and_a_file_has_every_row(project):
    corpus = project.with_corpus(*(f"{'ක' * 70}\u200b ශ්\u200dරී {'ම' * n}" for n in range(1, 31)))
    run = project.run()
    assert run.table("sinhala_vocab", "repair: invisible character (10 of 30)")[0] == {
        "file": "corpus.txt",
        "line": 1,
        "text": f"…{'ක' * 11}<U+200B> ශ්\u200dරී ම",
        "repaired": f"…{'ක' * 12} ශ්\u200dරී ම",
    }
    with open(run.assets["sinhala_vocab"]["all repairs and findings"], encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["file"], int(row["line"])) for row in rows] == [(str(corpus), n) for n in range(1, 31)]


def test_a_message_names_the_setting_in_the_ui_and_the_flag_in_a_shell(cli, project, stand_in):
    (stand_in / "checkpoints/vocab.txt").unlink()
    assert "Set `base_vocab` to" in project.run().error
    assert "Set --base-vocab to" in cli("run", "--data-dir", project.root).err


def test_a_path_that_is_not_utf_8(cli, project, tmp_path):
    folder, before = tmp_path / "texts", (project.root / "settings.toml").read_bytes()
    folder.mkdir()
    (path := folder / os.fsdecode(b"caf\xe9.txt")).write_text("මම 1\n", encoding="utf-8")
    for flags in (["--data-dir", project.root, "--corpus", path], ["--data-dir", path.with_suffix("")]):
        result = cli("run", *flags)
        assert (result.status, "caf\\udce9" in result.err, "ename" in result.err) == (1, True, True)
    assert (project.root / "settings.toml").read_bytes() == before
    # Inside a folder it is never saved as a setting, so it can be read.
    assert project.run(settings={"corpus": str(folder)}).table("sinhala_vocab", "files")[0]["rows"] == 1
    assert settled(project)


def test_the_demo_stays_off_the_hub_and_keeps_a_remembered_audio(cli, hub, in_process, tmp_path):
    from sinhala_assets.defs.project import build_definitions
    from sinhala_assets.defs.runtime.launch import open_instance
    from sinhala_assets.demo.inputs import prepare_demo
    from sinhala_assets.demo.stand_in import write_stand_in
    from sinhala_assets_tests.project import Run
    from sinhala_assets_tests.support import TINY

    demo = tmp_path / "my data/demo"
    place = "--demo", "--data-dir", demo.parent
    write_stand_in(demo / "stand-in", TINY)
    prepare_demo(demo)
    (demo / "settings.toml").write_text('corpus = "corpus.txt"\nupdates = 1\nwrite_pt = false\n')
    with open_instance(demo / "dagster") as instance:
        defs = build_definitions(demo)
        converted, trained = (
            Run(defs.resolve_job_def(job).execute_in_process(instance=instance))
            for job in ("convert_indicf5", "finetune")
        )
    following = shlex.split(converted.assets["ema_checkpoint"]["next"])
    assert following == ["sinhala-assets", "finetune", *map(str, place)]
    speak = shlex.split(trained.assets["finetuned_model"]["next"])[1:]
    assert cli(*speak, "--steps", 1, "--output", tmp_path / "out.wav").status == 0

    mine = shutil.copytree(demo / "audio", tmp_path / "mine")
    assert cli("finetune", *place, "--audio", mine).status == cli(*following[1:]).status == 0
    assert load_settings(demo).audio == str(mine)

    (demo / "settings.toml").write_text(f'source = "{REPO}"')
    assert "never asks the Hub" in cli("run", *place).err
    assert not hub.requests


def test_an_excerpt_shows_what_was_found_and_files_can_be_told_apart(project, tmp_path):
    filler = "මම ගෙදර යනවා " * 30
    for batch, row in (("one", f"අ\u0dcfවා {filler} Google {filler} 1948 {filler}"), ("two", "ඔබ 7")):
        (tmp_path / batch).mkdir()
        (tmp_path / batch / "metadata.csv").write_text(f"0001|{row}\n", encoding="utf-8")
    run = project.run(settings={"corpus": [str(tmp_path / "one"), str(tmp_path / "two")]})
    (latin,), digits = (
        run.table("sinhala_vocab", f"finding: {k}") for k in ("Latin text (1 of 1)", "digits (2 of 2)")
    )
    assert ("Google" in latin["text"], "1948" in digits[0]["text"]) == (True, True)
    names = ["one/metadata.csv", "two/metadata.csv"]
    for rows in (digits, run.table("sinhala_vocab", "files")):
        assert [row["file"] for row in rows] == names
    assert [row.data["file"] for row in project.observed("sinhala_corpus")[0]["files"].records] == names
    assert "first at one/metadata.csv line 1" in run.failed["sinhala_vocab.corpus_quality"]


def test_a_long_path_leaves_room_for_the_cause(project, tmp_path):
    (folder := tmp_path / ("a long folder name " * 8)).mkdir()
    (folder / "own.txt").write_text("no space first\n")
    run = project.run(settings={"vocab": str(folder / "own.txt")})
    check, (failure,) = run.checks["sinhala_vocab.tokenizer_safe"], run.result.get_step_failure_events()
    for shown in (
        check.description,
        check.metadata["result"].value,
        failure.step_failure_data.user_failure_data.description,
    ):
        assert shown.startswith("…/own.txt: line 1 is not a single space")
    assert str(folder / "own.txt") in run.failed["sinhala_vocab.tokenizer_safe"]


def test_the_voices_page_leads_to_that_very_voice(tuned, cli, tmp_path):
    def export(**config):
        return tuned.run(job="export", config={"ops": {"sinhala_voice": {"config": config}}}).assets[
            "sinhala_voice"
        ]

    shown = export(update=2)
    assert (shown["try it"], ["--update=2" in shown[key] for key in ("speak", "next")]) == (
        "http://127.0.0.1:3100/try",
        [True, True],
    )
    assert "at update 2" in cli(*shlex.split(shown["speak"])[1:], "--show").err
    shown = export(update=2, output=str(folder := tmp_path / "my voice"))
    assert (shown["export folder"], shlex.split(shown["next"])[1:]) == (
        str(folder),
        ["serve", "--voice", str(folder)],
    )


def test_a_cancelled_fine_tune_ends_on_what_was_saved(tuned, monkeypatch):
    def terminate(*_):
        tuned.instance.report_run_canceling(tuned.instance.get_runs()[0])
        raise dg.DagsterExecutionInterruptedError

    monkeypatch.setattr("sinhala_assets.train.training.train", terminate)
    error, run = tuned.train(updates=9).error, tuned.instance.get_runs()[0]
    resume = tuned.store.command("finetune", "--name=default")
    assert (error, run.status.value) == (
        f"Cancelled. The fine-tune is saved at update 4. `{resume}` resumes it.",
        "CANCELED",
    )
    events = [entry.dagster_event for entry in tuned.instance.all_logs(run.run_id) if entry.dagster_event]
    errors = [getattr(event.event_specific_data, "error", None) for event in events]
    assert ([error.stack for error in errors if error], hasattr(sys, "tracebacklimit")) == ([[]], False)
