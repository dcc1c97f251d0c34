"""`EventSource` and `WebSocket` in Chromium, from a page on another origin."""

import pytest

from pombo.accounts import keys
from tests.support.browser import chromium, page  # noqa: F401
from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.streams import (
    new_api,  # noqa: F401
    on,
    socket_url,
    ticket_url,
)

PAGE = b"""<!doctype html><meta charset="utf-8"><script>
const seen = {events: [], payloads: [], notices: [], opens: 0, frames: [], protocols: [], closes: []};

function follow(url) {
  const source = window.source = new EventSource(url);
  source.onopen = () => seen.opens++;
  source.addEventListener("event", (message) => {
    seen.events.push(message.lastEventId);
    seen.payloads.push(JSON.parse(message.data).payload);
  });
  for (const name of ["reset", "expired"]) source.addEventListener(name, () => seen.notices.push(name));
}

function consume(url, key) {
  const socket = new WebSocket(url, ["inovacc.v1", `bearer.${key}`]);
  socket.onopen = () => {
    seen.protocols.push(socket.protocol);
  };
  socket.onmessage = (message) => {
    const id = JSON.parse(message.data).event_id;
    seen.frames.push(id);
    socket.send(JSON.stringify({ack: [id]}));
  };
  socket.onclose = (closing) => {
    seen.closes.push(closing.code);
    if (seen.protocols.length) setTimeout(consume, 300, url, key);
  };
}
</script>"""


async def publishable_key(db, tenant, origin):
    return (
        await keys.create(db, {"workspace": tenant.workspace, "publishable": True, "origins": [origin]})
    ).key


@pytest.fixture
async def origin(page, new_receiver):  # noqa: F811
    site = await new_receiver(answer=Reply(headers={"content-type": "text/html"}, body=PAGE))
    await page.goto(site.url)
    return f"http://{site.host}:{site.port}"


@pytest.fixture
def sees(page):  # noqa: F811
    async def check(expected):
        seen = await page.evaluate("seen")
        assert {name: seen[name] for name in expected} == expected
        return seen

    return lambda **expected: eventually(lambda: check(expected))


async def test_a_page_misses_nothing_across_restarts_of_the_api(page, origin, sees, db, tenant, new_api):  # noqa: F811
    api = await new_api()
    subscription = await tenant.subscribe(mode="websocket")
    key = await publishable_key(db, tenant, origin)
    await page.evaluate("url => follow(url)", on(api, await ticket_url(tenant)))
    await page.evaluate("args => consume(...args)", [on(api, socket_url(tenant, subscription)), key])
    await sees(opens=1, protocols=["inovacc.v1"])

    # Before the first event, so that only the opening `id:` tells the browser where it was.
    await api.stop()
    text = "olá\u2028line\nbreak"
    ids = [await tenant.publish(data=text)]
    await tenant.stats_reach(published=1)
    await api.start()
    await sees(events=ids, frames=ids, payloads=[text])
    ids.append(await tenant.publish())
    await sees(events=ids, frames=ids)
    await tenant.stats_reach(completed=2)

    await api.kill()
    ids += await tenant.publish_all([{"type": "a", "data": n} for n in range(150)])
    await tenant.stats_reach(published=152)
    await api.start()
    await sees(events=ids, frames=ids, opens=3, notices=[])
    await tenant.stats_reach(completed=152, retries=0)


async def test_event_source_gives_up_once_its_ticket_has_expired(page, origin, sees, tenant):  # noqa: F811
    await page.evaluate("url => follow(url)", await ticket_url(tenant, ttl_seconds=2))
    await sees(notices=["expired"])
    await eventually(lambda: page.evaluate("source.readyState === EventSource.CLOSED"))


async def test_a_page_cannot_use_a_secret_key_or_another_sites_key(page, origin, sees, db, tenant):  # noqa: F811
    url = socket_url(tenant, await tenant.subscribe(mode="websocket"))
    for key in (tenant.key, await publishable_key(db, tenant, "https://a.example")):
        await page.evaluate("args => consume(...args)", [url, key])
    await sees(closes=[1006, 1006], protocols=[])
