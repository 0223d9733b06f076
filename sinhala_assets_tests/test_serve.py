"""The speech server, through uvicorn and OpenAI's own client."""

import json
import os
import re
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import numpy as np
import openai
import pytest

from sinhala_assets import Voice
from sinhala_assets.serve import streaming
from sinhala_assets.serve.voices import name_of
from sinhala_assets_tests.project import background, free_port, listening, wait_for
from sinhala_assets_tests.servers import app_of, serving
from sinhala_assets_tests.support import PROGRAM, decoded

SPEECH, TEXT = "/v1/audio/speech", "මම ගෙදර යනවා. මිල රු. 250යි."


@pytest.fixture(scope="module")
def folders(trained, tmp_path_factory):
    """Two voices that differ, and take few steps."""
    top = tmp_path_factory.mktemp("voices")
    for name, steps in (("amali", 2), ("කමල්", 3)):
        manifest = shutil.copytree(trained / "exported", top / name) / "manifest.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"steps": steps}))
    return [str(top / name) for name in ("amali", "කමල්")]


@pytest.fixture
def http(folders):
    with serving(app_of(folders)) as client:
        yield client


def official(http, key="none"):
    return openai.OpenAI(base_url=f"{http.base_url}/v1", api_key=key, max_retries=0)


def expected(folder, text, **options):
    return np.clip(Voice.load(folder).speak(text, **options).samples, -1, 1)


def ask(http, text, **options):
    return http.post(SPEECH, json={"input": text, "voice": "amali", "response_format": "pcm"}, **options)


def is_speech_of(pcm, wanted):
    samples = np.frombuffer(pcm, "<i2") / 32768
    return len(samples) == len(wanted) and np.abs(samples - wanted).max() < 1e-4


def has_requests(http, count):
    return wait_for(lambda: http.get("/health").json()["requests"] == count, f"{count} requests", 30)


@pytest.fixture
def gate(http, monkeypatch):
    """Each sentence waits to be let through. `texts` are those that were begun, and `steps` those taken."""
    from sinhala_assets.speech.f5.flow import Flow
    from sinhala_assets.speech.f5.sampler import Sampler

    state = SimpleNamespace(texts=[], turns=[], steps=0, open=threading.Semaphore(0))
    make_item, make_field = Sampler._item, Flow.field

    def item(sampler, prompt, text, *more):
        state.texts.append(text)
        assert state.open.acquire(timeout=30)
        if "වරද" in text:
            raise RuntimeError("out of memory in /a/secret/path")
        return make_item(sampler, prompt, text, *more)

    def field(*given):
        def step(*values):
            state.steps += 1
            return own(*values)

        own = make_field(*given)
        return step

    def perform(voice, script, cancel=None, own=Voice.perform):
        state.turns.append(script)
        return own(voice, script, cancel)

    monkeypatch.setattr(Voice, "perform", perform)
    monkeypatch.setattr(Sampler, "_item", item)
    monkeypatch.setattr(Flow, "field", field)
    yield state
    state.open.release(99)


def test_the_official_client_gets_each_voice_and_format(http, folders):
    speech, wanted = official(http).audio.speech, expected(folders[0], TEXT)
    for name, media_type in {
        "mp3": "mpeg",
        "opus": "ogg",
        "aac": "aac",
        "flac": "flac",
        "wav": "wav",
    }.items():
        answer = speech.create(model="tts-1", voice="amali", input=TEXT, response_format=name)
        samples, codec = decoded(answer.content)
        assert (answer.response.headers["content-type"], codec) == (
            f"audio/{media_type}",
            name.replace("wav", "pcm_s16le"),
        )
        assert 0 <= len(samples) - len(wanted) < 2400
        assert name not in ("flac", "wav") or np.abs(samples - wanted).max() < 1e-4
    assert (
        decoded(speech.create(model="any", voice={"id": "amali"}, input="මම", instructions="x").content)[1]
        == "mp3"
    )
    other = speech.create(model="tts-1", voice="කමල්", input=TEXT, response_format="pcm", speed=1.5)
    assert is_speech_of(other.content, expected(folders[1], TEXT, speed=1.5))
    names = [model.id for model in official(http).models.list()]
    assert names == ["amali", "කමල්"]
    assert "stand-in" in http.get("/v1/audio/voices").json()["about"]["amali"]


def test_a_bad_request_is_refused_in_the_protocols_shape_before_any_speech(http, gate):
    for wrong, param, cause in (
        ({"voice": "amal"}, "voice", "Give one of amali, කමල්"),
        ({"speed": 4.1}, "speed", "from 0.25 to 4"),
        ({"speed": "fast"}, "speed", "a valid number"),
        ({"response_format": "ogg"}, "response_format", "'mp3', 'opus'"),
        ({"stream_format": "ws"}, "stream_format", "'audio'"),
        ({"input": "ම" * 4097}, "input", "limit is 4,096"),
        ({"input": "uu wo f.or hkjd"}, "input", "legacy FM font"),
    ):
        with pytest.raises(openai.BadRequestError) as caught:
            official(http).audio.speech.create(**{"model": "m", "voice": "amali", "input": "මම"} | wrong)
        assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")
        assert cause in caught.value.body["message"]
    bodies = {
        b"{": 400,
        b"[]": 400,
        b"[" * 9999: 400,
        b'{"input": "\\ud800"}': 400,
        b"\xff": 400,
        b" " * 300_000: 413,
    }
    bodies[b'{"input": "a", "voice": "amali", "speed": NaN}'] = 400
    answers = [http.post(SPEECH, content=body) for body in bodies] + [http.get(SPEECH), http.get("/v2")]
    assert [answer.status_code for answer in answers] == [*bodies.values(), 405, 404]
    assert {tuple(answer.json()["error"]) for answer in answers} == {("message", "type", "param", "code")}
    assert gate.texts == []


def test_sound_starts_after_the_first_sentence_and_stops_when_the_client_leaves(http, gate):
    gate.open.release()
    request = {"model": "m", "voice": "amali", "input": "එක. දෙක. තුන."}
    with official(http).audio.speech.with_streaming_response.create(**request) as answer:
        assert len(decoded(next(answer.iter_bytes()))[0]) > 12_000
        wait_for(lambda: len(gate.texts) == 2, "the second sentence")
        with pytest.raises(httpx.ReadTimeout):
            ask(http, "හතර", timeout=0.3)
    has_requests(http, 0)
    gate.open.release(2)
    assert ask(http, "පහ").status_code == 200
    assert (gate.texts, gate.steps) == (["එක.", "දෙක.", "පහ"], 4)


def test_requests_take_turns_and_a_full_queue_refuses(http, gate, folders, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_REQUESTS", 3)
    texts, answers = ["එක. දෙක. තුන.", "මම. ඔබ.", "ඔව්."], []
    with ThreadPoolExecutor(3) as clients:
        for count, text in enumerate(texts, 1):
            answers.append(clients.submit(ask, http, text))
            has_requests(http, count)
            wait_for(lambda: len(gate.turns) == count, "its first turn")  # noqa: B023
        with pytest.raises(openai.RateLimitError, match="queue is full"):
            # The limit comes before the text is read, which would refuse this one.
            official(http).audio.speech.create(model="m", voice="amali", input="uu wo f.or hkjd")
        assert http.post("/v1/audio/reading", json={"input": "මම"}).headers["retry-after"] == "5"
        gate.open.release(99)
    assert gate.texts == ["එක.", "මම.", "ඔව්.", "දෙක.", "ඔබ.", "තුන."]
    for answer, text in zip(answers, texts, strict=True):
        assert is_speech_of(answer.result().content, expected(folders[0], text))


def test_a_failure_is_never_taken_for_speech_and_spares_the_next(http, gate, folders):
    gate.open.release(99)
    failed = ask(http, "වරද")
    assert (failed.status_code, failed.json()["error"]["type"], "secret" in failed.text) == (
        500,
        "server_error",
        False,
    )
    with pytest.raises(httpx.RemoteProtocolError):
        ask(http, "මම. වරද.")
    assert is_speech_of(ask(http, TEXT).content, expected(folders[0], TEXT))
    has_requests(http, 0)


def test_a_client_that_takes_nothing_loses_its_place(http, monkeypatch, log_records):
    monkeypatch.setattr(streaming, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(streaming, "encode", lambda pieces, *_: (bytes(8 << 20) for _ in pieces))
    body = json.dumps({"input": "මම. " * 9, "voice": "amali"})
    head = f"POST {SPEECH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as client:
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_for(lambda: any("took no audio" in line for line in log_records), "the client to be dropped", 30)
        has_requests(http, 0)


def test_without_a_key_only_this_machine_and_our_own_page_may_call(http):
    def status(**headers):
        return ask(
            http, "මම", headers={name.replace("_", "-"): value for name, value in headers.items()}
        ).status_code

    hosts = {"localhost:9": 200, "[::1]:9": 200, "evil.example": 403, "127.0.0.1.evil.example": 403, "[": 403}
    assert {host: status(host=host) for host in hosts} == hosts
    assert [status(origin=origin) for origin in (str(http.base_url), "http://127.0.0.1:1", "null")] == [
        200,
        403,
        403,
    ]
    assert status(sec_fetch_site="cross-site", sec_fetch_dest="document") == 403


def test_with_a_key_any_host_may_call_that_has_it(folders):
    with serving(app_of(folders[:1], "s3cret")) as http:
        with pytest.raises(openai.AuthenticationError):
            official(http, "s3cre").models.list()
        assert [model.id for model in official(http, "s3cret").models.list()] == ["amali"]
        headers = {"authorization": "Bearer s3cret", "host": "tts.example"}
        assert http.post(SPEECH, json={"input": "මම"}, headers=headers).status_code == 200
        paths = {
            "/": 200,
            "/health": 200,
            "/static/try.js": 200,
            "/v1/audio/voices": 401,
            "/static/%2e%2e/api.py": 404,
        }
        assert {path: http.get(path).status_code for path in paths} == paths
        assert "amali" not in http.get("/").text


def test_the_command_refuses_before_it_serves(cli, folders, tmp_path, monkeypatch):
    monkeypatch.delenv("SINHALA_ASSETS_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in (
            (("--host", "0.0.0.0"), "Set SINHALA_ASSETS_API_KEY"),
            (("--port", taken.getsockname()[1]), "Choose another --port"),
            (("--voice", shutil.copytree(folders[0], tmp_path / "other/amali")), "has the same name"),
            (("--voice", tmp_path), "is not the folder of a voice"),
            (("--device", "tpu"), "--device: is tpu"),
        ):
            result = cli("serve", "--voice", folders[0], "--port", free_port(), *flags)
            assert (result.status, cause in result.err) == (1, True), result.err
    assert [*map(name_of, ("hf://me/amali@refs/pr/1", "voices/amali/"))] == ["amali", "amali"]


@pytest.mark.large
def test_the_command_needs_no_data_folder_and_logs_no_text(folders, tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [
        PROGRAM[0],
        "-X",
        "importtime",
        *PROGRAM[1:],
        "serve",
        "--voice",
        folders[0],
        "--port",
        str(port),
    ]
    with background(
        command, log, cwd=tmp_path, env=os.environ | {"SINHALA_ASSETS_API_KEY": "s3cret"}
    ) as server:
        wait_for(lambda: listening(port), "the server")
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="s3cret")
        assert (
            decoded(client.audio.speech.create(model="m", voice="amali", input="Perera 漢 මම").content)[1]
            == "mp3"
        )
        server.send_signal(signal.SIGTERM)
        assert server.wait(30) == 143
    said = log.read_text()
    assert (list(tmp_path.iterdir()), "| " in said, "stand-in" in said) == ([log], True, True)
    assert not re.findall(r"\| +dagster|s3cret|Perera|6F22|Traceback", said)
