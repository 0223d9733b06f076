"""The Hugging Face Hub, through its own client. No byte is handed on before its hash is checked.

The client checks only sizes, and answers some errors with old bytes unless it is given a commit.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import httpx
import huggingface_hub as hf
from huggingface_hub.errors import CacheNotFound, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, parse_ratelimit_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from sinhala_assets.errors import CircumstanceError, DamagedError, UnreachableError, UserError, from_os_error
from sinhala_assets.files import Progress, RemoteFile, has_digest, log
from sinhala_assets.weights.header import Header, parse_header

T = TypeVar("T")
TIMEOUT_SECONDS = 12.0
# The Hub's rate limits have five-minute windows.
_LONGEST_WAIT_SECONDS = 310
_CLIENT_ERRORS = (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, RuntimeError, ImportError)
_TRY_THE_DEMO = "`sinhala-assets run --demo` tries a stand-in"
_address = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.+)", re.ASCII).fullmatch
_is_digest = re.compile("[0-9a-f]{40}|[0-9a-f]{64}").fullmatch


class _TransientError(CircumstanceError):
    """Worth another attempt, after the `wait` in seconds that the Hub asked for."""

    wait = 0


def parse_address(address: str) -> tuple[str, str | None, str]:
    """Splits hf://OWNER/REPO[@REVISION]/FILE into its repository, revision and file."""
    found = _address(address)
    if not found:
        raise UserError(address, "is not a Hub address", "Write it as hf://OWNER/REPO[@REVISION]/FILE")
    return found[1], unquote(found[2]) if found[2] else None, found[3]


class Hub:
    def __init__(self, attempts: int = 4) -> None:
        self._attempts = attempts
        self._endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or hf.constants.ENDPOINT

    def listing(self, repo: str, revision: str | None) -> tuple[str, list[str]]:
        """Returns the commit that a revision names now, and its files."""
        api = hf.HfApi(self._endpoint)
        info = self._ask(repo, lambda: api.model_info(repo, revision=revision, timeout=TIMEOUT_SECONDS))
        return str(info.sha), [sibling.rfilename for sibling in info.siblings or ()]

    def file(self, repo: str, revision: str | None, name: str) -> RemoteFile:
        """Asks for a file's hash and size. A listing may lack them, and does not show that we have access."""
        url = hf.hf_hub_url(repo, name, revision=revision, endpoint=self._endpoint)
        subject = f"hf://{repo}/{name}"
        found = self._ask(subject, lambda: hf.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS))
        if not (_is_digest(found.etag or "") and found.commit_hash and found.size is not None):
            cause = "came with no hash, size or commit, so it cannot be verified"
            raise CircumstanceError(subject, cause, "Check HF_ENDPOINT and any proxy")
        return RemoteFile(repo, found.commit_hash, name, str(found.etag), found.size)

    def read(self, file: RemoteFile, offset: int, count: int) -> bytes:
        """Fetches a range of a file's bytes. A range has no hash to check."""
        url = hf.hf_hub_url(file.repo, file.name, revision=file.commit, endpoint=self._endpoint)
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={offset}-{offset + count - 1}"}

        def fetch() -> bytes:
            # httpx drops the token when it is redirected to another host.
            all_headers = build_hf_headers() | headers
            part = bytearray()
            with hf.get_session().stream("GET", url, headers=all_headers, timeout=TIMEOUT_SECONDS) as answer:
                # A mirror may ignore the range.
                skip = 0 if answer.raise_for_status().status_code == 206 else offset
                for chunk in answer.iter_bytes():
                    part += chunk[skip:]
                    skip = max(0, skip - len(chunk))
                    if len(part) >= count:
                        return bytes(part[:count])
            raise httpx.RemoteProtocolError("the answer ended early")

        return self._ask(str(file), fetch) if count else b""

    def header(self, file: RemoteFile) -> Header:
        """Fetches only the header of a safetensors or q4nx file, and holds it against the file's size."""
        try:
            return parse_header(lambda offset, count: self.read(file, offset, count), file.size, file)
        except DamagedError as error:
            raise error.on_the_hub(file) from None

    def cached(self, file: RemoteFile) -> Path:
        """Returns a verified file's path in the user's cache, which the client fills if need be."""
        corrupt = False

        def fetch() -> Path:
            nonlocal corrupt
            place = {"revision": file.commit, "endpoint": self._endpoint, "tqdm_class": _LoggedBar}
            try:
                cached = hf.hf_hub_download(file.repo, file.name, force_download=corrupt, **place)  # type: ignore[call-overload]
            except ValueError as caught:
                error = _explain(caught, str(file), self._endpoint)
                if not (corrupt and isinstance(error, UnreachableError)):
                    raise
                cause = f"its copy in the Hugging Face cache is corrupt, and {error.cause}"
                raise CircumstanceError(file, cause, "Go online, and run again") from None
            corrupt = not has_digest(Path(cached), file.digest)
            if corrupt:
                cause = "the download is corrupt: its hash is not the Hub's"
                raise _TransientError(file, cause, "Try again later")
            return Path(cached)

        path = self._ask(str(file), fetch, downloading=True)
        # The client never takes up or removes what a killed download left.
        for remains in Path(hf.constants.HF_HUB_CACHE).glob(f"models--*/blobs/{file.digest}.*.incomplete"):
            remains.unlink(missing_ok=True)
        return path

    def _ask(self, subject: str, call: Callable[[], T], downloading: bool = False) -> T:
        attempt = 1
        while True:
            try:
                return call()
            except _TransientError as caught:
                error: UserError = caught
            except _CLIENT_ERRORS as caught:
                error = _explain(caught, subject, self._endpoint)
                if isinstance(caught, OfflineModeIsEnabled) or (downloading and _retried_by_client(caught)):
                    raise error from None
            if not isinstance(error, _TransientError | UnreachableError) or attempt == self._attempts:
                raise error
            wait = min(max(getattr(error, "wait", 0), 2 ** (attempt - 1)), _LONGEST_WAIT_SECONDS)
            log.info("%s: %s; trying again in %d s", subject, error.cause, wait)
            time.sleep(wait)
            attempt += 1


def _cached_path(repo: str, commit: str, name: str) -> Path | None:
    path = hf.try_to_load_from_cache(repo, name, revision=commit) if _is_digest(commit) else None
    return Path(path) if isinstance(path, str) else None


def cached_file(repo: str, commit: str, name: str) -> RemoteFile:
    """Describes a file from the user's cache, in which it links to a blob named by its hash."""
    path = _cached_path(repo, commit, name)
    if not (path and path.is_symlink() and _is_digest(path.readlink().name)):
        raise UserError(name, "is not in the Hugging Face cache with its hash", "Go online")
    return RemoteFile(repo, commit, name, path.readlink().name, path.stat().st_size)


class CachedHub(Hub):
    """Answers from the user's cache."""

    def __init__(self) -> None:
        super().__init__(attempts=1)

    def listing(self, repo: str, revision: str | None) -> tuple[str, list[str]]:
        """Returns the cached commit for a revision, and the files of it that are there."""
        try:
            # Its default is fixed when it is imported, and could be another folder than downloads use.
            cache = hf.scan_cache_dir(hf.constants.HF_HUB_CACHE)
            repos = [r for r in cache.repos if (r.repo_type, r.repo_id) == ("model", repo)]
        except CacheNotFound:
            repos = []
        held = [one for r in repos for one in r.revisions if revision in (None, one.commit_hash, *one.refs)]
        if not held:
            raise UserError(repo, "is not in the Hugging Face cache", "Go online")
        newest = max(held, key=lambda one: ("main" in one.refs, one.last_modified))
        return newest.commit_hash, [str(f.file_path.relative_to(newest.snapshot_path)) for f in newest.files]

    def file(self, repo: str, revision: str | None, name: str) -> RemoteFile:
        """Describes a cached file."""
        commit = revision if revision and _is_digest(revision) else self.listing(repo, revision)[0]
        return cached_file(repo, commit, name)

    def read(self, file: RemoteFile, offset: int, count: int) -> bytes:
        """Reads a part of a cached file."""
        with open(str(_cached_path(file.repo, file.commit, file.name)), "rb") as stream:
            return os.pread(stream.fileno(), count, offset)


def online_or_cached(subject: str, ask: Callable[[Hub], T]) -> T:
    """Asks the Hub, or the user's cache if the Hub cannot be reached."""
    try:
        return ask(Hub(attempts=2))
    except UnreachableError as error:
        with suppress(UserError):
            found = ask(CachedHub())
            log.warning("Using the copy of %s in the Hugging Face cache, since %s.", subject, error.cause)
            return found
        raise


class _LoggedBar(tqdm):  # type: ignore[misc]
    """The client's progress bar, as log lines that the UI shows too."""

    def __init__(self, *, desc: str, total: int | None = None, **_: Any) -> None:
        super().__init__(total=total, disable=True)
        self._progress = Progress(f"Downloading {desc}", total or 0)

    def update(self, n: int = 1) -> None:
        self._progress.advance(n)


def _retried_by_client(error: Exception) -> bool:
    if isinstance(error, hf.errors.HfHubHTTPError):
        return error.response.status_code in (408, 429)
    return isinstance(error, LocalEntryNotFoundError | httpx.TimeoutException | httpx.RemoteProtocolError)


def _explain(error: BaseException, subject: str, endpoint: str) -> UserError:
    """In our own words only: the text of an HTTP library's error can quote the token."""
    if isinstance(error, LocalEntryNotFoundError | ValueError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, hf.errors.HfHubHTTPError | httpx.HTTPStatusError):
        return _explain_status(error.response, subject, endpoint)
    if isinstance(error, ImportError):
        remedy = "Run `pip install 'httpx[socks]'`, or unset ALL_PROXY and HTTPS_PROXY"
        return CircumstanceError(subject, "the proxy is a SOCKS one, which needs the package socksio", remedy)
    if isinstance(error, httpx.LocalProtocolError | UnicodeError):
        return CircumstanceError(subject, "the token is malformed", "Copy it again into HF_TOKEN")
    if isinstance(error, ValueError | httpx.InvalidURL | httpx.UnsupportedProtocol):
        cause = "is no valid repository name, or the answer was not the Hub's"
        return CircumstanceError(subject, cause, "Check the name, HF_ENDPOINT and any proxy")
    if isinstance(error, OSError) and error.errno:
        return from_os_error(error, error.filename or hf.constants.HF_HUB_CACHE)
    remedy = f"Check the connection, or set `source` to a local copy. {_TRY_THE_DEMO}"
    if isinstance(error, OfflineModeIsEnabled):
        return UnreachableError(subject, "the Hub cannot be reached (HF_HUB_OFFLINE is set)", remedy)
    if isinstance(error, httpx.TimeoutException):
        return UnreachableError(subject, "the Hub cannot be reached (time-out)", remedy)
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return UnreachableError(subject, "the Hub cannot be reached (offline)", remedy)
    remedy = "Try again later. If a firewall blocks Xet, set HF_HUB_DISABLE_XET=1"
    return _TransientError(subject, "the connection was cut", remedy)


def _explain_status(response: httpx.Response, subject: str, endpoint: str) -> UserError:
    status = response.status_code
    host = response.url.netloc.decode()
    if status in (401, 403) and host != httpx.URL(endpoint).netloc.decode():
        cause = f"the Hub granted access, but its download server {host} refused (HTTP {status})"
        remedy = "Try again, and check that no proxy or firewall blocks that server"
        return _TransientError(subject, cause, remedy)
    if status in (401, 403):
        repo = "/".join(subject.removeprefix("hf://").split("/")[:2])
        cause = f"the Hub refused access (HTTP {status}): the repository is gated, private or misspelt"
        token = "give a token that may read gated repositories, with `hf auth login` or HF_TOKEN"
        remedy = f"Accept the terms at https://huggingface.co/{repo}, then {token}. {_TRY_THE_DEMO}"
        return CircumstanceError(subject, cause, remedy)
    if status == 404:
        cause = "the Hub has no such repository, revision or file (HTTP 404)"
        return CircumstanceError(subject, cause, "Check the name and the revision")
    if status not in (408, 429) and status < 500:
        cause = f"the Hub answered HTTP {status}"
        return CircumstanceError(subject, cause, "Check HF_ENDPOINT and any proxy")
    error = _TransientError(subject, f"the Hub answered HTTP {status}", "Try again later")
    limit = parse_ratelimit_headers(response.headers)
    retry_after = response.headers.get("Retry-After", "")
    if status == 429 and limit:
        error.wait = limit.reset_in_seconds + 1
    elif retry_after.isdecimal():
        error.wait = int(retry_after)
    return error
