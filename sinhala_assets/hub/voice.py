"""Downloads a voice from the Hub."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from sinhala_assets.errors import CircumstanceError, UserError, first_few
from sinhala_assets.files import log
from sinhala_assets.hub.client import Hub, cached_file, online_or_cached

_address = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?/?", re.ASCII).fullmatch
_LARGE_FILE = 10**7


def download_voice(address: str, names: Sequence[str]) -> Path:
    """Returns the folder in the user's cache that has these files, all of one commit and verified."""
    found = _address(address)
    if not found:
        raise UserError(address, "is not the address of a voice", "Write it as hf://OWNER/REPO[@REVISION]")
    repo = found[1]
    revision = unquote(found[2]) if found[2] else None
    try:
        return online_or_cached(address, lambda hub: _download(hub, repo, revision, names))
    except CircumstanceError as error:
        # The client's remedies for the Hub are about IndicF5.
        if "Hub" not in error.cause:
            raise
        remedy = "Check the address and the connection. A private voice needs `hf auth login` or HF_TOKEN"
        raise type(error)(error.subject, error.cause, remedy) from None


def fetch_file(repo: str, revision: str, name: str, sha256: str = "") -> Path:
    """Returns a verified file in the user's cache. For a commit that is there, the Hub is not asked."""
    hub = Hub(attempts=2)
    try:
        file = cached_file(repo, revision, name)
    except UserError:
        file = hub.file(repo, revision, name)
        if file.size > _LARGE_FILE:
            log.info("Downloading %s, %d MB", file, file.size // 10**6)
    if sha256 and file.digest != sha256:
        raise CircumstanceError(file, "is not the file that was tested", "Check the revision and HF_ENDPOINT")
    return hub.cached(file)


def _download(hub: Hub, repo: str, revision: str | None, names: Sequence[str]) -> Path:
    commit, present = hub.listing(repo, revision)
    if absent := [name for name in names if name not in present]:
        remedy = "Give a repository to which a folder of `sinhala-assets export` was uploaded"
        raise UserError(f"hf://{repo}", f"is not a voice: it has no {first_few(absent, 3)}", remedy)
    paths = [hub.cached(hub.file(repo, commit, name)) for name in names]
    return paths[0].parent
