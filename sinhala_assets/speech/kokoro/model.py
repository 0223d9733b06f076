"""Runs Kokoro in onnxruntime. All voices of a process share one copy of it."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from sinhala_assets.cache import Cache, machine_cache
from sinhala_assets.errors import UserError
from sinhala_assets.files import log, sha256_file, write_chunks
from sinhala_assets.speech.kokoro import files
from sinhala_assets.weights.source import Floats

# Raise it when graph.py would write another graph.
_VERSION = 1
# More threads than this only wait for each other.
_MOST_THREADS = 8
_POLL_SECONDS = 0.05
_LOADING = threading.Lock()


class Model:
    """It speaks one part at a time, on all of its threads."""

    def __init__(self, source: Path, threads: int) -> None:
        self._worker = ThreadPoolExecutor(1, "kokoro")
        self._session = self._cached_session(threads) or _session(_write_faster_copy(source), threads)

    def _cached_session(self, threads: int) -> Any:
        """The rewritten model's name ends in its own hash, which is checked while it loads."""
        for path in machine_cache().files("kokoro", _key()):
            digest = self._worker.submit(sha256_file, path)
            with suppress(Exception):  # onnxruntime's errors have no common kind
                session = _session(path, threads)
                if Cache.is_whole(path, digest.result()):
                    return session
        return None

    def speak(
        self, ids: Sequence[int], style: Floats, speed: float, cancel: threading.Event | None
    ) -> Floats:
        """Returns one part's samples. It runs in another thread, so that `cancel` and Ctrl-C can stop it."""
        import onnxruntime

        inputs = {
            "input_ids": np.array([[0, *ids, 0]], np.int64),
            "style": style[None, len(ids) - 1],
            "speed": np.array([speed], np.float32),
        }
        run = onnxruntime.RunOptions()
        future = self._worker.submit(self._session.run, None, inputs, run)
        try:
            while not (cancel and cancel.is_set()):
                if wait([future], _POLL_SECONDS).done:
                    samples: Floats = future.result()[0][0]
                    return samples
            raise CancelledError
        finally:
            run.terminate = True


def _session(path: Path, threads: int) -> Any:
    # onnxruntime would otherwise send usage events to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Each part has another length, so a plan of its memory would never be used again.
    options.enable_mem_pattern = False
    # Between two parts, the cores are the encoder's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def shared_model(source: Path, threads: int) -> Model:
    """Returns the process's one loaded model. With 0 `threads`, it takes the cores that it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with _LOADING:
        return _model(source, threads or min(cores, _MOST_THREADS))


_model = lru_cache(1)(Model)


def _key() -> list[object]:
    return [files.MODEL_SHA256, _VERSION]


def _write_faster_copy(source: Path) -> Path:
    """Returns the rewritten model, or `source` if there is no room for it."""
    from sinhala_assets.speech.kokoro.graph import faster_model

    log.info("Preparing the ready voice for speed, which is done once")
    cache = machine_cache()
    try:
        write = partial(write_chunks, chunks=faster_model(source))
        return cache.add_file("kokoro", _key(), ".onnx", write)
    except UserError as error:
        log.warning("The ready voice is slower, since %s cannot be written: %s.", cache.root, error.cause)
        return source
