"""The page of a q4nx pair says what its run found."""

import csv
import re
from pathlib import Path

import pytest
from safetensors.numpy import save_file

from sinhala_assets.serve.pages import pages_app
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import normal

PAIR = "q4nx_pair_report"


@pytest.fixture
def pair(cli, tmp_path):
    """Packs three matrices as the converted file, and returns the run's config."""
    source = {
        name: normal(64, 256, seed=seed) for seed, name in enumerate(("a.weight", "b.weight", "c.weight"))
    }
    save_file(source, tmp_path / "source.safetensors")
    assert (
        cli("pack", "--input", tmp_path / "source.safetensors", "--output", tmp_path / "official.q4nx").status
        == 0
    )

    def pack(*flags, wrong=(), with_source=True):
        save_file(source | {name: normal(64, 256, seed=9) for name in wrong}, tmp_path / "mine.safetensors")
        assert (
            cli(
                "pack", "--input", tmp_path / "mine.safetensors", "--output", tmp_path / "mine.q4nx", *flags
            ).status
            == 0
        )
        config = {"converted": str(tmp_path / "mine.q4nx"), "reference": str(tmp_path / "official.q4nx")}
        config |= {"source": str(tmp_path / "source.safetensors")} if with_source else {}
        return {"ops": {PAIR: {"config": config}}}

    return pack


@pytest.mark.parametrize(
    ("flags", "wrong", "statuses"),
    [
        ((), ["a.weight", "c.weight"], {"a.weight": "does not decode", "c.weight": "does not decode"}),
        (("--flavour", "q4_0"), [], dict.fromkeys(("a.weight", "b.weight", "c.weight"), "other encoding")),
    ],
)
def test_the_verdict_comes_first_and_every_differing_tensor_is_named(project, pair, flags, wrong, statuses):
    run = project.materialize(PAIR, config=pair(*flags, wrong=wrong, with_source=bool(wrong)))
    page, verdict = run.assets[PAIR], f"FAILED: {len(statuses)} of 3 tensors"
    assert (run.ok, next(iter(page)), page["result"].startswith(verdict)) == (False, "result", True)
    assert {row["tensor"]: row["status"] for row in run.table(PAIR, "differences")} == statuses
    with open(page["all tensors"], encoding="utf-8-sig") as file:
        assert {row["tensor"]: row["status"] for row in csv.DictReader(file)} == {
            "b.weight": "match"
        } | statuses
    assert re.search("</h1>\\s*<h2[^>]*>" + verdict, Path(page["page"]).read_text())


def test_it_says_what_was_compared_and_each_link_opens_its_own_report(project, pair, tmp_path):
    same = project.materialize(PAIR, config=pair(with_source=False)).assets[PAIR]
    assert re.fullmatch("PASSED: all 3 tensors have .* are the same, byte for byte", same["result"])
    run = project.materialize(PAIR, config=(config := pair(wrong=["b.weight"], with_source=False)))
    other = run.assets[PAIR]
    assert re.match("SAME LAYOUT: .* The weights of 1 differ", other["result"])
    assert [(row["tensor"], row["status"]) for row in run.table(PAIR, "differences")] == [
        ("b.weight", "other weights")
    ]
    with serving(pages_app(project.store)) as http:
        earlier, latest = (http.get(made["report"].partition("3100")[2]).text for made in (same, other))
        assert ("byte for byte" in earlier, "A later report has replaced it" in earlier) == (True, True)
        assert ('<h2 class="doubt">SAME' in latest, "<time>" in latest, "out of date" in latest) == (
            True,
            True,
            False,
        )
        assert ("<title>q4nx pair report" in latest, 'href="/pair"' in latest) == (True, True)
        config["ops"][PAIR]["config"]["source"] = str(tmp_path / "absent")
        assert not project.materialize(PAIR, config=config).ok
        assert "A later run failed" in http.get("/pair").text
        assert project.materialize(PAIR).ok
        assert "out of date" not in http.get("/pair").text
        pair()
        assert "Its files have changed" in http.get("/pair").text
        assert http.get("/pair?build=../gone").status_code == 404


def test_materialize_all_keeps_a_failure_red(project, pair):
    assert not project.materialize(PAIR, config=pair(wrong=["a.weight"])).ok
    for _ in range(2):
        run = project.materialize_all()
        assert (run.ok, project.shown(PAIR, "reference_layout")) == (True, "FAILED")
        assert "a.weight" in run.failed[f"{PAIR}.reference_layout"]
    assert project.current()


def test_materialize_all_keeps_a_failed_audit_red(project):
    project.with_corpus("gone|මම ගෙදර", "lost|ඔබ ආවා")
    assert not project.run(job="audit").ok
    assert project.materialize_all().ok
    assert project.shown("corpus_audit", "text_matches_audio") == "FAILED"


def test_a_replaced_file_is_checked_again(project, pair):
    assert project.materialize(PAIR, config=(config := pair(with_source=False))).ok
    assert "evaluated" in project.materialize(PAIR, config=config).checks[f"{PAIR}.reference_layout"].metadata
    pair(wrong=["b.weight"])
    assert f"Materialize {PAIR}." in project.check(PAIR, "reference_layout").error
    # The remedy, as a plain click gives it: with no config.
    run = project.materialize(PAIR)
    assert (run.ok, run.built, "evaluated" in run.checks[f"{PAIR}.reference_layout"].metadata) == (
        True,
        [PAIR],
        False,
    )


def test_the_remedy_for_our_own_flavour_works(cli, project, tmp_path):
    project.run()
    reference = tmp_path / "reference.q4nx"
    cli(
        "pack",
        "--input",
        project.root / "current/model.safetensors",
        "--output",
        reference,
        "--flavour",
        "q4_0",
    )
    project.set(q4nx_reference=str(reference))
    run = project.run()
    assert {row["status"] for row in run.table("q4nx_validation_report", "differences")} == {"other encoding"}
    assert project.run(settings=dict(re.findall(r"`(\w+)` to (\w+)", run.error))).ok
