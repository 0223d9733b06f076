"""The one Hugging Face Hub client. It never gives bytes that it has not verified.

`hf_hub_download` checks only sizes, and answers some errors with old bytes. So files are streamed
through huggingface_hub's session, with its token, and hashed as they arrive.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import httpx
from huggingface_hub import HfApi, get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils._headers import build_hf_headers

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import Progress, atomic_output, has_digest, log
from sinhala_assets.weights.header import Header, parse_header

T = TypeVar("T")
TIMEOUT_SECONDS = 12.0
FIRST_WAIT_SECONDS = 1.0
_address = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.+)", re.ASCII).fullmatch


class UnreachableError(CircumstanceError):
    """The Hub gave no answer at all."""


class _CorruptError(Exception):
    pass


@dataclass(frozen=True)
class RemoteFile:
    """`digest` is the sha256 of a large file, or the git blob id of a small one."""

    repo: str
    commit: str
    name: str
    digest: str
    size: int


def parse_address(address: str) -> tuple[str, str | None, str]:
    """The repository, revision and file of hf://OWNER/REPO[@REVISION]/FILE."""
    found = _address(address)
    if not found:
        raise UserError(address, "is not a Hub address", "Write it as hf://OWNER/REPO[@REVISION]/FILE")
    return found[1], unquote(found[2]) if found[2] else None, found[3]


class Hub:
    def __init__(self, attempts: int = 4) -> None:
        self._attempts = attempts
        self._endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None

    def listing(self, repo: str, revision: str | None) -> tuple[str, list[str]]:
        """The commit that a revision names now, and its files."""
        api = HfApi(self._endpoint)
        info = self._ask(repo, repo, lambda: api.model_info(repo, revision=revision, timeout=TIMEOUT_SECONDS))
        return str(info.sha), [sibling.rfilename for sibling in info.siblings or ()]

    def file(self, repo: str, revision: str | None, name: str) -> RemoteFile:
        """Asks for a file's hash and size. A listing may lack them, and does not show that we have access."""
        url = hf_hub_url(repo, name, revision=revision, endpoint=self._endpoint)
        subject = f"hf://{repo}/{name}"
        found = self._ask(
            repo, subject, lambda: get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS, endpoint=self._endpoint)
        )
        hashed = re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", found.etag or "")
        if not (hashed and found.commit_hash and found.size is not None):
            cause = "came with no hash, size or commit, so it cannot be verified"
            raise CircumstanceError(subject, cause, "Check HF_ENDPOINT and any proxy")
        return RemoteFile(repo, found.commit_hash, name, hashed[0], found.size)

    def read(self, file: RemoteFile, offset: int, count: int) -> bytes:
        subject = f"hf://{file.repo}/{file.name}"
        return self._ask(
            file.repo, subject, lambda: b"".join(self._stream(file, offset, offset + count, TIMEOUT_SECONDS))
        )

    def header(self, address: str) -> Header:
        """Fetches only the header of a safetensors or q4nx file, and holds it against the file's size."""
        file = self.file(*parse_address(address))
        return parse_header(lambda offset, count: self.read(file, offset, count), file.size, address)

    def download(self, file: RemoteFile, path: Path) -> str:
        """Returns the sha256. A cut download goes on where it stopped; a corrupt one starts again."""
        subject = f"hf://{file.repo}/{file.name}"

        timeout = float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or TIMEOUT_SECONDS)

        def whole() -> str:
            progress = Progress(f"Downloading {file.name}", file.size)

            def rest() -> None:
                for chunk in self._stream(file, output.size, file.size, timeout):
                    progress.advance(output.write(chunk))

            with atomic_output(path) as output:
                self._ask(file.repo, subject, rest, lambda: output.size)
            if output.sha256 != file.digest and not has_digest(path, file.digest):
                path.unlink()
                raise _CorruptError
            return output.sha256

        return self._ask(file.repo, subject, whole)

    def _stream(self, file: RemoteFile, begin: int, end: int, timeout: float) -> Iterator[bytes]:
        if begin >= end:
            return
        url = hf_hub_url(file.repo, file.name, revision=file.commit, endpoint=self._endpoint)
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if (begin, end) != (0, file.size):
            headers["Range"] = f"bytes={begin}-{end - 1}"
        # httpx drops the token when it is redirected to another host.
        request = get_session().stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True)
        with request as response:
            response.raise_for_status()
            # A mirror may ignore the range.
            at = begin if response.status_code == 206 else 0
            for chunk in response.iter_bytes():
                yield chunk[max(0, begin - at) : end - at]
                at += len(chunk)
                if at >= end:
                    return
        raise httpx.RemoteProtocolError("the answer ended early")

    def _ask(self, repo: str, subject: str, call: Callable[[], T], gained: Callable[[], int] = int) -> T:
        """Retries what can heal. An attempt that `gained` a megabyte does not count."""
        failures = 0
        while True:
            before = gained()
            try:
                return call()
            except (
                httpx.HTTPError,
                HfHubHTTPError,
                OfflineModeIsEnabled,
                _CorruptError,
                ValueError,
            ) as caught:
                error, heals = _explain(caught, repo, subject)
            failures = 1 if gained() > before + (1 << 20) else failures + 1
            if not heals or failures >= self._attempts:
                raise error
            log.info("%s: %s; trying again", subject, error.cause)
            time.sleep(FIRST_WAIT_SECONDS * 2 ** (failures - 1))


def _explain(error: Exception, repo: str, subject: str) -> tuple[UserError, bool]:
    """In our own words only: the text of an HTTP library's error can quote the token."""
    later = "Try again later"
    if isinstance(error, _CorruptError):
        return CircumstanceError(subject, "the download is corrupt: its hash is not the Hub's", later), True
    if isinstance(error, HfHubHTTPError | httpx.HTTPStatusError):
        status = error.response.status_code
        if status in (401, 403):
            cause = f"the Hub refused access (HTTP {status}): the repository is gated, private or misspelt"
            remedy = (
                f"Accept the terms at https://huggingface.co/{repo}, then give a token that may read "
                "gated repositories, with `hf auth login` or HF_TOKEN. "
                "To try the pipeline on a stand-in, use --demo"
            )
            return CircumstanceError(subject, cause, remedy), False
        if status == 404:
            cause = "the Hub has no such repository, revision or file (HTTP 404)"
            return CircumstanceError(subject, cause, "Check the name and the revision"), False
        heals = status in (408, 429) or status >= 500
        return CircumstanceError(subject, f"the Hub answered HTTP {status}", later), heals
    if isinstance(error, httpx.LocalProtocolError | UnicodeError):
        return CircumstanceError(subject, "the token is malformed", "Copy it again into HF_TOKEN"), False
    if isinstance(error, ValueError):
        cause = "is no valid repository name, or the answer was not the Hub's"
        return CircumstanceError(subject, cause, "Check the name, HF_ENDPOINT and any proxy"), False
    if isinstance(error, httpx.RemoteProtocolError):
        return CircumstanceError(subject, "the connection was cut", later), True
    offline = isinstance(error, OfflineModeIsEnabled)
    why = (
        "HF_HUB_OFFLINE is set"
        if offline
        else "time-out"
        if isinstance(error, httpx.TimeoutException)
        else "offline"
    )
    remedy = "Check the connection, or give --source a local copy. To try a stand-in, use --demo"
    return UnreachableError(subject, f"the Hub cannot be reached ({why})", remedy), not offline
