"""Counting the stored events that break their workspace's types, whichever way they came."""

import time
from collections.abc import Sequence

from pombo.catalog import checking
from pombo.catalog.cache import Catalog
from pombo.errors import UnavailableError
from pombo.model.events import Event
from pombo.postgres.pool import Database
from pombo.runtime.failures import warn_throttled

_CHECK_SECONDS = 2  # for one batch; only its own workspace waits
_MAX_UNSAVED = 10_000  # types
_OWN_SOURCE, _OWN_TYPES = "pombo", "pombo."

# Version 0 stands for no declaration. A count that was made under another version than the present one is dropped.
_SAVE = """
    INSERT INTO pombo.type_violations AS known (workspace, type, version, count, event_id, message)
    SELECT new.* FROM unnest($1::text[], $2::text[], $3::int[], $4::bigint[], $5::text[], $6::text[])
                      AS new (workspace, type, version)
    JOIN pombo.workspace_settings USING (workspace)
    LEFT JOIN pombo.declared_types t USING (workspace, type)
    WHERE new.version = coalesce(t.version, 0) ORDER BY 1, 2
    ON CONFLICT (workspace, type) DO UPDATE
    SET count = excluded.count + CASE WHEN known.version = excluded.version THEN known.count ELSE 0 END,
        version = excluded.version, event_id = excluded.event_id, message = excluded.message, at = now()"""


class Violations:
    """Nothing here raises, as no count is worth holding events for. A crash may lose the last counts."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._catalog = Catalog(db)
        self._unsaved: dict[tuple[str, str, int], tuple[int, str, str]] = {}

    async def count(self, workspace: str, events: Sequence[Event]) -> None:
        await self._catalog.keep_fresh()
        try:
            rules = await self._catalog.rules_of(workspace)
        except UnavailableError:
            return checking.VIOLATIONS.labels(workspace, "unchecked").inc(len(events))
        if rules is None:
            return None
        findings = await checking.check(workspace, rules, events, time.monotonic() + _CHECK_SECONDS)
        stored = unchecked = 0
        for position, finding in sorted(findings.items()):
            event = events[position]
            if event.erased:
                continue
            rule = rules.by_type.get(event.type)
            if finding.code == checking.NOT_CHECKED:
                unchecked += 1
            elif rule or not (event.source == _OWN_SOURCE and event.type.startswith(_OWN_TYPES)):
                stored += 1
                key = workspace, event.type, rule.version if rule else 0
                if (earlier := self._unsaved.get(key)) or len(self._unsaved) < _MAX_UNSAVED:
                    self._unsaved[key] = 1 + (earlier[0] if earlier else 0), event.id, finding.message
        for outcome, count in (("stored", stored), ("unchecked", unchecked)):
            if count:
                checking.VIOLATIONS.labels(workspace, outcome).inc(count)
        return None

    async def save(self) -> None:
        saving, self._unsaved = self._unsaved, {}
        if not saving:
            return
        try:
            await self._db.fetch(_SAVE, *zip(*(key + value for key, value in saving.items()), strict=True))
        except UnavailableError as error:
            warn_throttled(error)
            for key, (count, *last) in saving.items() if not error.may_have_committed else ():
                later = self._unsaved.get(key, (0, last[0], last[1]))
                self._unsaved[key] = count + later[0], later[1], later[2]
