"""The client commands against the real API."""

import asyncio
import io
import json
import os
import signal
import sys

import pytest
import standardwebhooks

from pombo import verify_webhook, verify_webhook_batch
from pombo_cli import event_file
from tests.support.relay import Relay, address, refuse
from tests.support.stack import eventually, run
from tests.support.terminal import Terminal

AWKWARD = b'{"z":1.10,"a":"\\ud800\\u00e9 \xe2\x80\xa8\xc2\x9b","n":%b,"e":1E400}' % (b"7" * 5000)
LINE = b'{"type":"a","data":%b}'
FIRST, SECOND = LINE % b'"ol\xc3\xa1"', LINE % b"2.50"


@pytest.fixture
def cli(tenant, tmp_path):
    return Terminal(tenant, tmp_path)


async def test_publish_and_pull_keep_data_digit_for_digit(cli, tenant):
    id = (await cli.run("subscription", "create", "--type", "a")).stdout.strip()
    first = await cli.json("publish", "a", AWKWARD.decode(), "--idempotency-key", "k")
    assert await cli.json("publish", "a", "--idempotency-key", "k") == first | {"duplicate": True}
    await cli.run("publish", "--file", "-", stdin=LINE % AWKWARD)
    await cli.run("publish", "a", "--deliver-at", "2h")
    await tenant.stats_reach(depth=2, scheduled=1)
    [line] = (await cli.run("pull", id, "--max", 1, "--json")).stdout_bytes.splitlines()
    assert b'"data":%b,' % AWKWARD in line
    assert first["event_id"].encode() in line
    [line] = (await cli.run("pull", id, "--ack")).stdout.splitlines()
    assert line.endswith(AWKWARD.decode().replace("\u2028\x9b", "\\u2028\\x9b"))
    figures = await cli.json("stats")
    assert (figures["completed"], figures["depth"]) == (1, 1)
    assert ["published", "3"] in [line.split() for line in (await cli.run("stats")).stdout.splitlines()]


async def test_bad_lines_are_reported_by_number_and_the_rest_go_on(cli, tenant, tmp_path):
    bad = {
        2: (b"not json", "invalid_event"),
        5: (b'{"type":"No","data":1}', "invalid_type"),
        7: (b'{"type":"a","data":1,"tenant":"x"}', "unknown_field"),
        8: (LINE % b'"caf\xe9"', "invalid_event"),
        9: (b"{", "invalid_event"),
        10: (b"[1]", "invalid_event"),
        120: (LINE % (b"[" * 20_000 + b"]" * 20_000), "invalid_event"),
        121: (LINE % b'"%b"' % (b"x" * 6_000_000), "payload_too_large"),
        122: (b'{"type":"a","data":1,"\\ud800":1}', "unknown_field"),
        150: (FIRST[:-1], "invalid_event"),
    }
    lines = [bad[n][0] if n in bad else b"" if n == 3 else LINE % b"%d" % n for n in range(1, 151)]
    (tmp_path / "events").write_bytes(b"\r\n".join(lines))
    subscription = await tenant.subscribe()
    result = await cli.run("publish", "--file", tmp_path / "events", "--json", exit_code=1)
    summary = json.loads(result.stdout)
    assert [(each["line"], each["code"]) for each in summary["rejected"]] == [(n, bad[n][1]) for n in bad]
    assert "line 5: invalid_type" in result.stderr
    messages = await tenant.receive(subscription, summary["accepted"])
    assert [message["data"] for message in messages] == [n for n in range(1, 151) if n not in bad and n != 3]


@pytest.mark.parametrize("chunk_bytes", [1, 4096])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (b"%b\n%b", [1, 2]),
        (b"\xef\xbb\xbf%b\r\n\r\n  %b \r\n", [1, 3]),
        (b"%b\r%b\r", [1, 2]),
        (b"[%b,%b]", [1, 1]),
        (b"[\n  %b,\n  %b\n]\n", [1, 1]),
        (b"[\n%b,\n%b\n]\n", [1, 1]),
        (b"[%b,\n%b]\n", [1, 1]),
        (b'[%b, {\n  "type": "a",\n  "data": 2.50\n}]%.0b', [1, 1]),
        (b'%b\n{"type": "a",\n "data": 2.50}\n%.0b', [1, 2]),
        (b'%b\n{\n  "type": "a",\n  "data": 2.50\n}\n%.0b', [1, 2]),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text, lines, chunk_bytes, monkeypatch):
    monkeypatch.setattr(event_file, "_CHUNK_BYTES", chunk_bytes)
    entries = [entry for part, _ in event_file.read(io.BytesIO(text % (FIRST, SECOND))) for entry in part]
    events = [{"type": b'"a"', "data": data} for data in ('"olá"'.encode(), b"2.50")]
    assert entries == list(zip(lines, events, strict=True))


@pytest.mark.parametrize(
    ("end", "said"),
    [
        (b"  ] oops\n}", "the JSON of lines 2 to 8 is malformed at line 7"),
        (b"", "the JSON of lines 2 to 6 is malformed at line 6"),
        (b'  , "caf\xe9"]\n}', "the JSON of lines 2 to 8 is not UTF-8"),
        (b"  , 1\n" * 100 + b"  ]\n}", "the JSON of lines 2 to 108 is longer than"),
    ],
    ids=["malformed", "cut short", "not UTF-8", "too long"],
)
def test_broken_indented_json_is_one_error_and_its_data_is_no_event(end, said, monkeypatch):
    monkeypatch.setattr(event_file, "_MAX_RECORD_BYTES", 200)
    text = b'%b\n{\n  "type": "a",\n\n  "data": [\n    {"type": "inner"}\n%b\n%b' % (FIRST, end, SECOND)
    before, broken, after = [entry.event for part, _ in event_file.read(io.BytesIO(text)) for entry in part]
    assert (before["type"], after["data"]) == (b'"a"', b"2.50")
    assert broken.message.startswith(said)


async def test_a_refusal_midway_says_where_to_go_on_from(cli, tenant, new_receiver):
    front = await new_receiver(Relay(tenant).pass_on, refuse(503, "events_disabled"))
    summary = await cli.json(
        "publish", "-f", "-", stdin=(FIRST + b"\n") * 150, exit_code=3, POMBO_URL=address(front)
    )
    assert (summary["accepted"], summary["stopped_at_line"]) == (100, 101)


async def test_a_pipe_is_published_as_it_comes_with_a_bar_on_a_terminal(cli, tenant):
    screen, terminal = os.openpty()
    async with cli.start("publish", "--file", "-", stderr=terminal, TERM="xterm") as process:
        process.stdin.write(FIRST + b"\n")
        await tenant.stats_reach(published=1)
        assert b"Publishing" in await asyncio.to_thread(os.read, screen, 65536)
        output, _ = await process.communicate(SECOND)
    os.close(screen)
    os.close(terminal)
    assert (process.returncode, output) == (0, b"2 accepted (0 as duplicates), 0 rejected\n")


@pytest.mark.parametrize(
    ("arguments", "variables", "exit_code", "said"),
    [
        (["publish"], {}, 2, "either TYPE"),
        (["publish", "a", "{oops}"], {}, 1, "JSON"),
        (["publish", "a", '"\udcff"'], {}, 1, "utf-8"),
        (["publish", "a", "--deliver-at", "2030-01-01"], {}, 2, "zone"),
        (["pull", "nothing"], {}, 1, "subscription_not_found"),
        (["pull", "nothing", "--ack", "--release"], {}, 2, "either"),
        (["dead", "replay"], {}, 2, "--all"),
        (["dead", "replay", "--subscription", "", "--since", "1h"], {}, 2, "--all"),
        (["dead", "list", "--subscription", "\udcff"], {}, 1, "invalid_query"),
        (["subscription", "create", "--timeout-seconds", "nan"], {}, 2, "finite"),
        (["stats"], {"POMBO_API_KEY": ""}, 2, "POMBO_API_KEY is not set"),
        (["stats"], {"POMBO_API_KEY": "ask_wrong"}, 1, "invalid_credentials"),
        (["stats"], {"POMBO_URL": "nowhere"}, 2, "http://"),
    ],
)
async def test_a_mistake_is_named(cli, arguments, variables, exit_code, said):
    assert said in (await cli.run(*arguments, exit_code=exit_code, **variables)).stderr


async def test_steering_a_webhook_and_replaying_its_dead_letters(cli, tenant, new_receiver):
    receiver = await new_receiver(500, 500, 500)
    options = ("--url", receiver.url, "--max-attempts", 1, "--header", "X-Team: a: b", "--name", "billing")
    id = (await cli.json("subscription", "create", *options))["subscription_id"]
    secret = (await cli.run("subscription", "rotate-secret", id)).stdout.strip()
    ids = await tenant.publish_all([{"type": "a", "data": n} for n in range(3)])
    await tenant.stats_reach(dlq_inflow=3)
    request = receiver.requests[0]
    assert (request.headers["x-team"], verify_webhook(request.body, request.headers, secret).type) == (
        "a: b",
        "a",
    )
    assert (await cli.json("dead", "list"))["dead"] == await tenant.dead()
    listed = await cli.run("dead", "list", "--max", 2, "--since", "1h")
    assert (listed.stdout.count("webhook_status_500"), "more" in listed.stderr) == (2, True)

    assert "paused" in (await cli.run("subscription", "pause", id)).stdout
    assert await cli.json("dead", "replay", ids[0]) == {"event_id": ids[0], "subscriptions": [id]}
    assert await cli.json("dead", "replay", "--subscription", id) == {"replayed": 2}
    row = (await cli.run("subscription", "list")).stdout.splitlines()[1]
    assert row.split() == [id, "billing", "*", "webhook", "paused", "3", receiver.url]
    await cli.run("subscription", "resume", id)
    await tenant.stats_reach(completed=3)

    assert (await cli.json("subscription", "update", id, "--name", "", "--filter", "event.data == 1"))[
        "name"
    ] is None
    assert "event.data == 1" in (await cli.run("subscription", "show", id)).stdout
    await cli.run("subscription", "rewind", id, "--since", "1h")
    await tenant.stats_reach(completed=4)
    await cli.run("subscription", "delete", id)
    assert await cli.json("subscription", "list") == {"subscriptions": []}


async def test_tail_and_pull_follow_until_interrupted(cli, tenant):
    id = (await tenant.subscribe("a"))["subscription_id"]
    async with (
        cli.start("tail", "--type", "a", "--json") as tail,
        cli.start("pull", id, "--follow", "--ack", "--json") as pull,
    ):
        assert b"Following" in await tail.stderr.readline()
        await tenant.http.post("/events", content=b'{"events":[{"type":"b","data":1},%b]}' % (LINE % AWKWARD))
        for process in (tail, pull):
            assert b'"data":%b,' % AWKWARD in await process.stdout.readline()
        await tenant.stats_reach(completed=1)
        for process in (tail, pull):
            process.send_signal(signal.SIGINT)
            assert (await process.communicate(), process.returncode) == ((b"", b""), 0)


async def test_pull_acknowledges_nothing_that_it_could_not_print(cli, tenant):
    id = (await tenant.subscribe())["subscription_id"]
    reader, writer = os.pipe()
    os.close(reader)
    await tenant.publish()
    async with cli.start("pull", id, "--follow", "--ack", stdout=writer) as process:
        assert await process.wait() != 0
    os.close(writer)
    assert len(await tenant.pull(id)) == 1


async def test_pull_uses_no_attempt_to_look_or_for_what_it_could_not_print(cli, tenant):
    id = (await tenant.subscribe(retry={"max_attempts": 1}))["subscription_id"]
    ids = await tenant.publish_all([{"type": "a", "data": n} for n in range(101)])
    await tenant.stats_reach(depth=101)
    lines = (await cli.run("pull", id, "--release", "--max", 200, "--json")).stdout.splitlines()
    assert [json.loads(line)["event_id"] for line in lines] == ids
    reader, writer = os.pipe()
    os.close(reader)
    async with cli.start("pull", id, "--ack", stdout=writer) as process:
        assert await process.wait() != 0
    os.close(writer)
    assert [(each["data"], each["delivery_count"]) for each in await tenant.pull(id)] == [
        (n, 1) for n in range(10)
    ]


async def test_warnings_go_to_standard_error(cli, receiver):
    create = ("subscription", "create", "--url", receiver.url, "--secret")
    made = await cli.run(*create, "whsec_" + "A" * 22)
    assert made.stderr.count(f"Warning: {made.stdout.strip()}: secret_not_padded: ") == 1
    made = await cli.run(*create, "whsec_" + "A" * 22, "--json")
    [warning] = json.loads(made.stdout)["warnings"]
    assert warning["message"] in made.stderr
    made = await cli.run(*create, "whsec_" + "A" * 22 + "==", "--json")
    assert (made.stderr, "warnings" in json.loads(made.stdout)) == ("", False)
    id = json.loads(made.stdout)["subscription_id"]
    changed = await cli.run("subscription", "update", id, "--filter", "event.dta > 1")
    assert f"Warning: {id}: filter_unknown_field: " in changed.stderr
    async with cli.start("listen", "--forward-to", receiver.url, "--filter", "event.type") as process:
        assert b"filter_not_boolean" in await process.stderr.readline()


async def test_listen_forwards_real_webhooks_retries_and_cleans_up(cli, tenant, new_receiver):
    local, direct = await new_receiver(500), await new_receiver()
    hook = await tenant.subscribe(url=direct.url)
    async with cli.start("listen", "--forward-to", local.url, "--json") as process:
        secret = json.loads(await process.stdout.readline())["signing_secret"]
        await tenant.http.post("/events", content=b'{"event":%b}' % (LINE % b'{"a": 1.10, "b":"\\ud800"}'))
        attempts = [json.loads(await process.stdout.readline()) for _ in range(2)]
        process.terminate()
        assert (await process.communicate(), process.returncode) == ((b"", b""), 0)
    assert [(each["attempt"], each["status"]) for each in attempts] == [(1, 500), (2, 200)]
    forwarded, [real] = local.requests[1], await eventually(lambda: direct.requests)
    assert forwarded.body == real.body
    assert set(forwarded.headers) >= set(real.headers)
    assert verify_webhook(forwarded.body, forwarded.headers, secret).event_id == real.event_id
    standardwebhooks.Webhook(secret).verify(forwarded.body, dict(forwarded.headers))
    listed = (await cli.json("subscription", "list"))["subscriptions"]
    assert [each["subscription_id"] for each in listed] == [hook["subscription_id"]]


async def test_batches_are_set_changed_ended_and_imitated(cli, tenant, new_receiver):
    local, direct = await new_receiver(), await new_receiver()
    id = (await cli.json("subscription", "create", "--url", direct.url, "--batch"))["subscription_id"]
    changed = await cli.json("subscription", "update", id, "--batch-max-events", 7)
    assert changed["delivery"]["batch"] == {"max_events": 7, "max_bytes": 262_144, "max_wait_seconds": 0}
    assert "batch_max_events" in (await cli.run("subscription", "show", id)).stdout

    async with cli.start("listen", "--forward-to", local.url, "--batch", "--json") as process:
        secret = json.loads(await process.stdout.readline())["signing_secret"]
        await tenant.publish(data=5)
        [forwarded], [real] = await local.wait_for(), await direct.wait_for()
    assert (forwarded.body, forwarded.headers["webhook-id"]) == (real.body, real.headers["webhook-id"])
    assert set(forwarded.headers) >= set(real.headers)
    assert [each.data for each in verify_webhook_batch(forwarded.body, forwarded.headers, secret)] == [5]

    assert "batch" not in (await cli.json("subscription", "update", id, "--no-batch"))["delivery"]


async def test_help_loads_nothing_heavy():
    script = """
import sys
from pombo_cli.main import COMMANDS, main
for name in COMMANDS["Use"]:
    assert main([name, "--help"], standalone_mode=False) == 0
sys.exit(" ".join({"asyncio", "httpx", "rich", "pydantic", "asyncpg"} & set(sys.modules)) or 0)
"""
    done = await run(sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
