"""Sources make their dependents stale, and the next tick makes them green again."""

import dagster as dg
import pytest

from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION, settled
from sinhala_assets_tests.support import IN, edit_tensors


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
