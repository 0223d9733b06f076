"""The UI as a person uses it: first `sinhala-assets ui`, then plain `dagster dev` on the same history."""

import re
import shutil
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.project import CONVERSION, background, free_port, listening, wait_for
from sinhala_assets_tests.support import PROGRAM, ROOT, flip_bit

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)


@contextmanager
def served(browser, command, folder):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with background([*command, "--port", str(port)], folder / "ui.log", cwd=folder):
        wait_for(lambda: listening(port), "the UI")
        page = browser.new_page(base_url=address, viewport={"width": 1800, "height": 1000})
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.add_init_script("localStorage.setItem('communityNux', '1')")  # the newsletter pop-up
        yield page
        page.close()


def test_materialize_then_find_lineage_schedule_and_check_history(project, hub, stand_in, tmp_path):
    # With a Hub source and nothing built, the sensor waits; and this schedule is seldom due.
    hub.commit_folder(stand_in)
    project.set(source=REPO, cron="0 0 29 2 *", write_pt=False)
    project.with_corpus("මම ගෙදර යනවා")
    project.warm()
    (tmp_path / "data").symlink_to(project.root)
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, tmp_path)

    def ended(status):
        return [run for run in project.instance.get_runs() if run.status.value == status]

    def launch(page, button):
        """A click that lands while the page is still loading is lost."""
        before = len(project.instance.get_runs())
        for _ in range(4):
            page.get_by_role("button", name=button).click()
            for _ in range(50):
                page.wait_for_timeout(200)
                if len(project.instance.get_runs()) > before:
                    return
        pytest.fail(f"{button} launched nothing")

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        with served(browser, [*PROGRAM, "ui"], tmp_path) as page:
            # Switched off, or it would mend the file that this test breaks.
            page.goto("/locations/sinhala_assets.definitions/sensors/local_changes")
            page.locator("label:has(input:checked)").first.click()
            wait_for(
                lambda: any(s.status.value == "STOPPED" for s in project.instance.all_instigator_state()),
                "the sensor to stop",
            )
            page.goto("/locations/sinhala_assets.definitions/jobs/convert_indicf5")
            page.get_by_text("conversion", exact=True).first.wait_for()
            launch(page, "Materialize all")
            wait_for(lambda: ended("SUCCESS"), "the run")
            flip_bit(project.store.published("indicf5_snapshot").path)
            page.goto("/assets/indicf5_snapshot?view=checks&checkDetail=checksum")
            launch(page, re.compile(r"Execute$"))
            wait_for(lambda: ended("FAILURE"), "the check to fail")

        with served(browser, [sys.executable, "-m", "dagster", "dev"], tmp_path) as page:
            page.goto("/assets/indicf5_snapshot?view=checks&checkDetail=checksum")
            page.get_by_text("Execution history").click()
            for result in ("Passed", "Failed"):
                expect(page.get_by_role("row").filter(has_text=result)).to_have_count(1)
            page.goto("/assets/ema_checkpoint?view=lineage&lineageDepth=2")
            # The graph shortens long names.
            for name in (*CONVERSION, "indicf5_upstream", "sinhala_corpus"):
                expect(page.get_by_text(name if len(name) < 20 else name[:10]).first).to_be_attached()
            page.goto("/automation")
            expect(page.get_by_text("upstream_changes")).to_be_visible()
            page.goto("/assets/sinhala_vocab")
            page.get_by_placeholder("Filter metadata keys").fill("frequency")
            page.get_by_text("Show Markdown").click()
            expect(page.get_by_alt_text("plot")).to_have_js_property("naturalWidth", 760)
