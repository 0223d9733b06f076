"""Tells the full install from the light one, and how to get a package that the light one lacks."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, distribution, version

from sinhala_assets.errors import CircumstanceError, UserError, from_os_error

_LITE = "sinhala-assets-lite"


def installed_version() -> str:
    """Returns the distribution's name and version."""
    try:
        return f"sinhala-assets {version('sinhala-assets')}"
    except PackageNotFoundError:
        return f"{_LITE} {version(_LITE)}"


def missing_package(error: ModuleNotFoundError) -> UserError:
    """Names the line that installs everything, from where the light install came."""
    package = (error.name or "a package").partition(".")[0]
    try:
        origin = json.loads(distribution(_LITE).read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        return CircumstanceError(package, "is not installed", "Install sinhala-assets again")
    # Both have the same files, so removing the light one afterwards would break the full one.
    line = f"pip uninstall -y {_LITE} && pip install"
    if "vcs_info" in origin:
        source = f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
        remedy = f"For all commands and voices, run `{line} {shlex.quote(source)}`"
    else:
        remedy = f"For all commands and voices, run `{line} .` in a clone of sinhala-assets"
    return CircumstanceError(_LITE, f"has no {package}, which this needs", remedy)


@contextmanager
def explaining() -> Iterator[None]:
    """Turns a missing package, and the system's errors, into errors that have a remedy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_package(error) from None
    except OSError as error:
        raise from_os_error(error) from None
