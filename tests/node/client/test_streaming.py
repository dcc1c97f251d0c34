"""Following the account stream from TypeScript."""

import asyncio
import json

from pombo.accounts import keys
from tests.support.erasure import erase, until_done
from tests.support.receiver import Reply

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"


async def test_it_gives_what_matches_and_a_later_stream_goes_on_from_there(either, tenant):
    await tenant.publish("order.early")
    await tenant.stats_reach(published=1)
    async with either.start("streaming", "follow", {"types": ["order.*"]}, 1) as program:
        await program.prints("open")
        await tenant.publish("other")
        ids = await tenant.publish_all(
            [
                {"type": "order.paid", "data": {"id": 2**64}, "seat": "ana"},
                {"type": "order.sent", "data": None},
            ]
        )
        first = await program.result()
    second = await either.run("streaming", "follow", {"lastEventId": first["last"]}, 1)

    stored = [(await tenant.http.get(f"/events/{each}")).json()["event"] for each in ids]
    paid, sent = [{name: each[name] for name in ("event_id", "type", "source", "time")} for each in stored]
    assert first["events"] == [
        paid | {"seat": "ana", "data": {"id": f"{2**64}n"}, "data_json": f'{{"id":{2**64}}}'}
    ]
    assert second == {"events": [sent | {"data": None, "data_json": "null"}], "last": ids[1]}


async def test_an_erased_event_says_so(programs, tenant):
    first, second = await tenant.publish(), await tenant.publish(data="ana's", seat="ana")
    await until_done(tenant, await erase(tenant, seat="ana"))
    [event] = (await programs.run("streaming", "follow", {"lastEventId": first}, 1))["events"]
    assert (event["event_id"], event["erased"], event["data"]) == (second, True, None)


async def test_it_misses_and_repeats_nothing_across_cuts_outages_and_expired_tickets(
    programs, tenant, network
):
    published = []

    async def publish():
        published.append(f"olá\u2028🐦 {len(published)}")
        await tenant.publish(data=published[-1])
        await tenant.stats_reach(published=len(published))

    def cut_after(mark, byte_by_byte=False):
        async def fault(request):
            async with network.upstream(request) as response:
                assert response.status_code == 200
                request.writer.write(HEAD)
                text, chunks = b"", response.aiter_bytes()
                await publish()
                while mark not in text:
                    text += await anext(chunks)
            text = text[: text.index(mark) + len(mark)]
            for piece in [text[at : at + 1] for at in range(len(text))] if byte_by_byte else [text]:
                request.writer.write(piece)
                await asyncio.sleep(0.001)

        return fault

    async def short_lived(request):
        request.body = json.dumps(request.json() | {"ttl_seconds": 2}).encode()
        return await network.passing(request)

    async def after_its_expiry(request):
        await asyncio.sleep(2)
        reply = await network.passing(request)
        assert reply.status == 401
        return reply

    network.faults["tickets"] = [short_lived, network.passing]
    network.faults["stream"] = [
        cut_after(b'"}\n\n'),  # only the position has come
        after_its_expiry,
        cut_after(b'"payload":"ol'),
        Reply(502, body=b"<html>"),
        cut_after(b'Z"}\n\n', byte_by_byte=True),
        cut_after(b'3","occurredAt"'),
        cut_after(b'4","occurredAt"'),
    ]

    done = await programs.run("streaming", "follow", {}, 4, options=network.options)

    assert [each["data"] for each in done["events"]] == published[:4]
    assert (len(network.calls["tickets"]), len(network.calls["stream"])) == (2, 7)


async def test_a_position_that_is_not_kept_is_an_error(programs):
    error = await programs.run("streaming", "follow", {"lastEventId": "evt_" + "0" * 26}, None)
    assert (error["code"], error["status"]) == ("stream_reset", 404)


async def test_opening_gives_up_after_its_retries(programs, network):
    away = Reply(200, {"content-type": "text/event-stream"}, b"retry: 1000\n\n")
    network.faults["stream"] = [502, away]
    error = await programs.run("streaming", "follow", {}, None, options=network.options | {"retries": 1})
    assert (error["code"], len(network.calls["stream"])) == ("service_unavailable", 2)


async def test_closing_it_lets_the_process_end(programs):
    assert (await programs.run("streaming", "unread")).startswith("pos_")
    async with programs.start("streaming", "follow", {}, None) as program:
        await program.prints("open")
        assert (await program.stop())["events"] == []


async def test_a_revoked_key_ends_it(programs, tenant, db):
    key = await keys.create(db, {"workspace": tenant.workspace})
    async with programs.start("streaming", "follow", {}, None, options={"apiKey": key.key}) as program:
        await program.prints("open")
        await keys.revoke(db, key.key_id)
        assert (await program.result())["code"] == "invalid_credentials"
