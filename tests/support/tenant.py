"""One workspace, as its user sees it over HTTP."""

import secrets
import ssl

import httpx

from pombo.accounts import keys, workspaces
from tests.support.stack import eventually

# Shared, because loading the root certificates takes longer than most tests.
_TLS = ssl.create_default_context()


def expect(response, status):
    """The JSON of a response that must have this status."""
    assert response.status_code == status, f"{response.status_code} {response.text[:500]}"
    return response.json() if response.content else None


class Tenant:
    """`http` is based at the workspace and carries the key: `await tenant.http.get("/dead")`.

    The short methods assert success. They take a subscription as its id, or as `subscribe` returned it.
    """

    def __init__(self, url, workspace, key, key_id=None):
        self.workspace = workspace
        self.key = key
        self.key_id = key_id
        self.url = f"{url}/v1/workspaces/{workspace}"
        self.http = httpx.AsyncClient(
            base_url=self.url,
            headers={"authorization": f"Bearer {key}"},
            timeout=30,
            trust_env=False,
            verify=_TLS,
        )
        self.env = {"POMBO_URL": url, "POMBO_WORKSPACE": workspace, "POMBO_API_KEY": key}

    @classmethod
    async def create(cls, deployment, workspace=None, **key_options):
        db = await deployment.db()
        workspace = workspace or f"w{secrets.token_hex(6)}"
        await workspaces.create(db, workspace)
        options = {"permissions": keys.PERMISSIONS, "rate": 0, **key_options}
        made = await keys.create(db, {"workspace": workspace, **options})
        return cls(deployment.url, workspace, made.key, made.key_id)

    async def publish(self, type="order.paid", data=None, **fields):
        """Returns the event's id."""
        [event_id] = await self.publish_all([{"type": type, "data": data, **fields}])
        return event_id

    async def publish_all(self, events):
        """Publishes in calls of 100, in order, and returns the ids."""
        ids = []
        for start in range(0, len(events), 100):
            answer = expect(
                await self.http.post("/events", json={"events": events[start : start + 100]}), 202
            )
            assert answer["rejected"] == []
            ids += [accepted["event_id"] for accepted in answer["accepted"]]
        return ids

    async def subscribe(self, *types, name=None, filter=None, customer=None, **delivery):
        """To `*` by default. With `url` it is a webhook, and otherwise pull, unless `mode` is given."""
        delivery = {"mode": "webhook" if "url" in delivery else "pull", **delivery}
        body = {"types": list(types or ["*"]), "delivery": delivery, "name": name, "filter": filter}
        body["customer"] = customer
        body = {field: value for field, value in body.items() if value is not None}
        return expect(await self.http.post("/subscriptions", json=body), 201)

    async def pull(self, subscription, **options):
        """One call; returns its messages."""
        return expect(await self.http.post(f"{self.path(subscription)}/pull", json=options), 200)["messages"]

    async def receive(self, subscription, count=1, timeout=30, **options):
        """Pulls, without acknowledging, until it has `count` messages."""
        messages = []

        async def has_enough():
            wanted = {"max": min(100, count - len(messages)), "wait_seconds": 1, **options}
            messages.extend(await self.pull(subscription, **wanted))
            assert len(messages) >= count, f"pulled {len(messages)} of {count} messages"
            return messages

        return await eventually(has_enough, timeout, interval=0)

    async def ack(self, subscription, messages):
        """Takes messages or event ids; returns how many were acknowledged."""
        ids = [each if isinstance(each, str) else each["event_id"] for each in messages]
        return expect(await self.http.post(f"{self.path(subscription)}/ack", json={"ids": ids}), 200)["acked"]

    async def dead(self, **query):
        return expect(await self.http.get("/dead", params=query), 200)["dead"]

    async def stats(self):
        return expect(await self.http.get("/stats"), 200)

    async def stats_reach(self, timeout=30, **figures):
        """Waits until `/stats` shows exactly these figures, and returns all of it."""

        async def matches():
            stats = await self.stats()
            assert {name: stats[name] for name in figures} == figures, f"wanted {figures}, have {stats}"
            return stats

        return await eventually(matches, timeout)

    async def shows(self, subscription, timeout=30, **fields):
        """Waits until the subscription, or its `health`, has exactly these fields, and returns all of it."""

        async def matches():
            shown = expect(await self.http.get(self.path(subscription)), 200)
            flat = shown | shown.get("health", {})
            assert {name: flat[name] for name in fields} == fields, f"wanted {fields}, have {shown}"
            return shown

        return await eventually(matches, timeout)

    @staticmethod
    def path(subscription):
        identifier = subscription if isinstance(subscription, str) else subscription["subscription_id"]
        return f"/subscriptions/{identifier}"
