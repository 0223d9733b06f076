"""Decides who may ask: the holder of the key, or else this machine's programs and our own pages."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sinhala_assets.serve.refusals import RefusalError

_HEADERS = {
    # No script runs but our own files, whatever a text holds.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "media-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware. With a key, only the page that asks for it and /health are open."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        refusal = (
            self._without_key(scope["path"], headers) if self._key else _foreign(scope["method"], headers)
        )
        challenge = {"www-authenticate": "Bearer"} if self._key else {}
        await (refusal.response(challenge) if refusal else self._app)(scope, receive, send_with_headers)

    def _without_key(self, path: str, headers: Headers) -> RefusalError | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        has_key = scheme.lower() == "bearer" and secrets.compare_digest(
            given.encode("latin-1"), self._key.encode()
        )
        if has_key or path in ("/", "/health") or path.startswith("/static/"):
            return None
        return RefusalError(
            401, "The API key is missing or wrong. Send it as a bearer token.", "invalid_api_key"
        )


def _foreign(method: str, headers: Headers) -> RefusalError | None:
    """Another site can make a browser ask us, also through a name of its own that leads here."""
    host = headers.get("host", "")
    try:
        # Any port, since one may be forwarded to ours.
        is_ours = is_loopback(urlsplit(f"//{host}").hostname or "") and "@" not in host
    except ValueError:
        is_ours = False
    if not is_ours:
        return RefusalError(
            403, "The Host header is not this machine's. Use 127.0.0.1 or localhost.", "foreign_host"
        )
    is_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_own = headers.get("origin", f"http://{host}") == f"http://{host}"
    if is_own and (is_a_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")):
        return None
    return RefusalError(403, "Another site may not call this server.", "foreign_origin")
