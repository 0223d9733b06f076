"""The UI as a person uses it: first `sinhala-assets ui`, then plain `dagster dev` on the same history."""

import json
import re
import shutil
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from sinhala_assets.settings import load_settings
from sinhala_assets_tests.browsers import chromium
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION, background, free_port, listening, wait_for
from sinhala_assets_tests.support import PROGRAM, ROOT, flip_bit, normal, save_as

# Dagster, run in this process, finds Playwright's event loop and warns of it.
pytestmark = [pytest.mark.browser, pytest.mark.filterwarnings("ignore:coroutine 'BaseEventLoop")]
expect.set_options(timeout=60_000)
LOCATION = "/locations/sinhala_assets.definitions"


@contextmanager
def served(browser, command, folder):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with background([*command, "--port", str(port)], folder / "ui.log", cwd=folder):
        wait_for(lambda: listening(port), "the UI")
        page = browser.new_page(base_url=address, viewport={"width": 1440, "height": 900})
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.add_init_script("localStorage.setItem('communityNux', '1')")  # the newsletter pop-up
        try:
            yield page
        finally:
            page.screenshot(path=folder / "last page.png")
            page.close()


def launch(project, page, button):
    """Returns the run once it has ended. A click that lands while the page is still loading is lost."""
    before = len(project.instance.get_runs())
    for _ in range(4):
        button.click()
        for _ in range(50):
            page.wait_for_timeout(200)
            if len(project.instance.get_runs()) > before:
                return wait_for(
                    lambda: (run := project.instance.get_runs()[0]).is_finished and run, "the run"
                )
    pytest.fail("the button launched nothing")


def type_config(page, config):
    """Returns the launchpad's own button."""
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_text("data_dir").or_(dialog.get_by_text("settings")).first).to_be_visible()
    dialog.locator(".CodeMirror").last.click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(config)
    page.wait_for_timeout(1500)
    return dialog.get_by_role("button", name="Materialize")


def open_launchpad(page, address):
    page.goto(address)
    page.wait_for_timeout(2000)
    page.get_by_role("button", name=re.compile("Materialize")).first.click(modifiers=["Shift"])


def settings(text):
    return f"resources: {{pipeline: {{config: {{settings: {{{text}}}}}}}}}"


def expect_status(page, asset, *, stale=False, failed=False):
    page.goto(f"/assets/{asset}")
    expect(page.get_by_text(re.compile(" ago$")).nth(1)).to_be_visible()
    page.wait_for_timeout(1000)
    expect(page.get_by_text(re.compile("^Unsynced"))).to_have_count(int(stale))
    expect(page.get_by_text(re.compile("^Failed in"))).to_have_count(int(failed))


def expect_green(page, asset, checks):
    expect_status(page, asset)
    page.get_by_role("link", name="Checks", exact=True).or_(
        page.get_by_role("tab", name="Checks")
    ).first.click()
    expect(page.get_by_text("Succeeded", exact=True)).to_have_count(checks)


def expect_failed_tick_then_stop(project, page, kind, name, cause):
    def state():
        return next((s for s in project.instance.all_instigator_state() if s.instigator_name == name), None)

    def failed():
        ticks = (
            project.instance.get_ticks(state().instigator_origin_id, state().selector_id) if state() else []
        )
        return [tick for tick in ticks if tick.status.value == "FAILURE" and cause in str(tick.error)]

    wait_for(failed, f"a failed tick of {name}")
    page.goto(f"{LOCATION}/{kind}/{name}")
    page.get_by_role("row").filter(has_text="Failure").first.get_by_text("View", exact=True).click()
    expect(page.get_by_role("dialog").get_by_text(cause).first).to_be_visible()
    page.reload()
    page.locator("label:has(input:checked)").first.click()
    wait_for(lambda: state().status.value == "STOPPED", f"{name} to stop")


def the_launchpad_is_typed(project, page):
    open_launchpad(page, f"{LOCATION}/jobs/convert_indicf5")
    page.get_by_role("dialog").locator(".CodeMirror-line").filter(has_text="data_dir").click()
    expect(page.get_by_text("The peak learning rate.")).to_be_attached()
    button = type_config(page, settings("updatse: 3"))
    expect(page.get_by_text("updatse", exact=False).last).to_be_visible()
    expect(button).to_be_disabled()
    type_config(page, settings("cron: hourly please")).click()
    expect(page.get_by_text("no cron schedule").first).to_be_visible()
    assert not project.instance.get_runs()


def sources_make_dependents_stale(project, page, hub, cli):
    page.goto("/assets/indicf5_upstream")
    for text in (hub.head, project.store.published("indicf5_snapshot").sha256, "model.safetensors"):
        expect(page.get_by_text(text).first).to_be_visible()
    expect_status(page, "sinhala_vocab")
    project.with_corpus("මම ගෙදර යනවා", "ඔබ ආවා")
    project.sensor()
    expect_status(page, "sinhala_vocab", stale=True)
    assert cli("run", "--data-dir", project.root).status == 0
    expect_status(page, "sinhala_vocab")


def a_revert_upstream_turns_it_green(project, page, hub):
    sound = hub.commits[hub.head]["model.safetensors"]
    hub.commit({"model.safetensors": sound[:-9]})
    request = project.schedule()
    expect_status(page, "indicf5_snapshot", stale=True)
    project.run(request)
    page.goto("/assets/indicf5_snapshot?view=checks&checkDetail=header_well_formed")
    page.get_by_text("Execution history").click()
    expect(page.get_by_role("row").filter(has_text="Failed")).to_contain_text("9 bytes missing")
    expect_status(page, "ema_checkpoint", stale=True, failed=True)
    project.failure_of(project.sensor)
    page.goto("/assets/indicf5_upstream?view=checks&checkDetail=converts")
    expect(page.get_by_text("9 bytes missing").first).to_be_visible()
    hub.commit({"model.safetensors": sound})
    project.run(project.schedule())
    for asset in ("indicf5_snapshot", "ema_checkpoint"):
        expect_green(page, asset, checks=3)


def a_pair_leaves_our_report_green(project, page, folder):
    pair = {
        side: str(save_as("single", folder / side, {side: normal(1)})) for side in ("converted", "reference")
    }
    page.goto("/assets/q4nx_validation_report")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="/validation").click()
    expect(opened.value).to_have_title("q4nx validation report")
    opened.value.close()
    expect(page.get_by_text("To validate any other file, use q4nx_pair_report")).to_be_visible()
    open_launchpad(page, "/assets/q4nx_pair_report")
    button = type_config(page, json.dumps({"ops": {"q4nx_pair_report": {"config": pair}}}))
    assert launch(project, page, button).is_failure
    page.goto("/assets/q4nx_pair_report")
    expect(page.get_by_text("FAILED: 2 of 2 tensors")).to_be_visible()
    assert project.materialize_all().ok
    page.goto("/assets/q4nx_pair_report?view=checks")
    expect(page.get_by_text("Failed", exact=True).first).to_be_visible()
    expect_green(page, "q4nx_validation_report", checks=2)


@pytest.mark.large
def test_the_ui_tells_the_truth(cli, project, hub, stand_in, tmp_path):
    hub.commit_folder(stand_in)
    hub.outage = 401
    project.set(source=REPO, cron="* * * * *", write_pt=False, corpus=str(tmp_path / "corpus.txt"))
    project.set(pages_port=free_port())
    project.warm()
    (tmp_path / "data").symlink_to(project.root)
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, tmp_path)

    with chromium() as browser:
        with served(browser, [*PROGRAM, "ui"], tmp_path) as page:
            # The daemon makes the failed ticks. After that the test ticks, and need not wait for it.
            expect_failed_tick_then_stop(
                project, page, "sensors", "local_changes", "Check the path in `corpus`"
            )
            project.with_corpus("මම ගෙදර යනවා")
            the_launchpad_is_typed(project, page)
            expect_failed_tick_then_stop(project, page, "schedules", "upstream_changes", "HTTP 401")
            hub.outage = None

            open_launchpad(page, f"{LOCATION}/jobs/convert_indicf5")
            assert launch(project, page, type_config(page, settings("learning_rate: 2e-5"))).is_success
            assert load_settings(project.root).learning_rate == 2e-5
            sources_make_dependents_stale(project, page, hub, cli)
            a_revert_upstream_turns_it_green(project, page, hub)
            a_pair_leaves_our_report_green(project, page, tmp_path)

            flip_bit(project.store.published("q4nx_model").path)
            page.goto("/assets/q4nx_model?view=checks&checkDetail=decodes_to_source")
            assert launch(project, page, page.get_by_role("button", name=re.compile(r"Execute$"))).is_failure
        assert "supersede" not in (tmp_path / "ui.log").read_text().lower()

        with served(browser, [sys.executable, "-m", "dagster", "dev"], tmp_path) as page:
            page.goto("/assets/q4nx_model?view=checks&checkDetail=decodes_to_source")
            page.get_by_text("Execution history").click()
            expect(page.get_by_role("row").filter(has_text="Passed").first).to_be_visible()
            expect(page.get_by_role("row").filter(has_text="Materialize q4nx_model")).to_have_count(1)
            page.goto("/assets/ema_checkpoint?view=lineage&lineageDepth=2")
            # The graph shortens long names.
            for name in (*CONVERSION, "indicf5_upstream", "sinhala_corpus"):
                expect(page.get_by_text(name if len(name) < 20 else name[:10]).first).to_be_attached()
            page.goto("/assets/sinhala_vocab")
            page.get_by_placeholder("Filter metadata keys").fill("frequency")
            page.get_by_text("Show Markdown").click()
            expect(page.get_by_alt_text("plot")).to_have_js_property("naturalWidth", 758)
