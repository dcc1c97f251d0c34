"""What routing knows of subscriptions, and how that is loaded. The store checks that it is still current."""

import copy
from collections.abc import Collection
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import msgspec
from cachetools import LRUCache

from pombo.destinations.spec import Pushed
from pombo.errors import MisconfiguredError
from pombo.model.events import Event, matches
from pombo.postgres import functions
from pombo.postgres.pool import Database
from pombo.subscriptions import stored

_MAX_TYPES = 1000  # of one table
_MAX_CUSTOMER_RULES = 250_000  # of all workspaces; each takes about 250 bytes
_CHECKED_FROM = 100  # customers of one batch

_RULE = "s.id, s.spec, (extract(epoch FROM s.created_at) * 1e6)::bigint AS created_us, q.customer"
_TABLE = f"""
    SELECT routing_version, organization, (SELECT before_id FROM pombo.erasure_heads WHERE workspace = $1) AS erased_before,
           (SELECT coalesce(max(oldest_code_version), 0) FROM pombo.schema_version) AS oldest_code_version, {_RULE}
    FROM pombo.heads h JOIN pombo.workspaces w ON w.id = h.workspace
    LEFT JOIN (pombo.queues q JOIN pombo.subscriptions s ON s.id = q.subscription) ON q.workspace = h.workspace AND {{}}
    WHERE h.workspace = $1 AND NOT pombo.is_deleted($1) ORDER BY s.id"""
_OF_CHANGED_CUSTOMERS = f"""
    SELECT changed.customer AS name, changed.routing_version, its.* FROM pombo.changed_customers($1, $2) changed
    LEFT JOIN LATERAL (SELECT {_RULE} FROM pombo.queues q, LATERAL (
                           SELECT * FROM pombo.subscriptions WHERE id = q.subscription OFFSET 0) s
                       WHERE q.workspace = $1 AND q.customer = changed.customer OFFSET 0) its ON true"""


class Rule(NamedTuple):
    subscription: str
    types: tuple[str, ...]
    filter: str | None = None
    ordered: bool = False
    pushed: bool = False
    created_us: int = 0
    customer: str | None = None


class CustomerRules(NamedTuple):
    version: int
    rules: list[Rule]


def _rules_for(rules: list[Rule], type: str) -> list[Rule]:
    return [rule for rule in rules if _matches(rule.types, type)]


def _counts_for(rules: list[Rule], type: str) -> tuple[int, int]:
    """How many ordered subscriptions want a type, and how many others."""
    ordered = [rule.ordered for rule in _rules_for(rules, type)]
    return ordered.count(True), ordered.count(False)


_matches = lru_cache(4096)(matches)


@lru_cache(4096)
def _shared(types: tuple[str, ...]) -> tuple[str, ...]:
    """Many subscriptions want the same types, and need only one copy of them."""
    return types


class Table:
    """A workspace's own subscriptions at one version, and those of the customers of the events at hand."""

    def __init__(self, version: int, organization: str, rules: list[Rule], workspace: str = "") -> None:
        self.workspace = workspace
        self.version = version
        self.organization = organization
        self.rules = rules
        self.own_rules_for = lru_cache(_MAX_TYPES)(partial(_rules_for, rules))
        self.counts_for = lru_cache(_MAX_TYPES)(partial(_counts_for, rules))
        self.customers: dict[str, CustomerRules] = {}
        self.erased_before = ""  # no erasure covers an event from this id on

    def with_customers(self, customers: dict[str, CustomerRules]) -> Self:
        table = copy.copy(self)
        table.customers = customers
        return table

    def rules_for(self, event: Event) -> list[Rule]:
        own = self.own_rules_for(event.type)
        return own + self.customer_rules_for(event) if event.customer else own

    def customer_rules_for(self, event: Event) -> list[Rule]:
        its = self.customers.get(event.customer or "")
        return _rules_for(its.rules, event.type) if its else []

    @property
    def has_filters(self) -> bool:
        groups = self.rules, *(each.rules for each in self.customers.values())
        return any(rule.filter for rules in groups for rule in rules)


def _rule(row: Any) -> Rule:
    spec = stored.decode(row["spec"])
    ordered, pushed = spec.delivery.ordered, isinstance(spec.delivery, Pushed)
    return Rule(
        row["id"],
        _shared(tuple(spec.types)),
        spec.filter,
        ordered,
        pushed,
        row["created_us"],
        row["customer"],
    )


def _table(workspace: str, rows: list[Any]) -> Table | None:
    if not rows:
        return None
    # These subscriptions may have a field that narrows what they get, which this code would ignore.
    if rows[0]["oldest_code_version"] > functions.VERSION:
        raise MisconfiguredError(functions.TOO_OLD)
    rules = [_rule(row) for row in rows if row["id"]]
    table = Table(
        rows[0]["routing_version"],
        rows[0]["organization"],
        [each for each in rules if not each.customer],
        workspace,
    )
    table.customers = {each.customer: CustomerRules(0, [each]) for each in rules if each.customer}
    table.erased_before = rows[0]["erased_before"] or ""
    return table


async def load(db: Database, workspace: str) -> Table | None:
    """With the workspace's own subscriptions."""
    return _table(workspace, await db.fetch(_TABLE.format("q.customer IS NULL"), workspace))


async def load_one(db: Database, workspace: str, subscription: str) -> Table | None:
    """With one subscription, which here also wants the events from before it was made."""
    rows = await db.fetch(_TABLE.format("q.subscription = $2"), workspace, subscription)
    return _table(workspace, [{**row, "created_us": 0} for row in rows])


class CustomerCache:
    """The rules of the customers that have had events lately."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: LRUCache[tuple[str, str], CustomerRules] = LRUCache(
            _MAX_CUSTOMER_RULES, lambda each: min(len(each.rules) + 1, _MAX_CUSTOMER_RULES)
        )

    def forget(self, workspace: str, customers: Collection[str]) -> None:
        for customer in customers:
            self._known.pop((workspace, customer), None)

    async def rules_of(self, workspace: str, customers: Collection[str]) -> dict[str, CustomerRules]:
        """Among many customers one has probably changed, and asking now is cheaper than routing their events twice."""
        found = {name: known for name in customers if (known := self._known.get((workspace, name)))}
        if len(found) == len(customers) < _CHECKED_FROM:
            return found
        versions = {name: found[name].version if name in found else -1 for name in customers}
        loaded: dict[str, CustomerRules] = {}
        for row in await self._db.fetch(
            _OF_CHANGED_CUSTOMERS, workspace, msgspec.json.encode(versions).decode()
        ):
            its = loaded.setdefault(row["name"], CustomerRules(row["routing_version"], []))
            if row["id"]:
                its.rules.append(_rule(row))
        self._known.update({(workspace, name): its for name, its in loaded.items()})
        return found | loaded
