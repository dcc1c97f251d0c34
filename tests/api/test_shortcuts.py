"""The busy paths' shortcuts give what the plain way gives."""

import asyncio
import itertools
import json


async def test_calls_that_share_a_query_each_get_their_own_answer(tenant):
    subscription = await tenant.subscribe()
    published = await tenant.publish_all([{"type": "t", "data": None}] * 300)
    await tenant.stats_reach(depth=300)
    wishes = range(1, 25)

    pulls = await asyncio.gather(
        *(tenant.pull(subscription, max=n, lease_seconds=30 + n % 2) for n in wishes)
    )
    assert [len(messages) for messages in pulls] == list(wishes)
    assert sorted(each["event_id"] for each in itertools.chain(*pulls)) == sorted(published)

    counts = await asyncio.gather(*(tenant.ack(subscription, messages) for messages in pulls * 2))
    assert [once + again for once, again in zip(counts[:24], counts[24:], strict=True)] == list(wishes)


async def test_held_answers_keep_their_order_and_survive_a_close(pombo, tenant):
    body = json.dumps({"event": {"type": "t", "data": None}})
    head = f"HTTP/1.1\r\nhost: h\r\nauthorization: Bearer {tenant.key}\r\n"
    post = f"POST /v1/workspaces/{tenant.workspace}/events {head}content-length: {len(body)}\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", pombo.role("api").port)

    writer.write(f"{post}\r\n{body}GET /nowhere {head}\r\n{post}connection: close\r\n\r\n{body}".encode())
    answers = (await asyncio.wait_for(reader.read(), 30)).split(b"HTTP/1.1 ")[1:]
    writer.close()

    assert [(each[:3], each[-1:]) for each in answers] == [(b"202", b"}"), (b"404", b"}"), (b"202", b"}")]
