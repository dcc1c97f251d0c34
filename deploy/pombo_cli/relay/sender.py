"""Rows as calls to `POST /events`: one call at a time, so that Pombo takes them in their order."""

import asyncio
import time
from dataclasses import dataclass, field

import msgspec

from pombo.client.connection import Connection, is_passing
from pombo.client.records import Receipt
from pombo.client.transport import TransportError
from pombo.errors import PomboError, SetupError
from pombo.publish.validation import MAX_EVENTS
from pombo_cli.relay.pace import Pace
from pombo_cli.relay.table import MAX_BYTES, Row

# The API answers within 5 s. Together these stay under `database.SILENCE_SECONDS`.
CALL_SECONDS = 6
_ROUND_SECONDS = 1
_CALL_BYTES = 1_000_000  # what proxies commonly let through

_TOO_LARGE = f"payload_too_large: data is over {MAX_BYTES} bytes, more than any tier takes"


class _Event(msgspec.Struct, omit_defaults=True, gc=False):
    type: str
    data: msgspec.Raw
    idempotency_key: str
    ordering_key: str | None = None
    deliver_at: str | None = None
    customer: str | None = None
    seat: str | None = None
    tier: str | None = None


@dataclass
class Outcome:
    accepted: list[Row] = field(default_factory=list)
    duplicates: int = 0  # among the accepted
    rejected: dict[Row, str] = field(default_factory=dict)
    unsent: list[Row] = field(default_factory=list)
    failure: PomboError | None = None


def _encode(row: Row) -> bytes:
    key = f"outbox:{row.row_key}" if row.idempotency_key is None else row.idempotency_key
    data = msgspec.Raw(row.data or "null")
    return msgspec.json.encode(
        _Event(row.type, data, key, row.ordering_key, row.deliver_at, row.customer, row.seat, row.tier)
    )


class Sender:
    def __init__(self, api: Connection, calls_per_minute: int) -> None:
        self._api = api
        self._pace = Pace(calls_per_minute, time.monotonic())
        self._most_events = MAX_EVENTS

    async def check_key(self) -> None:
        """Raises `SetupError` if Pombo refuses the key. Only one that may publish is told that a call is empty."""
        self._pace.allows(time.monotonic(), is_full=True)
        try:
            await self._call([])
        except PomboError as error:
            if error.code != "invalid_body" and not is_passing(error):
                raise SetupError(
                    f"cannot publish with this POMBO_URL, POMBO_WORKSPACE and POMBO_API_KEY: {error}"
                ) from None

    async def is_api_up(self) -> bool:
        """It counts against no key. A proxy that hides `/health` is taken for a sign of life."""
        try:
            async with self._api.request("GET", "/health", CALL_SECONDS) as answer:
                await answer.read()
                return answer.status < 500
        except TransportError:
            return False

    async def send(self, rows: list[Row]) -> Outcome:
        """Send rows from the first on, until a call fails, the pace says to wait, or the round's time is up."""
        outcome = Outcome(unsent=[row for row in rows if row.data is not None])
        outcome.rejected = {row: _TOO_LARGE for row in rows if row.data is None}
        deadline = time.monotonic() + _ROUND_SECONDS
        while outcome.unsent and not outcome.failure and (now := time.monotonic()) < deadline:
            events = self._next_call(outcome.unsent)
            if not self._pace.allows(now, len(events) == MAX_EVENTS or len(events) < len(outcome.unsent)):
                break
            try:
                self._note(await self._call(events), outcome)
            except PomboError as error:
                self._note_refusal(error, len(events), outcome)
        return outcome

    def _next_call(self, rows: list[Row]) -> list[bytes]:
        events, size = [], 0
        for event in map(_encode, rows[: self._most_events]):
            if (size := size + len(event) + 1) > _CALL_BYTES:
                break
            events.append(event)
        return events

    async def _call(self, events: list[bytes]) -> Receipt:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                answer = await self._api.call("POST", "/events", b'{"events":[%b]}' % b",".join(events))
            receipt = msgspec.json.decode(answer, type=Receipt)
            indexes = [each.index for each in receipt.accepted] + [each.index for each in receipt.rejected]
            if sorted(indexes) == list(range(len(events))):
                return receipt
        except TimeoutError as error:
            raise self._api.unreachable(error) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        raise PomboError("unexpected_answer", "the answer came from something other than Pombo's API")

    def _note(self, receipt: Receipt, outcome: Outcome) -> None:
        rows = outcome.unsent
        outcome.accepted += [rows[each.index] for each in receipt.accepted]
        outcome.duplicates += sum(each.duplicate for each in receipt.accepted)
        outcome.rejected |= {rows[each.index]: f"{each.code}: {each.message}" for each in receipt.rejected}
        del rows[: len(receipt.accepted) + len(receipt.rejected)]
        self._most_events = min(self._most_events * 2, MAX_EVENTS)

    def _note_refusal(self, error: PomboError, count: int, outcome: Outcome) -> None:
        """A body that is refused whole is halved, until the row that spoils it stands alone."""
        if error.code != "invalid_body" and error.status != 413:
            outcome.failure = error
        elif count > 1:
            self._most_events = count // 2
        else:
            outcome.rejected[outcome.unsent.pop(0)] = str(error)
