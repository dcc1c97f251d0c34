"""Searches across the days of `pombo.events`, checked against the table itself."""

import itertools

from pombo.model.events import matches
from pombo.store import reader, search


async def _history_ids(db, workspace, **query):
    found, cursor = [], None
    while True:
        page = await search.events(db, workspace, search.EventQuery(limit=7, cursor=cursor, **query))
        found += [bytes(each).split(b'"')[3][4:].decode() for each in page.events]
        if not (cursor := page.next_cursor):
            return found


async def assert_searches_find_all(db, workspace, patterns, seats):
    """Returns how many events the workspace has."""
    rows = await db.fetch(
        "SELECT id, seq, type, seat_id FROM pombo.events WHERE account_id = $1 ORDER BY id DESC", workspace
    )
    for pattern, seat in itertools.product(patterns, (None, *seats)):
        wanted = [
            id for id, _, type, its_seat in rows if matches([pattern], type) and seat in (None, its_seat)
        ]
        assert await _history_ids(db, workspace, type=pattern, seat=seat) == wanted, (pattern, seat)
    in_sequence = sorted((seq, id) for id, seq, _, _ in rows)
    for after, most in itertools.product(range(0, len(rows) + 1, 5), (1, 9)):
        read = [(seq, event.id) for seq, event in await reader.read_after(db, workspace, after, most)]
        assert read == [each for each in in_sequence if each[0] > after][:most], (after, most)
    scanned_id, scanned = "", set()
    while scanned_id is not None:
        scanned_id, first, last = await db.row(
            "SELECT * FROM pombo.scan_ids($1, $2, '~', 1)", workspace, scanned_id
        )
        scanned |= {first, last} - {None}
    assert scanned == {seq for seq, _ in in_sequence}
    return len(rows)
