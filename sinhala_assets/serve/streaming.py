"""Sends speech as it is made. One thread speaks, and the requests take turns, a part each."""

import asyncio
import base64
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

from fastapi import Response
from starlette.types import Message, Receive, Scope, Send

from sinhala_assets.audio.encode import FORMATS, encode
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.serve.refusals import RefusalError
from sinhala_assets.weights.source import Floats

MOST_REQUESTS = 32
SPEAKER_THREAD = "speaker"
LEFT_OUT_HEADER = "x-characters-left-out"
# A client that takes nothing for this long gives up its place.
_PATIENCE_SECONDS = 120
# Some clients refuse a longer line of an event stream.
_EVENT_BYTES = 24_000


class SpeechQueue:
    """`size` counts the requests that are being read or spoken, or wait for a turn."""

    def __init__(self) -> None:
        self.size = 0
        self.speaker = ThreadPoolExecutor(1, SPEAKER_THREAD)

    @contextmanager
    def place(self) -> Iterator[None]:
        """Holds a place, or refuses. It is for the event loop's thread alone."""
        if self.size >= MOST_REQUESTS:
            message = f"The queue is full, with {MOST_REQUESTS} requests. Try again later."
            raise RefusalError(429, message, "queue_full")
        self.size += 1
        try:
            yield
        finally:
            self.size -= 1


class Reply(NamedTuple):
    """`pieces` yields `length` times. With `as_events`, the audio is sent as server-sent events."""

    pieces: Iterator[Floats]
    length: int
    format: str
    as_events: bool
    left_out: int


class SpeechResponse(Response):
    """`prepare` reads the text, once there is a place. Its pieces end early when its event is set."""

    def __init__(self, queue: SpeechQueue, prepare: Callable[[threading.Event], Reply]) -> None:
        super().__init__()
        del self.headers["content-length"]
        self._queue = queue
        self._prepare = prepare
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers until the speech ends or the client leaves."""
        cancel = threading.Event()
        with self._queue.place():
            reply = await asyncio.to_thread(self._prepare, cancel)
            work = self._answer(reply, scope, receive, send), _departure(receive)
            tasks = [asyncio.create_task(own) for own in work]
            try:
                with suppress(asyncio.CancelledError):  # the server is stopping
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                cancel.set()
                for task in tasks:
                    task.cancel()

    async def _answer(self, reply: Reply, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._speak(reply, send)
        except TimeoutError:
            log.error("A client was dropped, since it took no audio for %d s.", _PATIENCE_SECONDS)
        except Exception as error:  # a model raises many kinds, and none may reach the next request
            log.error("A request failed: %s", error if isinstance(error, UserError) else repr(error))
            # After the first sound, the connection is cut, so that no client takes a part for the whole.
            if not self._has_begun:
                why = ". See the server's log"
                if isinstance(error, UserError):
                    why = f": it {error.cause}. {error.remedy}"
                failure = RefusalError(500, f"The voice failed{why}.", "speech_failed")
                await failure.response()(scope, receive, send)

    async def _speak(self, reply: Reply, send: Send) -> None:
        def take_a_turn() -> "asyncio.Future[Floats]":
            return asyncio.wrap_future(self._queue.speaker.submit(next, reply.pieces))

        media_type = "text/event-stream" if reply.as_events else FORMATS[reply.format].media_type
        self.headers.update({"content-type": media_type, LEFT_OUT_HEADER: str(reply.left_out)})
        wrap = _as_events if reply.as_events else bytes
        spoken: deque[Floats] = deque()
        chunks = encode((spoken.popleft() for _ in range(reply.length)), reply.format, reply.length == 1)
        turn = take_a_turn()
        try:
            for left in reversed(range(reply.length)):
                spoken.append(await turn)
                if left:
                    # The next part is spoken while this one is encoded and sent.
                    turn = take_a_turn()
                if chunk := await asyncio.to_thread(next, chunks):
                    await self._send(send, wrap(chunk), has_more=True)
            end = wrap(await asyncio.to_thread(b"".join, chunks))
            await self._send(send, end + _LAST_EVENT if reply.as_events else end, has_more=False)
        finally:
            turn.cancel()

    async def _send(self, send: Send, chunk: bytes, has_more: bool) -> None:
        if not self._has_begun:
            self._has_begun = True
            if not has_more:
                self.headers["content-length"] = str(len(chunk))
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        message: Message = {"type": "http.response.body", "body": chunk, "more_body": has_more}
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await send(message)


def _event(kind: str, **fields: object) -> bytes:
    return f"data: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()


_LAST_EVENT = _event("done", usage={"input_tokens": 0, "output_tokens": 0, "total_tokens": 0})


def _as_events(audio: bytes) -> bytes:
    pieces = (audio[at : at + _EVENT_BYTES] for at in range(0, len(audio), _EVENT_BYTES))
    return b"".join(_event("delta", audio=base64.b64encode(piece).decode()) for piece in pieces)


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
