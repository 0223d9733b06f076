"""Sends speech as it is made. One thread speaks, and the requests take turns, a sentence each."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from fastapi import Response
from starlette.types import Message, Receive, Scope, Send

from sinhala_assets.audio.encode import FORMATS, encode
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.serve.refusals import RefusalError
from sinhala_assets.weights.source import Floats

MOST_REQUESTS, SPEAKER_THREAD = 32, "speaker"
# A client that takes nothing for this long gives up its place.
_PATIENCE_SECONDS = 120


class SpeechQueue:
    """`size` counts the requests that are being spoken or wait for a turn."""

    def __init__(self) -> None:
        self.size, self.speaker = 0, ThreadPoolExecutor(1, SPEAKER_THREAD)


class SpeechResponse(Response):
    """`pieces` yields `count` times, and ends early once `cancel` is set."""

    def __init__(
        self, queue: SpeechQueue, pieces: Iterator[Floats], count: int, cancel: threading.Event, format: str
    ) -> None:
        super().__init__(media_type=FORMATS[format].media_type)
        del self.headers["content-length"]
        self._queue, self._pieces, self._count, self._cancel = queue, pieces, count, cancel
        self._format, self._has_begun = format, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._queue.size >= MOST_REQUESTS:
            full = f"The queue is full, with {MOST_REQUESTS} requests. Try again later."
            await RefusalError(429, full, "queue_full").response({"retry-after": "5"})(scope, receive, send)
            return
        self._queue.size += 1
        tasks = (
            asyncio.create_task(self._answer(scope, receive, send)),
            asyncio.create_task(_departure(receive)),
        )
        try:
            with suppress(asyncio.CancelledError):  # the server is stopping
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._queue.size -= 1
            self._cancel.set()
            for task in tasks:
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._speak(send)
        except TimeoutError:
            log.error("A client was dropped, since it took no audio for %d s.", _PATIENCE_SECONDS)
        except Exception as error:  # torch raises many kinds, and none may reach the next request
            log.error("A request failed: %s", error if isinstance(error, UserError) else repr(error))
            # After the first sound, the connection is cut, so that no client takes a part for the whole.
            if not self._has_begun:
                why = (
                    f": it {error.cause}. {error.remedy}"
                    if isinstance(error, UserError)
                    else ". See the server's log"
                )
                await RefusalError(500, f"The voice failed{why}.", "speech_failed").response()(
                    scope, receive, send
                )

    async def _speak(self, send: Send) -> None:
        def take_a_turn() -> "asyncio.Future[Floats]":
            return asyncio.wrap_future(self._queue.speaker.submit(next, self._pieces))

        spoken: deque[Floats] = deque()
        chunks, turn = encode((spoken.popleft() for _ in range(self._count)), self._format), take_a_turn()
        try:
            for left in reversed(range(self._count)):
                spoken.append(await turn)
                # The next sentence is spoken while this one is encoded and sent.
                turn = take_a_turn() if left else turn
                await self._send(send, await asyncio.to_thread(next, chunks), True)
            await self._send(send, await asyncio.to_thread(b"".join, chunks), False)
        finally:
            turn.cancel()

    async def _send(self, send: Send, chunk: bytes, has_more: bool) -> None:
        if not self._has_begun:
            self._has_begun = True
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        message: Message = {"type": "http.response.body", "body": chunk, "more_body": has_more}
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await send(message)


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
