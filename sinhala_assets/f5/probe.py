"""A second process that imports torch and f5-tts while this one copies files, and answers for them.

This module imports next to nothing, so that the process can be started before Dagster is imported.
"""

import gc
import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

# f5-tts imports these for training, audio and text. They are half of its import, and no layer needs them.
_UNUSED = ("f5_tts.model.trainer", "librosa", "librosa.filters", "rjieba", "pypinyin", "torchdiffeq", "einx")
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
    """The answer as JSON. None if the process failed; the same work in this one then tells why."""
    process = start()
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), json.dumps([question, *arguments]).encode() + b"\n")
    return json.loads(process.stdout.readline() or "null")


def _serve() -> None:
    from unittest.mock import MagicMock

    gc.disable()
    answers, sys.stdout = sys.stdout, sys.stderr
    sys.modules.update(dict.fromkeys(_UNUSED, MagicMock()))
    # torch imports its compiler for the meta device, only to switch it off.
    sys.modules["torch._dynamo"] = MagicMock(disable=lambda function, *_, **__: function)
    from sinhala_assets.f5.bridge import answer, f5_module

    f5_module("model")
    for line in sys.stdin:
        print(json.dumps(answer(*json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
