"""Tickets: credentials that open the account stream, and nothing else."""

import secrets
import time
from typing import Annotated, NamedTuple

import msgspec

from pombo.accounts.keys import hash_of
from pombo.model import validation
from pombo.model.events import Event, matches
from pombo.model.times import format_time
from pombo.postgres.pool import Database

PREFIX = "atk_"


class NewTicket(validation.Strict):
    seat: validation.Seat | None = None
    customer: validation.Customer | None = None
    types: validation.Selectors | None = None
    ttl_seconds: Annotated[int, msgspec.Meta(ge=1, le=86_400)] = 3600


class Ticket(NamedTuple):
    key_hash: bytes
    seat: str | None
    types: list[str]
    expires_at: float  # on the monotonic clock
    customer: str | None

    def shows(self, event: Event) -> bool:
        return (
            self.customer in (None, event.customer)
            and self.seat in (None, event.seat)
            and matches(self.types, event.type)
        )


async def create(db: Database, key_id: str, new: NewTicket) -> tuple[str, str]:
    """The ticket, and when it expires. By default a seat must not see what is said about the person."""
    secret = PREFIX + secrets.token_hex(32)
    values = "$1, $2, $3, $4, now() + make_interval(secs => $5)"
    # In a table of its own, where an older process does not find it, and so cannot show it everyone's events.
    insert = (
        f"INSERT INTO pombo.customer_tickets (hash, key_id, seat, types, expires_at, customer) VALUES ({values}, $6)"
        if new.customer
        else f"INSERT INTO pombo.tickets (hash, key_id, seat, types, expires_at) VALUES ({values})"
    )
    expires_at = await db.value(
        insert + " RETURNING expires_at",
        hash_of(secret),
        key_id,
        new.seat,
        new.types or ["pairing.*" if new.seat else "*"],
        new.ttl_seconds,
        *([new.customer] if new.customer else []),
    )
    return secret, format_time(expires_at)


async def find(db: Database, secret: str) -> Ticket | None:
    row = await db.row(
        """SELECT k.hash, seat, types, extract(epoch FROM expires_at - now())::float8, customer
           FROM (SELECT key_id, seat, types, expires_at, NULL AS customer FROM pombo.tickets WHERE hash = $1
                 UNION ALL
                 SELECT key_id, seat, types, expires_at, customer FROM pombo.customer_tickets WHERE hash = $1) t
           JOIN pombo.keys k ON k.id = t.key_id WHERE expires_at > now()""",
        hash_of(secret),
    )
    return Ticket(row[0], row[1], row[2], time.monotonic() + row[3], row[4]) if row else None
