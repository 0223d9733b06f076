"""What the speech server and the pages share: the app with its guard and errors, the socket, and uvicorn."""

import logging
import os
import socket
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sinhala_assets.errors import UserError, encodable, explained
from sinhala_assets.files import log
from sinhala_assets.reports.pages import environment
from sinhala_assets.serve.guard import Access, Guard
from sinhala_assets.serve.refusals import RefusalError
from sinhala_assets.serve.streaming import LEFT_OUT_HEADER, SPEAKER_THREAD

_HERE = Path(__file__).parent
templates = environment(_HERE / "templates")


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Answers with a template, filled in."""
    html = templates.get_template(template).render(links=request.app.state.links, **values)
    return HTMLResponse(encodable(html), status)


def new_app(access: Access) -> FastAPI:
    """Builds an app with no routes yet, behind the guard."""
    # FastAPI's own pages would load scripts from another site.
    app = FastAPI(openapi_url=None)
    app.state.links = ""
    app.add_middleware(Guard, access=access)
    if access.origins:
        # Outside the guard, since a browser asks for leave without the key.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=[LEFT_OUT_HEADER, "retry-after"],
        )
    app.mount("/static", StaticFiles(directory=_HERE / "static"))
    for kind in (RefusalError, HTTPException, ClientDisconnect, UserError, OSError):
        app.add_exception_handler(kind, _answer_error)
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    headers = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, HTTPException) and error.status_code == 307:
        return Response(status_code=307, headers=headers)
    if isinstance(error, HTTPException):
        error = RefusalError(error.status_code, f"{error.detail}.", "invalid_request")
    elif isinstance(error, UserError | OSError):
        error = RefusalError(500, explained(error), "data_folder_error")
    elif not isinstance(error, RefusalError):
        error = RefusalError(400, "The request was cut off.", "invalid_request")
    if request.headers.get("sec-fetch-dest") == "document":
        title = "This page cannot be shown"
        return page(request, "message.html", error.status, title=title, message=str(error))
    return error.response(headers)


def listen(host: str, port: int) -> socket.socket:
    """Takes the port at once, so that one in use is told before anything slow is done."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError):
        raise UserError("`host`", "is no address of this machine", "Give one such as 127.0.0.1") from None
    except OSError as error:
        raise UserError(f"port {port}", os.strerror(error.errno or 0), "Choose another --port") from None


def address_of(listener: socket.socket) -> str:
    """Returns the URL of a listening socket."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_about_the_server(record: logging.LogRecord) -> bool:
    """What is logged while a text is read quotes that text, which belongs to the client."""
    is_speaking = (record.threadName or "").startswith(SPEAKER_THREAD)
    return record.levelno >= (logging.WARNING if is_speaking else logging.ERROR)


def run(app: FastAPI, listeners: list[socket.socket], log_requests: bool) -> None:
    """Serves until Ctrl-C or SIGTERM."""
    log.addFilter(_is_about_the_server)
    # uvloop would take over the descriptor by which the program tells SIGTERM from Ctrl-C.
    config = uvicorn.Config(
        app, loop="asyncio", lifespan="off", ws="none", log_level="info" if log_requests else "warning",
        timeout_graceful_shutdown=2, server_header=False,
    )  # fmt: skip
    uvicorn.Server(config).run(listeners)
