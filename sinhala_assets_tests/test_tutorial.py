"""Runs the tutorial's commands, and looks for what it says that they print."""

import json
import re
import shlex
import subprocess
import time

import httpx
import numpy as np
import pytest

from sinhala_assets import Voice
from sinhala_assets_tests.kokoro import download_real_kokoro, publish
from sinhala_assets_tests.project import background, free_port, listening, wait_for
from sinhala_assets_tests.support import PROGRAM, ROOT


def record(http, voice):
    """The ready voice stands in for the reader."""
    for sentence in http.get("/sentences").json()["sentences"][:10]:
        samples = np.pad(0.7 * voice.speak(sentence["text"]).samples, 9600)
        assert http.put(f"/takes/{sentence['id']}?rate=24000", content=samples.tobytes()).is_success


def review(http, voice):
    clip = re.findall('data-address="(.*?)"', http.get("/review").text)[0]
    assert http.put(f"{clip}/decision", json={"decision": "drop"}).is_success


def call(http, voice):
    assert http.post("/v1/audio/speech", json={"input": "මම"}).headers["content-type"] == "audio/mpeg"


@pytest.mark.large
def test_each_step_prints_what_the_tutorial_says(hub, tmp_path):
    (tmp_path / "kokoro").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HF_ENDPOINT")
        real = download_real_kokoro(tmp_path / "kokoro")
    publish(hub, real)
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    steps = re.findall(r"```sh\nsinhala-assets (.*)\n```\n[^#]*?prints `(.*?)`", tutorial)
    assert len(steps) == tutorial.count("```sh") == 7
    servers = {"record": (record, "--port"), "ui": (review, "--pages-port"), "serve": (call, "--port")}
    for line, printed in steps:
        command, log, start = [*PROGRAM, *shlex.split(line)], tmp_path / "log", time.monotonic()
        log.write_text("")
        if line.split()[0] in servers:
            (use, flag), port = servers[line.split()[0]], free_port()
            # The tutorial's own ports may be taken.
            printed = re.sub(r":\d{4}", f":{port}", printed)
            ports = [flag, str(port), *(["--port", str(free_port())] if use is review else [])]
            with background([*command, *ports], log, cwd=tmp_path):
                wait_for(lambda: printed in log.read_text() and listening(port), printed)  # noqa: B023
                with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http:
                    use(http, Voice.load(real))
        else:
            with log.open("w") as output:
                subprocess.run(command, cwd=tmp_path, stdout=output, stderr=output, check=True)
            assert printed in log.read_text()
        print(f"$ {line}  # {time.monotonic() - start:.0f} s\n{log.read_text()}")
    recorded = (tmp_path / "wavs/metadata.csv").read_text().splitlines()
    assert re.search("```text\n(.*?)\n```", tutorial, re.S)[1].splitlines() == recorded[:2]
    assert json.loads((tmp_path / "voice/manifest.json").read_text())["training"]["clips"] == 9
