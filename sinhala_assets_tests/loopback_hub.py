"""As much of the Hugging Face Hub as its client needs, on loopback, with faults on demand."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPO = "someone/stand-in"


class LoopbackHub:
    def __init__(self):
        self.repo = REPO
        self.commits, self.head = {}, None
        # (method, file name or "api", Range) of every request.
        self.requests = []
        # `faults` are used up, one for each download; `outage` answers every request.
        self.faults, self.outage = [], None
        self.token, self.ignores_range, self.on_download = None, False, None
        # Sent with every error, such as Retry-After; `cdn` is another server that downloads are sent on to.
        self.error_headers, self.cdn, self.waits = {}, None, []
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def commit(self, files, commit=None):
        commit = commit or hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = self.commits.get(self.head, {}) | files
        self.head = commit
        return commit

    def commit_folder(self, folder):
        return self.commit(
            {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        )

    def downloads(self, name="model.safetensors"):
        return [request for request in self.requests if request[:2] == ("GET", name)]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server.hub, self.path.split("?")[0]
        listing = re.fullmatch(f"/api/models/{hub.repo}(?:/revision/(.+))?", path)
        file = re.fullmatch(f"/{hub.repo}/resolve/([^/]+)/(.+)", path)
        hub.requests.append((self.command, file[2] if file else "api", self.headers["Range"]))
        fault = hub.outage or (hub.faults.pop(0) if hub.faults and file and self.command == "GET" else None)
        if fault == "hang":
            return hub._closing.wait(10)
        if isinstance(fault, int):
            return self._answer(fault, headers=hub.error_headers)
        revision = (listing or file or [None, "none"])[1]
        commit = hub.head if revision in (None, "main") else revision
        if commit not in hub.commits or (file and file[2] not in hub.commits[commit]):
            return self._answer(404)
        if listing:
            siblings = [{"rfilename": name} for name in hub.commits[commit]]
            return self._answer(
                200, json.dumps({"id": hub.repo, "sha": commit, "siblings": siblings}).encode()
            )
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self._answer(
                403 if self.headers["Authorization"] else 401, headers={"X-Error-Code": "GatedRepo"}
            )
        if hub.on_download and self.command == "GET":
            hub.on_download()
        return self._file(commit, file[2], fault)

    do_HEAD = do_GET

    def _file(self, commit, name, fault):
        body = self.server.hub.commits[commit][name]
        small = name.endswith((".txt", ".json"))
        digest = hashlib.sha1(b"blob %d\0" % len(body) + body) if small else hashlib.sha256(body)
        headers, status = {"X-Repo-Commit": commit, "ETag": f'"{digest.hexdigest()}"'}, 200
        if cdn := self.server.hub.cdn:
            linked = {"Location": cdn.url + self.path, "X-Linked-Size": str(len(body))}
            return self._answer(302, headers=headers | linked)
        if self.headers["Range"] and not self.server.hub.ignores_range:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            begin, end = int(first), int(last or len(body) - 1)
            headers["Content-Range"] = f"bytes {begin}-{end}/{len(body)}"
            body, status = body[begin : end + 1], 206
        if fault == "flip":
            body = body[:-1] + bytes([body[-1] ^ 1])
        return self._answer(status, body, headers, cut=fault == "cut")

    def _answer(self, status, body=b"", headers=None, cut=False):
        self.send_response(status)
        for key, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2] if cut else body)
