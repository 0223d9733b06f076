"""Keeps old links to a data folder's pages alive after its port has changed.

A link names its data folder. Whichever of our servers has the link's port sends the browser on.
"""

import socket
from contextlib import suppress
from pathlib import Path

from fastapi import Request
from starlette.exceptions import HTTPException

from sinhala_assets.errors import UserError
from sinhala_assets.files import user_folder, write_json
from sinhala_assets.records import find_record
from sinhala_assets.serve.refusals import RefusalError
from sinhala_assets.serve.server import listen
from sinhala_assets.store import Store


def _record_of(folder_id: str) -> Path:
    return user_folder() / "pages" / f"{folder_id}.json"


def announce(store: Store, port: int, earlier: int) -> None:
    """Notes that the folder's pages are on `port` now, and that links may name the `earlier` one."""
    path = _record_of(store.id)
    with suppress(UserError):  # without a cache, only the port in the settings works
        write_json(path, [*dict.fromkeys([port, earlier, *(find_record(path, list[int]) or [])])][:5])


def earlier_listeners(store: Store, host: str) -> list[socket.socket]:
    """Takes those of the folder's earlier ports that are free."""
    listeners = []
    for port in (find_record(_record_of(store.id), list[int]) or [])[1:]:
        with suppress(UserError):
            listeners.append(listen(host, port))
    return listeners


def send_on_if_foreign(store: Store, request: Request) -> None:
    """Raises a redirect for a link to another data folder's page."""
    folder_id = request.query_params.get("folder", store.id)
    ports = find_record(_record_of(folder_id), list[int]) if folder_id.isalnum() else None
    if folder_id == store.id:
        return
    if ports and ports[0] != request.url.port:
        raise HTTPException(307, headers={"location": str(request.url.replace(port=ports[0]))})
    message = f"This link is to another data folder than {store.root}. Start `sinhala-assets ui` on that one."
    raise RefusalError(404, message, "not_found")
