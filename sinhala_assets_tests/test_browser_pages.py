"""The pages as a person uses them, in Chromium: by keyboard, and at the width of a phone."""

import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from sinhala_assets.audit.decision_file import read_reviews
from sinhala_assets.serve.pages import pages_app
from sinhala_assets.speech.kokoro.model import Model
from sinhala_assets.speech.kokoro.synthesizer import SPEAKERS
from sinhala_assets_tests.browsers import chromium
from sinhala_assets_tests.project import wait_for
from sinhala_assets_tests.servers import app_of, serving

pytestmark = [pytest.mark.browser, pytest.mark.filterwarnings("ignore:coroutine 'BaseEventLoop")]
expect.set_options(timeout=60_000)
MARKUP = '<img src=x onerror="document.title=1"> මම'
IS_PLAYING = "audio => audio.currentTime > 0"


def phone(browser, http):
    page = browser.new_page(base_url=str(http.base_url), viewport={"width": 360, "height": 700})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    return page


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def wait_until_played(page, audio):
    for _ in range(300):
        if audio.evaluate(IS_PLAYING):
            return
        page.wait_for_timeout(100)
    pytest.fail("it did not play")


def reviews_by_keyboard(page, store):
    def decisions():
        return {review.id: (review.decision, review.correction) for review in read_reviews(store)}

    page.goto("/")
    clips, status = page.locator("article"), page.get_by_role("status")
    names = [clip.get_attribute("aria-label") for clip in clips.all()]
    page.keyboard.press("Space")
    wait_until_played(page, clips.first.locator("audio"))
    page.keyboard.type("dkc")
    expect(clips.nth(2).get_by_label("Corrected text")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Enter")
    expect(clips.nth(3)).to_be_focused()
    expect(clips.nth(2)).to_contain_text(f"You keep it with the text {MARKUP}")
    assert decisions() == {names[0]: ("drop", ""), names[1]: ("keep", ""), names[2]: ("keep", MARKUP)}
    assert (page.locator("img").count(), fits(page)) == (0, True)

    # Past the last clip comes the next page. A Sinhala layout has another letter on the key of D.
    with page.expect_navigation():
        clips.nth(3).dispatch_event("keydown", {"key": "ා", "code": "KeyD"})
    expect(page.get_by_text("Clips 5 to 6 of 6")).to_be_visible()
    expect(clips.first).to_be_focused()
    with page.expect_navigation():
        page.keyboard.press("u")
    expect(clips.first).to_have_attribute("aria-label", names[3])
    expect(clips.first).to_be_focused()
    assert [*decisions()] == names[:3]

    page.get_by_label("Your decision").select_option("corrected")
    page.get_by_role("button", name="Filter").click()
    expect(clips).to_have_count(1)
    page.get_by_role("button", name="Correct").click()
    page.get_by_label("Corrected text").fill("...")
    page.keyboard.press("Enter")
    expect(status).to_contain_text("Not saved")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#progress")).to_contain_text("Decided: 2.")
    page.get_by_role("button", name="Undo").click()
    expect(status).to_contain_text("undone")
    assert decisions()[names[2]] == ("keep", MARKUP)


def reviews_by_mouse(page, store):
    def decisions():
        return {review.id: (review.decision, review.correction) for review in read_reviews(store)}

    store.decisions.unlink()
    page.goto("/review?order=read")
    other = page.context.browser.new_page()
    other.goto(page.url)
    clips, status = page.locator("article"), page.get_by_role("status")
    assert [clip.get_attribute("aria-label") for clip in clips.all()] == ["c00", "c01", "c02", "c03"]

    # What is in the box is what is kept, and a refusal stays on its clip.
    keep = clips.first.get_by_role("button", name="Keep", exact=True)
    clips.first.get_by_role("button", name="Correct").click()
    for text in ("  ", "..."):
        clips.first.get_by_label("Corrected text").fill(text)
        keep.click()
        expect(status).to_contain_text("empty" if text.isspace() else "with words")
        assert (decisions(), clips.nth(1).locator("audio").evaluate("audio => audio.paused")) == ({}, True)
    clips.first.get_by_label("Corrected text").fill("ඔබ ආවා")
    keep.click()
    expect(clips.nth(1)).to_be_focused()
    other.locator("article").first.get_by_role("button", name="Keep", exact=True).click()
    expect(other.get_by_role("status")).to_contain_text("another tab")
    expect(other.locator("article").first).to_contain_text("ඔබ ආවා")

    clips.nth(1).get_by_role("button", name="Drop").dblclick(delay=120)
    expect(clips.nth(2)).to_be_focused()
    clips.nth(2).locator("audio").click(position={"x": 22, "y": 17})
    expect(clips.nth(2)).to_be_focused()
    page.keyboard.press("k")
    expect(clips.nth(3)).to_be_focused()
    assert decisions() == {"c00": ("keep", "ඔබ ආවා"), "c01": ("drop", ""), "c02": ("keep", "")}
    assert page.locator("footer").evaluate("footer => getComputedStyle(footer).position") == "static"


def hears_a_text(page):
    page.get_by_label("Text").fill("මිල රු. 5යි. Meta බලන්න")
    expect(page.get_by_role("listitem")).to_have_text(["මිල රුපියල් පහයි.", "මීටා බලන්න"])
    expect(page.get_by_text("Meta as මීටා")).to_be_visible()
    expect(page.get_by_text("stand-in")).to_be_visible()
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_have_text("Done.")
    wait_until_played(page, page.locator("audio"))
    assert fits(page)


@pytest.mark.large
def test_review_evaluation_and_trying(tuned, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sinhala_assets.serve.review.CLIPS_A_PAGE", 4)
    folder = "--data-dir", tuned.root
    saved = cli("evaluate", *folder, "--update", 2, 4, "--steps", 1, "--json").json["page"]
    assert cli("export", *folder, "--update", 2, "--output", tmp_path / "voice").status == 0
    with serving(pages_app(tuned.store)) as http, chromium() as browser:
        reviews_by_keyboard(page := phone(browser, http), tuned.store)

        reviews_by_mouse(page, tuned.store)

        page.get_by_role("link", name="Evaluation").click()
        for address in (page.url, Path(shutil.copy(saved, tmp_path)).as_uri()):
            page.goto(address)
            players = page.locator(".cards").first.locator("audio")
            labels = [player.get_attribute("aria-label").removesuffix(" (best)") for player in players.all()]
            assert labels == ["the real clip", "converted", "default, update 2", "default, update 4"]
            players.last.press("Space")
            wait_until_played(page, players.last)
            assert fits(page)
        page.goto("/evaluation")
        for player in (players.first, players.last):
            player.evaluate("audio => { audio.loop = true; audio.play().catch(() => {}) }")
        expect(players.first).to_have_js_property("paused", True)
        for name, title in (("audit", "Audit of the recordings"), ("validation", "q4nx validation report")):
            page.goto(f"/{name}")
            assert (page.title(), fits(page)) == (title, True)

        page.get_by_role("link", name="Try it").click()
        expect(page.get_by_role("option")).to_have_count(3 + len(SPEAKERS))
        expect(page.get_by_label("Voice")).to_have_value(f"exported to {tmp_path / 'voice'}")
        hears_a_text(page)
        page.reload()
        page.get_by_label("Voice").select_option("default, update 4")
        hears_a_text(page)
        assert page.faults == []


@pytest.mark.large
def test_the_servers_page_asks_for_the_key(voice_folder):
    with serving(app_of([voice_folder], "s3cret")) as http, chromium() as browser:
        (page := phone(browser, http)).goto("/")
        page.get_by_label("API key").fill("s3cret")
        hears_a_text(page)
        assert page.faults == []


def test_the_try_page_plays_as_it_comes_and_stop_keeps_what_was_spoken(kokoro, monkeypatch):
    turns = threading.Semaphore(0)

    def speak(*given, real=Model.speak):
        assert turns.acquire(timeout=60)
        return real(*given)

    app = app_of([kokoro])
    monkeypatch.setattr(Model, "speak", speak)
    with serving(app) as http, chromium() as browser:
        page = phone(browser, http)
        # As on an iPhone.
        page.add_init_script("delete window.MediaSource")
        page.goto("/")
        audio, stop = page.locator("audio"), page.get_by_role("button", name="Stop")
        page.get_by_label("Text").fill("මම ගෙදර යනවා. ඔබ හෙට එනවා. අපි தமிழ் යමු.")
        expect(page.get_by_text("cannot say it: தமிழ்")).to_be_visible()
        page.get_by_role("button", name="Speak").click()
        turns.release()
        expect(audio).to_have_js_property("ended", True)
        first = audio.evaluate("audio => audio.duration")
        turns.release()
        wait_for(lambda: audio.evaluate("audio => audio.currentTime") > first + 0.1, "the second sentence")
        stop.click()
        expect(page.get_by_role("status")).to_have_text("Stopped.")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        assert audio.evaluate("audio => audio.duration") > 1.5 * first
        audio.evaluate("audio => { audio.loop = true; audio.play().catch(() => {}) }")
        stop.click()
        expect(audio).to_have_js_property("paused", True)
        turns.release(9)
        page.get_by_label("Text").fill("ම" * 4097)
        expect(page.get_by_text("The text has 4,097 characters")).to_be_visible()
        assert (page.faults, "None" in page.content()) == ([], False)
