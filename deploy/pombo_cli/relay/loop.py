"""`pombo relay run`: read, publish, delete. Each row has an idempotency key, so every step is safe to repeat.

The lock only saves work. Two relays that both send a row each send the rows before it first, and Pombo keeps one.
"""

import asyncio
import contextlib
import time

import psycopg

from pombo.client.connection import Connection, pause_seconds
from pombo.errors import SetupError
from pombo.runtime import probes
from pombo.runtime.ports import Address, Ports
from pombo.runtime.process import prepare_process
from pombo.runtime.tasks import background, wait_until_set
from pombo.settings import Settings
from pombo_cli.relay import database, table
from pombo_cli.relay.database import Session
from pombo_cli.relay.sender import Outcome, Sender
from pombo_cli.relay.status import Status

# A trigger with NOTIFY would make the user's commits take turns, and forbid two-phase ones.
_POLL_SECONDS = 0.025
_RETRY_SECONDS = 0.5
_PROBE_SECONDS = 2
_SURVEY_SECONDS = 1
_SURVEY_TIMEOUT_SECONDS = 60
_SURVEY_REST_FACTOR = 20  # a large table is surveyed less often
_MAX_PAUSE_SECONDS = 120
_STOP_SECONDS = 3


class Relay:
    def __init__(self, address: str, sender: Sender, status: Status, stop: asyncio.Event) -> None:
        self._address, self._sender, self._status, self._stop = address, sender, status, stop
        self._surveyed_id: int | None = None
        self._failures = 0

    async def run(self) -> None:
        """Until the stop. Raises `SetupError` for what is wrong at the start; later it waits for a repair."""
        await self._sender.check_key()
        await self._check_database()
        async with background(self._survey()):
            while not self._stop.is_set():
                try:
                    async with database.connect(self._address) as session:
                        await self._take_turns(session)
                except psycopg.Error as error:
                    self._status.note_database_failure(database.describe(error))
                    await wait_until_set(self._stop, _RETRY_SECONDS)

    async def _check_database(self) -> None:
        was_there = False
        while not self._stop.is_set():
            try:
                async with database.connect(self._address) as session:
                    return await table.check(session)
            except psycopg.Error as error:
                cause = database.describe(error)
            # Asked twice, as the server may have started just after the failure.
            is_there = await database.accepts_connections(self._address)
            if was_there and is_there:
                raise SetupError(f"the database at --database-url refuses the relay: {cause}")
            if not (was_there := is_there):
                self._status.note_database_failure(cause)
                await wait_until_set(self._stop, _RETRY_SECONDS)
        return None

    async def _take_turns(self, session: Session) -> None:
        reader = table.Reader(session)
        while not self._stop.is_set():
            if await table.try_lock(session):
                seconds = await self._publish(session, reader)
            else:
                self._status.note_turn(is_active=False)
                seconds = _RETRY_SECONDS
            until = time.monotonic() + seconds
            while not self._stop.is_set() and (left := until - time.monotonic()) > 0:
                # Another relay may fare better. Saying so again keeps the session alive.
                await table.unlock(session)
                self._status.note_unlocked()
                await wait_until_set(self._stop, min(left, database.SILENCE_SECONDS / 4))

    async def _publish(self, session: Session, reader: table.Reader) -> float:
        """Until the stop, or a call fails. Returns how long to wait then."""
        while not self._stop.is_set():
            if self._surveyed_id is not None:
                reader.go_back(self._surveyed_id)
                self._surveyed_id = None
            rows = await reader.read()
            self._status.note_turn(is_active=True)
            outcome = await self._sender.send(rows)
            await self._settle(session, outcome)
            if outcome.unsent:
                reader.go_back(outcome.unsent[0].id)
            if outcome.failure:
                self._failures += 1
                return min(pause_seconds(outcome.failure, self._failures - 1), _MAX_PAUSE_SECONDS)
            if len(rows) < table.READ_ROWS:
                await asyncio.sleep(_POLL_SECONDS)
        return 0

    async def _settle(self, session: Session, outcome: Outcome) -> None:
        if outcome.accepted or outcome.rejected or outcome.failure:
            self._status.note_outcome(outcome)
        if outcome.accepted:
            self._failures = 0
            await table.delete(session, outcome.accepted)
        if outcome.rejected:
            await table.reject(session, outcome.rejected)

    async def _survey(self) -> None:
        """Counts the rows, and finds those that the reader misses. Its own connection keeps it from delaying any."""
        while True:
            try:
                async with database.connect(self._address, _SURVEY_TIMEOUT_SECONDS) as session:
                    while True:
                        began = time.monotonic()
                        survey = await table.survey(session)
                        self._status.note_survey(survey)
                        self._surveyed_id = survey.first_pending_id
                        rests_until = began + (time.monotonic() - began) * _SURVEY_REST_FACTOR
                        await asyncio.sleep(_SURVEY_SECONDS)
                        while time.monotonic() < rests_until:
                            await session.fetch("SELECT")  # or Postgres would end the session
                            await asyncio.sleep(_SURVEY_SECONDS)
            except psycopg.Error as error:
                self._status.note_survey_failure(database.describe(error))
                await asyncio.sleep(_SURVEY_SECONDS)


async def _probe(sender: Sender, status: Status) -> None:
    while True:
        status.is_api_up = await sender.is_api_up()
        await asyncio.sleep(_PROBE_SECONDS)


async def relay(
    settings: Settings, address: str, api: Connection, calls_per_minute: int, listen_at: Address
) -> None:
    """Run until SIGTERM or SIGINT, and give the round under way a moment to end. Raises `SetupError`."""
    stop, status, sender = prepare_process(), Status(), Sender(api, calls_per_minute)
    ports = Ports(settings, listen_at)
    app = probes.asgi_app(settings, status.health, status.metrics if ports.main_has_metrics else None)
    loops = [] if listen_at.port is None else [_probe(sender, status)]

    async def limit_stop(deadline: asyncio.Timeout) -> None:
        await stop.wait()
        deadline.reschedule(asyncio.get_running_loop().time() + _STOP_SECONDS)

    async with contextlib.aclosing(api), ports.serving(app, status.metrics):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as deadline, background(limit_stop(deadline), *loops):
                await Relay(address, sender, status, stop).run()
