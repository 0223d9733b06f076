"""A worker process that imports f5-tts while the main process copies files, then answers questions."""

import gc
import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

_process: subprocess.Popen[str] | None = None


def start() -> subprocess.Popen[str]:
    global _process
    if _process is None:
        # In a session of its own, so that Ctrl-C is ours to report. It ends with its input.
        _process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, text=True, start_new_session=True,
        )  # fmt: skip
    return _process


def is_running() -> bool:
    return _process is not None


def stop() -> None:
    global _process
    if _process:
        _process.kill()
        _process.communicate()
    _process = None


def ask(question: str, *arguments: object) -> Any:
    """Returns the worker's answer, or None if it failed. The caller then does the work, and sees why."""
    process = start()
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), json.dumps([question, *arguments]).encode() + b"\n")
    return json.loads(process.stdout.readline() or "null")


def _serve() -> None:
    # This process lives for seconds, and a tenth of them would go on collecting garbage.
    gc.disable()
    answers, sys.stdout = sys.stdout, sys.stderr
    from sinhala_assets.model.ema_layout import answer
    from sinhala_assets.model.f5 import f5_module

    f5_module("model")
    for line in sys.stdin:
        print(json.dumps(answer(*json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
