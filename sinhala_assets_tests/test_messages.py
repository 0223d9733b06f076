"""What the UI and the commands say: tables, paths, remedies and the commands that come next."""

import csv
import os
import shlex
import shutil

import dagster as dg
import pytest

from sinhala_assets.settings import load_settings
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import settled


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


@pytest.mark.large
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
    assert shown["try it"].startswith("http://127.0.0.1:3100/try?build=")
    assert ["--update=2" in shown[key] for key in ("speak", "next")] == [True, True]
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
    assert (error, run.status.value) == ("", "CANCELED"), "a failed step would be red"
    events = [entry.dagster_event for entry in tuned.instance.all_logs(run.run_id) if entry.dagster_event]
    errors = [getattr(event.event_specific_data, "error", None) for event in events]
    assert "Cancelled. The fine-tune is saved at update 4. Materialize finetuned_model" in str(errors)
    assert [error.stack for error in errors if error] == [[]]


def test_a_long_silence_is_broken(capsys, monkeypatch):
    from sinhala_assets.cli import progress
    from sinhala_assets_tests.project import wait_for

    monkeypatch.setattr(progress, "_MOST_SILENT_SECONDS", 0.05)
    with progress.heartbeat():
        assert wait_for(lambda: capsys.readouterr().err, "a line").startswith("Still working, after 0:0")
