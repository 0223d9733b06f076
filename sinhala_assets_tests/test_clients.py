"""What real apps send to `serve`, and what they need back. The voice is the tiny stand-in for Kokoro."""

import base64
import io
import json
import subprocess
import wave
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile

from sinhala_assets import UserError
from sinhala_assets.serve.guard import as_origin
from sinhala_assets_tests.servers import app_of, serving
from sinhala_assets_tests.support import decoded, new_environment

SPEECH, SITE = "/v1/audio/speech", "http://localhost:5173"
ONE_PART, THREE_PARTS = "අද කාලගුණය හොඳ නිසා මම හෙට ගෙදර යනවා.", "මම. ඔබ. අපි."


@pytest.fixture
def http(kokoro):
    with serving(app_of([kokoro], origins=[SITE])) as client:
        yield client


def ask(http, text="මම", headers=None, **fields):
    return http.post(SPEECH, json={"input": text, "response_format": "pcm"} | fields, headers=headers)


def test_openais_names_and_no_name_mean_the_default_voice(http):
    default = ask(http, voice="hf_alpha").content
    assert [ask(http, voice=name).content for name in ("alloy", "Nova", "marin", "", None)] == [default] * 5
    assert ask(http, voice="hm_psi").content != default
    assert ask(http, voice="aloy").status_code == 400


def test_open_webui_gets_its_lists(http):
    assert http.get("/v1/audio/voices").json()["voices"][0] == {"id": "hf_alpha", "name": "hf_alpha"}
    assert http.get("/v1/audio/models").json()["models"][0]["id"] == "hf_alpha"


def test_events_carry_the_same_audio(http):
    client = openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none")
    request = {"model": "gpt-4o-mini-tts", "voice": "ash", "input": THREE_PARTS, "response_format": "pcm"}
    with client.audio.speech.with_streaming_response.create(**request, stream_format="sse") as answer:
        assert answer.headers["content-type"] == "text/event-stream"
        *deltas, done = (json.loads(line.removeprefix("data: ")) for line in answer.iter_lines() if line)
    assert ({delta["type"] for delta in deltas}, done["type"]) == (
        {"speech.audio.delta"},
        "speech.audio.done",
    )
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == ask(http, THREE_PARTS).content


@pytest.mark.parametrize(("text", "count"), [("😀", 1), ("...", 3), (" --- ", 3), ("", 0), ("தமிழ்", 5)])
def test_a_text_with_no_words_is_a_short_silence(http, text, count):
    answer = ask(http, text, response_format="mp3")
    samples = decoded(answer.content)[0]
    assert (0 < len(samples) < 12_000, samples.any()) == (True, False)
    assert answer.headers["x-characters-left-out"] == str(count)


def test_what_is_left_out_is_counted(http):
    counts = [ask(http, text).headers["x-characters-left-out"] for text in ("මම, **ඔබ**.", "මම 😀. 😀")]
    assert counts == ["0", "2"]
    assert http.post("/v1/audio/reading", json={"input": "මම த"}).json()["left_out"] == "த"


@pytest.mark.parametrize("text", [ONE_PART, THREE_PARTS, "..."])
def test_a_saved_reply_is_read_whole(http, text, tmp_path):
    for name in ("wav", "flac"):
        saved = ask(http, text, response_format=name).content
        (path := tmp_path / f"saved.{name}").write_bytes(saved)
        samples = soundfile.read(path, dtype="float32")[0]
        assert len(samples) >= 6000
        assert np.array_equal(decoded(saved)[0], samples)
    with wave.open(io.BytesIO((tmp_path / "saved.wav").read_bytes())) as file:
        assert len(file.readframes(file.getnframes())) == 2 * len(samples)
        assert text == THREE_PARTS or file.getnframes() == len(samples)


def test_only_an_allowed_site_may_call(http, kokoro):
    def asks_leave(client, origin):
        wanted = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        return client.options(SPEECH, headers={"origin": origin, **wanted}).status_code

    allowed = ask(http, headers={"origin": SITE, "sec-fetch-site": "cross-site"})
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, SITE)
    assert "x-characters-left-out" in allowed.headers["access-control-expose-headers"]
    other = ask(http, headers={"origin": "http://localhost:5174"})
    assert (other.status_code, "--allow-origin" in other.text) == (403, True)
    assert (asks_leave(http, SITE), asks_leave(http, "http://localhost:5174")) == (200, 400)
    with serving(app_of([kokoro], "s3cret", [SITE])) as keyed:
        assert (asks_leave(keyed, SITE), ask(keyed, headers={"origin": SITE}).status_code) == (200, 401)
    assert [*map(as_origin, ("HTTP://Localhost:80/", "https://a.example:443", "*"))] == [
        "http://localhost",
        "https://a.example",
        "*",
    ]
    with pytest.raises(UserError, match="with no path"):
        as_origin("localhost:5173")


def test_a_container_gets_in_or_a_remedy_that_works(http, kokoro):
    assert ask(http, headers={"host": "host.docker.internal:8000"}).status_code == 200
    refused = ask(http, headers={"host": "tts:8000"})
    assert (refused.status_code, "SINHALA_ASSETS_API_KEY" in refused.text) == (403, True)
    with serving(app_of([kokoro], "s3cret")) as keyed:
        assert ask(keyed, headers={"host": "tts:8000", "authorization": "Bearer s3cret"}).status_code == 200


@pytest.mark.large
def test_pipecat_and_livekit_get_the_whole_speech(http, tmp_path):
    python = new_environment(tmp_path / "agents", "pipecat-ai[openai]", "livekit-plugins-openai")
    script = Path(__file__).with_name("agent_clients.py")
    command = [python, "-P", script, f"{http.base_url}/v1", THREE_PARTS]
    counts = json.loads(subprocess.check_output(command))
    wanted = len(ask(http, THREE_PARTS).content) / 2
    assert list(counts.values()) == pytest.approx([wanted] * 7, abs=2400), counts
