"""Hashing, atomic writes, locks and progress."""

import fcntl
import hashlib
import json
import logging
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sinhala_assets.errors import UserError, from_os_error

log = logging.getLogger("sinhala_assets")

CHUNK = 2 << 20
Bytes = bytes | bytearray | memoryview


@dataclass(frozen=True)
class RemoteFile:
    """A file on the Hub. `digest` is the sha256 of a large one, or the git blob id of a small one."""

    repo: str
    commit: str
    name: str
    digest: str
    size: int

    def __str__(self) -> str:
        return f"hf://{self.repo}/{self.name}"


class Progress:
    """Logs how far a long job has come, every few seconds. A short job stays silent."""

    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = max(total, 1)
        self._done = 0
        self._due = time.monotonic() + 2

    def advance(self, amount: int) -> None:
        """Counts more work as done."""
        self._done += amount
        if time.monotonic() > self._due:
            self._due = time.monotonic() + 5
            log.info("%s: %d%%", self._label, min(100, 100 * self._done // self._total))


def read_chunks(path: Path) -> Iterator[memoryview]:
    """Yields a file's bytes, with progress. Each chunk is valid until the next is asked for."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        buffer = memoryview(bytearray(min(size + 1, CHUNK)))
        progress = Progress(f"Reading {path.name}", size)
        while count := file.readinto(buffer):
            yield buffer[:count]
            progress.advance(count)


def _hash_file(path: Path, digest: "hashlib._Hash") -> str:
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def sha256_file(path: Path) -> str:
    """Returns a file's sha256 in hex."""
    return _hash_file(path, hashlib.sha256())


def has_digest(path: Path, digest: str) -> bool:
    """Says whether a file has that sha256, or that git blob id, by which the Hub knows a small file."""
    if len(digest) == 64:
        return sha256_file(path) == digest
    return _hash_file(path, hashlib.sha1(f"blob {path.stat().st_size}\0".encode())) == digest


def sha256_json(value: object) -> str:
    """Returns the sha256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def stamp(path: Path) -> list[int] | None:
    """Returns numbers that differ after any write to the file: unlike mtime, ctime cannot be set back."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class Output:
    """A file being written, hashed on a second core as the bytes go by."""

    def __init__(self, descriptor: int, hasher: ThreadPoolExecutor, flusher: ThreadPoolExecutor) -> None:
        self._descriptor = descriptor
        self._hasher = hasher
        self._flusher = flusher
        self._digest = hashlib.sha256()
        self._flushed = 0
        self.size = 0

    def write(self, data: Bytes, /) -> int:
        """Appends all of the data, and returns its length."""
        view = memoryview(data)
        if not view.nbytes:
            return 0
        view = view.cast("B")
        if len(view) < 1 << 18:
            self._digest.update(view)
            self._put(view)
        else:
            hashing = self._hasher.submit(self._digest.update, view)
            self._put(view)
            hashing.result()
        return len(view)

    def _put(self, view: memoryview) -> None:
        while view:
            count = os.write(self._descriptor, view)
            self.size += count
            view = view[count:]
        if self.size - self._flushed >= 4 * CHUNK and hasattr(os, "posix_fadvise"):
            # Starts the write-back now, so that the closing fsync has little left to wait for.
            span = self._flushed, self.size - self._flushed
            self._flusher.submit(os.posix_fadvise, self._descriptor, *span, os.POSIX_FADV_DONTNEED)
            self._flushed = self.size

    def flush(self) -> None:
        """Does nothing, since nothing is buffered. zipfile needs this method."""

    def close(self) -> None:
        """Does nothing, since `atomic_output` closes the file. zipfile needs this method."""

    @property
    def sha256(self) -> str:
        """The hash of what has been written so far."""
        return self._digest.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file to write. `path` gets the whole of what is written to it, or stays as it was."""
    if path.exists() and not path.is_file():
        raise UserError(path, "is a folder or a device, not a file", "Name a file to write")
    # One fixed name, so that the next writer takes over what a killed one left.
    partial = path.with_name(f".{path.name[:60]}.partial")
    try:
        with locked(partial) as descriptor:
            try:
                os.ftruncate(descriptor, 0)
                with open(descriptor, "wb", closefd=False) as file:
                    yield file
                os.fsync(descriptor)
                partial.replace(path)
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
        sync(path.parent)
    except OSError as error:
        raise from_os_error(error, None if error.filename not in (None, str(partial)) else path) from None


def require_writable(path: Path) -> None:
    """Raises an error now if a file could not be written later."""
    with suppress(CancelledError), replacing(path):
        raise CancelledError


@contextmanager
def atomic_output(path: Path) -> Iterator[Output]:
    """Yields a file that is written atomically, and hashed as it is written."""
    with replacing(path) as file, ThreadPoolExecutor(1) as hasher, ThreadPoolExecutor(1) as flusher:
        yield Output(file.fileno(), hasher, flusher)


def write_chunks(path: Path, chunks: Iterable[Bytes]) -> str:
    """Writes atomically and returns the sha256."""
    with atomic_output(path) as output:
        for chunk in chunks:
            output.write(chunk)
    return output.sha256


def copy(source: Path, path: Path) -> str:
    """Copies a file atomically, and returns its sha256."""
    return write_chunks(path, read_chunks(source))


def write_text(path: Path, text: str) -> str:
    """Writes UTF-8 atomically, and returns the sha256."""
    return write_chunks(path, [text.encode(errors="backslashreplace")])


def write_json(path: Path, value: object) -> str:
    """Writes indented JSON atomically, and returns the sha256."""
    return write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def user_folder() -> Path:
    """Returns the folder for what belongs to this user and machine, and to no data folder."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sinhala-assets")


def _note_on(output: Path) -> Path:
    return user_folder() / "outputs" / sha256_json(str(output.resolve()))[:32]


def remember_output(output: Path, sha256: str = "") -> None:
    """Notes that a command wrote this file, for `is_own_output`."""
    with suppress(UserError):  # without a cache, replacing it needs --force
        write_text(_note_on(output), sha256 or sha256_file(output))


def is_own_output(output: Path) -> bool:
    """Says whether a file is as a command wrote it, so that nothing is lost if it is replaced."""
    with suppress(OSError):
        return output.is_file() and _note_on(output).read_bytes() == sha256_file(output).encode()
    return False


def refuse_overwrite(output: Path, inputs: Iterable[Path], may_replace: bool) -> None:
    """Protects the inputs always, and any other file with contents unless `may_replace`."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UserError(output, "is one of the inputs, which are never changed", "Choose another --output")
    if output.is_file() and output.stat().st_size and not may_replace:
        remedy = "Choose another --output, or add --force"
        raise UserError(output, "is there already, and would be lost", remedy)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[int]:
    """Holds an exclusive lock, which the kernel frees if the process dies. Yields the descriptor.

    Without `wait`, it raises BlockingIOError if another process holds the lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise
                log.info("Waiting for another process that holds %s", path)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The last holder may have renamed or removed the file.
            now = stamp(path)
            if now and now[-1] == os.fstat(descriptor).st_ino:
                yield descriptor
                return
        finally:
            os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Says whether a process holds the lock now."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
