"""Events that a customer's filter had no time for while they were stored are judged here, where no store waits."""

from functools import partial

from pombo.model.events import Event
from pombo.postgres.pool import Database
from pombo.runtime.rounds import run_round
from pombo.store import matching
from pombo.subscriptions import routing, rules
from pombo.subscriptions.filters import runner

_PAGE = 100

# It skips from one subscription to the next. A customer has one turn in a round, however many of them it has.
_NEXT_IN_TURN = """
    WITH RECURSIVE waiting (subscription) AS (
        SELECT min(subscription) FROM pombo.unjudged
        UNION ALL
        SELECT (SELECT min(subscription) FROM pombo.unjudged u WHERE u.subscription > waiting.subscription)
        FROM waiting WHERE subscription IS NOT NULL
    )
    SELECT DISTINCT ON (workspace, customer) workspace, customer, subscription FROM waiting, LATERAL (
        SELECT workspace, customer FROM pombo.queues q WHERE q.subscription = waiting.subscription OFFSET 0) queue
    ORDER BY workspace, customer, random()"""

_FRONT = f"""
    SELECT id, number, place
    FROM (SELECT number, ids[:{_PAGE}] FROM pombo.unjudged WHERE subscription = $1 ORDER BY number LIMIT {_PAGE}) first_rows,
         unnest(ids) WITH ORDINALITY AS item (id, place)
    ORDER BY number, place LIMIT {_PAGE}"""


async def _judge_page(db: Database, workspace: str, customer: str, subscription: str) -> bool:
    """By the subscription as it is now, so that changing a costly filter helps at once."""
    front = await db.fetch(_FRONT, subscription)
    table = await rules.load_one(db, workspace, subscription)
    if not front or table is None:
        return False
    ids = [row["id"] for row in front]
    rows = await db.fetch(
        f"SELECT {matching.columns(table)} FROM pombo.events_with_ids($1, $2) ORDER BY seq", workspace, ids
    )
    events = [Event(*row) for row in rows]
    verdicts: routing.Verdicts = {}
    judged = await matching.judge(
        table, events, verdicts, partial(runner.verdicts_aside, workspace, customer)
    )
    last = front[-1 if judged == len(events) else ids.index(events[judged - 1].id)]
    await db.fetch(
        "SELECT pombo.queue_judged($1, $2, $3, $4, $5, $6, $7, $8)",
        subscription,
        ids[0],
        last["number"],
        last["place"],
        *matching.among(table, events[:judged], verdicts),
    )
    return True


async def advance(db: Database) -> bool:
    """Judge a page for some of the customers that have any. Returns whether any moved."""
    turns = await db.fetch(_NEXT_IN_TURN)
    return await run_round((each["workspace"], partial(_judge_page, db, *each)) for each in turns)
