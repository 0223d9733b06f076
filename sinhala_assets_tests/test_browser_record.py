"""The recording page in Chromium, with a file for its microphone."""

import numpy as np
import pytest
import soxr
from playwright.sync_api import expect

from sinhala_assets.audio.activity import find_activity, trimmed
from sinhala_assets.audio.io import read_clip
from sinhala_assets.text.parts import sentence_key
from sinhala_assets_tests.browsers import chromium
from sinhala_assets_tests.recordings import TEXTS, write
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import speech_like, write_clip
from sinhala_assets_tests.test_record import app_for, prompts_in

pytestmark = [pytest.mark.browser, pytest.mark.filterwarnings("ignore:coroutine 'BaseEventLoop")]
RATE, PAUSE = 48000, 2.5
# Presses Space as a hasty reader would: only once the speech has begun, and again as soon as it stops.
READER = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await open(wanted);
  window.settings = stream.getTracks()[0].getSettings();
  return stream;
};
const Node = AudioWorkletNode;
const press = () => document.dispatchEvent(new KeyboardEvent("keydown", { code: "Space" }));
window.AudioWorkletNode = class extends Node {
  constructor(context, ...rest) {
    super(context, ...rest);
    let left = null;
    this.port.addEventListener("message", ({ data }) => {
      if (left === null && window.lengths.length && Math.max(...data) > 0.02) {
        left = window.lengths.shift() * context.sampleRate;
        press();
      } else if (left !== null && (left -= data.length) <= 0 && left > -data.length) {
        press();
      } else if (left < -context.sampleRate) left = null;
    });
  }
};
"""


def microphone(path, clips):
    """Chromium's flags to hear the clips once, with a pause before each."""
    noise = 1e-4 * np.random.default_rng(0).standard_normal(int(PAUSE * RATE))
    write_clip(path, np.concatenate([part for clip in clips for part in (noise, clip)] + [noise] * 4), RATE)
    fake = "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={path}%noloop"
    return "--use-fake-ui-for-media-stream", *fake


def open_page(browser, http, clips):
    page = browser.new_page(base_url=str(http.base_url), viewport={"width": 360, "height": 700})
    page.add_init_script(f"window.lengths = {[len(clip) / RATE for clip in clips]};{READER}")
    page.goto("/")
    expect(page.get_by_role("status")).to_contain_text("turn the microphone on")
    return page


def test_a_hasty_reader_loses_no_syllable_and_no_take(top, kokoro, tmp_path):
    clips = [speech_like(1, seed, rate=RATE, edges=0) for seed in range(2)]
    corpus = write(top / "sentences.txt", *TEXTS)
    first, second, third = prompts_in(corpus)
    flags = microphone(tmp_path / "microphone.wav", clips)
    with chromium(*flags) as browser, serving(app_for(corpus, top / "wavs", kokoro)) as http:
        page = open_page(browser, http, clips)
        status, sentence = page.get_by_role("status"), page.locator("#sentence")
        # The second take finds the server gone.
        page.route(f"**/takes/{second.id}*", lambda route: route.abort())
        page.keyboard.press("Space")
        expect(status).to_contain_text("The take is not saved. The server does not answer", timeout=60_000)
        expect(sentence).to_have_text(second.text)
        page.unroute_all()
        page.keyboard.press("Space")
        expect(sentence).to_have_text(third.text)
        switches = page.evaluate(
            "[settings.echoCancellation, settings.noiseSuppression, settings.autoGainControl]"
        )
        assert switches == [False] * 3
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        for key, address in (("p", f"/takes/{second.id}"), ("h", "/v1/audio/speech")):
            with page.expect_response(f"**{address}") as answer:
                page.keyboard.press(key)
            assert answer.value.ok
        for key, shown in (("r", second), ("b", first), ("s", third)):
            page.keyboard.press(key)
            expect(sentence).to_have_text(shown.text)
        page.reload()
        expect(sentence).to_have_text(third.text)
        expect(page.locator("#progress")).to_contain_text("Sentences recorded: 2.")
    for prompt, clip in zip((first, second), clips, strict=True):
        samples, rate = read_clip(top / f"wavs/{prompt.id}.wav")
        activity = find_activity(samples, rate)
        assert (activity.start > 0.1, activity.end < len(samples) / rate - 0.1) == (True, True)
        assert activity.end - activity.start == pytest.approx(1, abs=0.1)
        assert trimmed(samples, rate, activity.start, activity.end, 0).std() == pytest.approx(
            clip.std(), rel=0.1
        )


def test_a_refused_microphone_is_explained(top, kokoro):
    app = app_for(write(top / "sentences.txt", *TEXTS), top / "wavs", kokoro)
    with (
        chromium("--use-fake-device-for-media-stream", "--deny-permission-prompts") as browser,
        serving(app) as http,
    ):
        page = open_page(browser, http, [])
        page.keyboard.press("Space")
        expect(page.get_by_role("status")).to_contain_text("The browser may not use the microphone. Allow it")


@pytest.mark.large
def test_the_audit_keeps_twenty_real_sentences(cli, shared, top, kokoro, tmp_path):
    rows = [line.split("|") for line in (shared / "speech/metadata.csv").read_text().splitlines()]
    files = {path.stem: path for path in (shared / "speech").rglob("*.*")}
    single = [(files[name], text) for name, text in rows if 25 < len(text) < 50 and "." not in text[:-1]][:20]
    corpus = write(top / "sentences.txt", *(text for _, text in single))
    speech = {}
    for path, text in single:
        samples, rate = read_clip(path)
        found = find_activity(samples, rate)
        spoken = soxr.resample(trimmed(samples, rate, found.start, found.end, 0), rate, RATE)
        speech[sentence_key(text)] = 0.5 * spoken / np.abs(spoken).max()
    clips = [speech[sentence_key(prompt.text)] for prompt in prompts_in(corpus)]
    flags = microphone(tmp_path / "microphone.wav", clips)
    with chromium(*flags) as browser, serving(app_for(corpus, top / "wavs", kokoro)) as http:
        page = open_page(browser, http, clips)
        page.keyboard.press("Space")
        expect(page.locator("#progress")).to_contain_text("Sentences recorded: 20.", timeout=240_000)
    result = cli(
        "audit", "--data-dir", tmp_path / "data", "--corpus", top / "wavs/metadata.csv", "--json"
    ).json
    assert (result["rows"], result["kept"], result["flagged"]) == (20, 20, [])
    for prompt, clip in zip(prompts_in(corpus), clips, strict=True):
        samples, rate = read_clip(top / f"wavs/{prompt.id}.wav")
        found = find_activity(samples, rate)
        assert found.end - found.start == pytest.approx(len(clip) / RATE, abs=0.25)
