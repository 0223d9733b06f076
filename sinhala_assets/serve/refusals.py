"""Errors in the shape of OpenAI's protocol, and the reading of a request's JSON."""

from collections.abc import Mapping
from typing import TypeVar

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError

from sinhala_assets.errors import encodable, expectation

M = TypeVar("M", bound=BaseModel)
# Room for the longest text with every letter escaped.
_MOST_BYTES = 256 << 10
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "5"}}


class RefusalError(Exception):
    """`param` names the field of the request that is at fault."""

    def __init__(self, status: int, message: object, code: str, param: str | None = None) -> None:
        super().__init__(encodable(str(message)))
        self.status = status
        self.code = code
        self.param = param

    def response(self, headers: Mapping[str, str] | None = None) -> JSONResponse:
        """Returns it as JSON, with its status."""
        kind = _TYPES.get(self.status, "invalid_request_error")
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        own = _HEADERS.get(self.status, {})
        return JSONResponse({"error": error}, self.status, {**own, **(headers or {})})


async def read_body(request: Request, most_bytes: int) -> bytearray:
    """Reads a request's body, and refuses it as soon as it is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            message = f"The request is over the limit of {most_bytes >> 10:,} KiB."
            raise RefusalError(413, message, "request_too_large")
    return body


async def read_json(request: Request, model: type[M]) -> M:
    """Reads a request as that model, whatever its content type, since `curl -d` sends a wrong one."""
    body = await read_body(request, _MOST_BYTES)
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
    if not fault["loc"]:
        raise RefusalError(400, f"The request is not a JSON object in UTF-8: {fault['msg']}.", "invalid_json")
    param = str(fault["loc"][0])
    wrong = "is missing" if fault["type"] == "missing" else f"must be {expectation(fault['msg'])}"
    raise RefusalError(400, f"`{param}` {wrong}.", "invalid_value", param)
