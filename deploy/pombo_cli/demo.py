"""`pombo up --demo`: a small shop's events, with receivers that have bad moments."""

import asyncio
import contextlib
import itertools
import math
import os
import random
import time
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import httpx
import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from pombo.errors import SetupError
from pombo.runtime import http
from pombo.runtime.process import prepare_process
from pombo.runtime.tasks import background
from pombo_cli.embedded.ports import HOST

Event = dict[str, Any]

_EVENTS_A_SECOND = 5
_TICK_SECONDS = 0.25
_PULL_SECONDS = 3
_INVOICE_ATTEMPTS = 3
_MAX_REMEMBERED_EVENTS = 10_000
_FIRST_ORDER = 4100

# The shop's business customers, who get webhooks of their own orders; by the last digit of an order's number.
_HEALTHY_CUSTOMER, _FAILING_CUSTOMER = "demo-padaria-sol", "demo-cafe-lua"
_CUSTOMER_OF_DIGIT = dict.fromkeys((1, 4, 7), _HEALTHY_CUSTOMER) | dict.fromkeys((2, 5, 8), _FAILING_CUSTOMER)
_PORTAL_SECONDS = 7 * 86_400

_BUYERS = ("Ana Conceição", "João Araújo", "Mei Tanaka", "Omar Haddad", "Zoë Martin", "Priya Nair")
_CITIES = ("São Paulo", "Lisboa", "Recife", "Porto", "Curitiba")
_PRICES = {"coffee-1kg": "89.90", "grinder": "349.00", "filters-100": "24.50", "kettle": "219.90"}

_encode = msgspec.json.Encoder(decimal_format="number").encode


def _subscriptions(receiver_url: str) -> list[dict[str, Any]]:
    def webhook(path: str, attempts: int) -> dict[str, Any]:
        retry = {"max_attempts": attempts, "initial_seconds": 0.5, "max_seconds": 5}
        return {"mode": "webhook", "url": f"{receiver_url}/{path}", "retry": retry}

    return [
        {"name": "Warehouse (demo)", "types": ["order.*", "shipment.*"], "delivery": webhook("warehouse", 8)},
        {
            "name": "Invoices (demo)",
            "types": ["order.paid"],
            "delivery": webhook("invoices", _INVOICE_ATTEMPTS),
        },
        {
            "name": "Fraud review (demo)",
            "types": ["payment.*"],
            "filter": "event.data.amount >= 300.0",
            "delivery": webhook("fraud", 5),
        },
        {"name": "Analytics (demo)", "types": ["*"], "delivery": {"mode": "pull"}},
        *(
            {
                "name": "Orders",
                "customer": customer,
                "types": ["order.*", "shipment.*"],
                "delivery": {"mode": "webhook", "url": f"{receiver_url}/{path}", "breaker": {}},
            }
            for customer, path in ((_HEALTHY_CUSTOMER, "padaria"), (_FAILING_CUSTOMER, "cafe"))
        ),
    ]


def _story(number: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """What happens to one order. Every tenth, from the first, is paid without a tax id."""
    customer, (sku, price) = random.choice(_BUYERS), random.choice(list(_PRICES.items()))
    quantity = random.randint(1, 3)
    charge = {"order": number, "amount": Decimal(price) * quantity, "currency": "BRL"}
    tax_id = f"{random.randrange(10**11):011}" if number % 10 else None
    yield "order.created", {"order": number, "customer": customer, "items": [{"sku": sku, "count": quantity}]}
    if tax_id and random.random() < 0.15:
        yield "payment.declined", {**charge, "reason": "insufficient_funds"}
        yield "order.cancelled", {"order": number, "reason": "unpaid"}
        return
    yield "payment.captured", {**charge, "method": random.choice(("pix", "card", "boleto"))}
    yield "order.paid", {**charge, "customer": customer, "tax_id": tax_id}
    yield "shipment.sent", {"order": number, "city": random.choice(_CITIES), "days": random.randint(1, 6)}


def _events() -> Iterator[Event]:
    for number in itertools.count(_FIRST_ORDER):
        customer = _CUSTOMER_OF_DIGIT.get(number % 10)
        for type, data in _story(number):
            yield {"type": type, "data": data, "ordering_key": f"order-{number}", "customer": customer}


def _receiver() -> FastAPI:
    app, began = FastAPI(openapi_url=None), time.monotonic()
    refusals: Counter[str] = Counter()

    @app.post("/warehouse")
    async def warehouse() -> Response:
        """Down for 10 seconds of every 45, which its retries outlast."""
        await asyncio.sleep(random.uniform(0.01, 0.08))
        if 20 <= (time.monotonic() - began) % 45 < 30:
            return JSONResponse({"error": "the stock database is restarting"}, 503)
        return JSONResponse({"queued": True}, 202)

    @app.post("/invoices")
    async def invoices(request: Request) -> Response:
        """Refuses an order without a tax id until it is a dead letter, and accepts its replay."""
        event = await request.json()
        if len(refusals) > _MAX_REMEMBERED_EVENTS:
            refusals.clear()
        complete = isinstance(event["data"], dict) and event["data"].get("tax_id", "") is not None
        if not complete and refusals[event["event_id"]] < _INVOICE_ATTEMPTS:
            refusals[event["event_id"]] += 1
            return JSONResponse({"error": "cannot issue an invoice without tax_id"}, 422)
        return JSONResponse({"invoice": f"NF-{random.randrange(10**6):06}"}, 201)

    @app.post("/fraud")
    async def fraud() -> Response:
        """Slow, and fails one request in three."""
        await asyncio.sleep(random.uniform(0.2, 0.9))
        if random.random() < 1 / 3:
            return Response("the scoring model timed out", 500)
        return JSONResponse({"risk": round(random.random() / 4, 2)})

    @app.post("/padaria")
    async def padaria() -> Response:
        return JSONResponse({"received": True})

    @app.post("/cafe")
    async def cafe() -> Response:
        """Down for the first 10 minutes of every 15, while its breaker holds its events."""
        if (time.monotonic() - began) % 900 < 600:
            return Response("upstream connect error", 502)
        return JSONResponse({"received": True})

    return app


async def _call(api: httpx.AsyncClient, method: str, path: str, body: object = None) -> Any:
    """Raises `httpx.HTTPError`."""
    response = await api.request(method, path, content=None if body is None else _encode(body))
    if response.is_error:
        raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
    return response.json() if response.content else None


async def _publish(api: httpx.AsyncClient) -> None:
    events, owed = _events(), 0.0
    while True:
        swell = 1 + 0.4 * math.sin(time.monotonic() / 6)
        count, owed = divmod(owed + _EVENTS_A_SECOND * _TICK_SECONDS * swell * random.uniform(0.4, 1.6), 1)
        if count:
            with contextlib.suppress(httpx.HTTPError):  # `up` reports a role that is down, and restarts it
                await _call(api, "POST", "/events", {"events": list(itertools.islice(events, int(count)))})
        await asyncio.sleep(_TICK_SECONDS)


async def _consume(api: httpx.AsyncClient, path: str) -> None:
    while True:
        await asyncio.sleep(_PULL_SECONDS)
        with contextlib.suppress(httpx.HTTPError):  # also if the user has deleted the subscription
            if messages := (await _call(api, "POST", f"{path}/pull", {"max": 100}))["messages"]:
                await _call(api, "POST", f"{path}/ack", {"ids": [each["event_id"] for each in messages]})


async def _unsubscribe(api: httpx.AsyncClient, names: set[str]) -> None:
    for subscription in (await _call(api, "GET", "/subscriptions"))["subscriptions"]:
        if subscription.get("name") in names:
            await _call(api, "DELETE", f"/subscriptions/{subscription['subscription_id']}")
    for customer in (_HEALTHY_CUSTOMER, _FAILING_CUSTOMER):
        await _call(api, "DELETE", f"/customers/{customer}")


async def _print_portals(api: httpx.AsyncClient) -> None:
    lines = ["The portals of the demo's customers:", ""]
    for state, customer in (("Healthy", _HEALTHY_CUSTOMER), ("Failing", _FAILING_CUSTOMER)):
        made = await _call(api, "POST", f"/customers/{customer}/tokens", {"ttl_seconds": _PORTAL_SECONDS})
        lines.append(f"  {state}   {api.base_url.join(made['portal_url'])}")
    print(*lines, "", sep="\n", flush=True)


async def run(url: str, workspace: str, key: str) -> None:
    """Until SIGTERM or SIGINT. Raises `httpx.HTTPError` if it cannot subscribe."""
    stop = prepare_process()
    listener = http.listen(HOST, 0)
    wanted = _subscriptions(f"http://{HOST}:{listener.getsockname()[1]}")
    names = {subscription["name"] for subscription in wanted if "customer" not in subscription}
    async with httpx.AsyncClient(
        base_url=f"{url}/v1/workspaces/{workspace}",
        headers={"authorization": f"Bearer {key}"},
        trust_env=False,
    ) as api:
        await _unsubscribe(api, names)  # those of a run that was killed
        try:
            made = [await _call(api, "POST", "/subscriptions", subscription) for subscription in wanted]
            await _print_portals(api)
            consumers = [
                _consume(api, f"/subscriptions/{each['subscription_id']}")
                for each in made
                if each["delivery"]["mode"] == "pull"
            ]
            async with background(_publish(api), *consumers):
                await http.serve(_receiver(), listener, stop)
        finally:
            # Left behind, they would send the user's own events to a port that is no longer ours.
            with contextlib.suppress(httpx.HTTPError):
                await _unsubscribe(api, names)


if __name__ == "__main__":
    try:
        asyncio.run(run(*(os.environ[f"POMBO_{name}"] for name in ("URL", "WORKSPACE", "API_KEY"))))
    except (httpx.HTTPError, SetupError) as error:
        raise SystemExit(f"The demo could not start: {error}") from None
