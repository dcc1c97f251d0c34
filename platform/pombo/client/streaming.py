"""The account stream, followed across dropped connections and expired tickets."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any

from typing_extensions import Self

from . import jsontext
from .connection import Connection, is_passing, log, pause_seconds, query_string, refusal_of
from .errors import PomboError
from .records import Event
from .transport import Answer, TransportError

_SILENCE_SECONDS = 45  # three missed keep-alives
_ENVELOPE_NAMES = {"id": "event_id", "seatUid": "seat", "payload": "data", "occurredAt": "time"}


async def _blocks(answer: Answer) -> AsyncGenerator[dict[bytes, bytes], None]:
    """Split as bytes: as text, a line would also end at U+2028."""
    rest = b""
    while chunk := await answer.read_some():
        *blocks, rest = (rest + chunk).split(b"\n\n")
        for block in blocks:
            yield dict(line.partition(b": ")[::2] for line in block.split(b"\n"))


def _event(data: bytes) -> Event:
    members = jsontext.members(data)
    return Event.parse(jsontext.join({_ENVELOPE_NAMES.get(name, name): members[name] for name in members}))


class Stream:
    """Entering it fixes the position: every event stored after that is yielded, once and in order."""

    def __init__(self, connection: Connection, ticket: Mapping[str, Any], last_event_id: str | None) -> None:
        self._connection = connection
        self._wanted_ticket = ticket
        self._ticket: str | None = None
        self._position = last_event_id
        self._has_opened = False
        self._events = self._follow()

    async def __aenter__(self) -> Self:
        await anext(self._events)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._events.aclose()

    def __aiter__(self) -> AsyncIterator[Event]:
        return self

    async def __anext__(self) -> Event:
        while (event := await anext(self._events)) is None:
            pass
        return event

    async def _follow(self) -> AsyncGenerator[Event | None, None]:
        """Yields None each time that it has connected."""
        failures = 0
        while True:
            failure = None
            try:
                async with aclosing(self._read()) as events:
                    async for event in events:
                        self._has_opened, failures = True, 0
                        yield event
            except TransportError as error:
                failure = self._connection.unreachable(error)
            except PomboError as error:
                failure = error
            if failure and failure.status == 401 and self._ticket:
                self._ticket = None  # it has expired; a revoked key fails to make the next
            elif failure and not (self._has_opened and is_passing(failure)):
                raise failure
            elif failure:
                log.warning("waiting for Pombo: %s", failure)
            await asyncio.sleep(pause_seconds(failure, failures))
            failures += 1

    async def _read(self) -> AsyncGenerator[Event | None, None]:
        connection = self._connection
        if self._ticket is None:
            self._ticket = jsontext.decode(await connection.call("POST", "/tickets", self._wanted_ticket))[
                "ticket"
            ]
        query = query_string(ticket=self._ticket, last_event_id=self._position or "")
        path = f"/accounts/{connection.workspace}/events{query}"
        async with connection.request("GET", path, _SILENCE_SECONDS) as answer:
            if answer.status != 200:
                raise refusal_of(answer, await answer.read())
            async with aclosing(_blocks(answer)) as blocks:
                async for block in blocks:
                    if block.get(b"event") == b"reset":
                        message = f"{self._position!a} is not kept in this workspace: start from the present"
                        raise PomboError("stream_reset", message, status=404)
                    if b"id" in block:
                        self._position = block[b"id"].decode()
                        yield _event(block[b"data"]) if block.get(b"event") == b"event" else None
