"""Runs Kokoro in onnxruntime. All voices of a process share one copy of it."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import numpy as np

from sinhala_assets.errors import UserError
from sinhala_assets.files import cache_folder, log, sha256_file, write_chunks
from sinhala_assets.speech.kokoro import files
from sinhala_assets.weights.source import Floats

# Raise it when graph.py would write another graph.
_VERSION = 1
# More threads than this only wait for each other.
_MOST_THREADS = 8
_POLL_SECONDS = 0.05
_LOADING = threading.Lock()


class Model:
    """It speaks up to `at_once` parts together, since some of its steps use only one core."""

    def __init__(self, source: Path, threads: int) -> None:
        # onnxruntime would otherwise send usage events to Microsoft.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Each part has another length, so a plan of its memory would never be used again.
        options.enable_mem_pattern = False
        # A thread that spins while it waits takes the core from the other part, or from another program.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(_faster_copy(source), options, ["CPUExecutionProvider"])
        self.at_once = min(2, threads)
        self.workers = ThreadPoolExecutor(self.at_once, "kokoro")


class Job:
    """One part, which the model starts on as soon as it has room."""

    def __init__(self, model: Model, ids: Sequence[int], style: Floats, speed: float) -> None:
        import onnxruntime

        inputs = {
            "input_ids": np.array([[0, *ids, 0]], np.int64),
            "style": style[None, len(ids) - 1],
            "speed": np.array([speed], np.float32),
        }
        self._run = onnxruntime.RunOptions()
        self._future = model.workers.submit(model.session.run, None, inputs, self._run)

    def samples(self, cancel: threading.Event | None) -> Floats:
        """Waits for the part."""
        while not (cancel and cancel.is_set()):
            if wait([self._future], _POLL_SECONDS).done:
                samples: Floats = self._future.result()[0][0]
                return samples
        raise CancelledError

    def stop(self) -> None:
        self._future.cancel()
        self._run.terminate = True


def shared_model(source: Path, threads: int) -> Model:
    """With 0 `threads`, it takes the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with _LOADING:
        return _model(source, threads or min(cores, _MOST_THREADS))


_model = lru_cache(1)(Model)


def _faster_copy(source: Path) -> Path:
    """Returns the rewritten model in the cache. Its name ends in its own hash, so damage shows."""
    folder = cache_folder() / "kokoro"
    key = f"{files.MODEL_SHA256[:16]}-{_VERSION}"
    for path in folder.glob(f"{key}-*.onnx"):
        if path.name == f"{key}-{sha256_file(path)}.onnx":
            return path
    from sinhala_assets.speech.kokoro.graph import faster_model

    log.info("Preparing the ready voice for speed, which is done once")
    model = faster_model(source)
    path = folder / f"{key}-{sha256(model).hexdigest()}.onnx"
    try:
        write_chunks(path, [model])
    except UserError as error:
        log.warning(
            "The ready voice is a little slower, since %s cannot be written: %s.", folder, error.cause
        )
        return source
    return path
