"""Decides who may ask: the holder of the key, or else this machine's programs and our own pages."""

import ipaddress
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sinhala_assets.errors import UserError, printable
from sinhala_assets.names import API_KEY_VARIABLE
from sinhala_assets.serve.refusals import RefusalError

_HEADERS = {
    # No script runs but our own files, whatever a text holds.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "media-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
# How Docker and Podman name this machine. No site can have a name in .internal.
_CONTAINER_HOSTS = ("host.docker.internal", "host.containers.internal")


def is_loopback(host: str) -> bool:
    """Says whether a name or an address reaches only this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def as_origin(address: str) -> str:
    """Writes a site's address as its pages send it."""
    found = re.fullmatch(r"\*|([a-z][a-z+-]*://[\w.:\[\]-]+)/?", address.lower(), re.ASCII)
    if not found:
        remedy = "Give one such as http://localhost:5173, with no path"
        raise UserError("`allow_origin`", f"is {printable(address, 60)}", remedy)
    return re.sub("^(http://.*):80$|^(https://.*):443$", r"\1\2", found[1] or "*")


@dataclass(frozen=True)
class Access:
    """Who may ask besides this machine's programs. `origins` are sites, or * for all."""

    key: str = ""
    origins: Sequence[str] = ()
    from_containers: bool = False


class Guard:
    """ASGI middleware. With a key, only the page that asks for it and /health are open."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuses a request or passes it on, and adds the security headers to its answer."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        if self._access.key:
            refusal = self._without_key(scope["path"], headers)
        else:
            refusal = self._foreign_host(headers) or self._foreign_site(scope["method"], headers)
        await (refusal.response() if refusal else self._app)(scope, receive, send_with_headers)

    def _without_key(self, path: str, headers: Headers) -> RefusalError | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.encode("latin-1"), self._access.key.encode())
        has_key = scheme.lower() == "bearer" and is_right
        if has_key or path in ("/", "/health") or path.startswith("/static/"):
            return None
        message = "The API key is missing or wrong. Send it as a bearer token."
        return RefusalError(401, message, "invalid_api_key")

    def _foreign_host(self, headers: Headers) -> RefusalError | None:
        """Another site can make a browser ask us through a name of its own that leads here."""
        host = headers.get("host", "")
        try:
            # Any port, since one may be forwarded to ours.
            name = "" if "@" in host else urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if is_loopback(name) or (self._access.from_containers and name in _CONTAINER_HOSTS):
            return None
        message = "The Host header is not this machine's. Use 127.0.0.1 or localhost."
        if self._access.from_containers:
            start = f"start `serve --host 0.0.0.0` with {API_KEY_VARIABLE} set"
            message += f" From a container or another machine, {start}, and give the client that key."
        return RefusalError(403, message, "foreign_host")

    def _foreign_site(self, method: str, headers: Headers) -> RefusalError | None:
        own = f"http://{headers['host']}"
        if "origin" in headers and {headers["origin"], "*"}.intersection(self._access.origins):
            return None
        is_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_own = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if headers.get("origin", own) == own and (is_a_link or is_own):
            return None
        remedy = " `serve --allow-origin` lets one in." if self._access.from_containers else ""
        return RefusalError(403, f"Another site may not call this server.{remedy}", "foreign_origin")
