"""The manual's example of the account stream, in Chromium and on npm's `eventsource`."""

import asyncio
import contextlib
from subprocess import PIPE

import httpx

from tests.support import npm
from tests.support.browser import chromium, page  # noqa: F401
from tests.support.manual import examples
from tests.support.receiver import Reply
from tests.support.stack import clean_env, eventually
from tests.support.streams import ticket_url

IMPORTS = {
    "2": 'import EventSource from "eventsource-2";',
    "4": 'import {EventSource} from "eventsource-4";',
    "5": 'import {EventSource} from "eventsource-5"; setInterval(() => {}, 60_000);',
}
# What the example leaves to the reader.
PAGE = """
const fetchTicketUrl = async () => (await fetch("%s/ticket")).text();
const show = (event) => console.log(event.payload);
const reloadEverything = () => console.log("reset");
"""
# What else a page may listen for.
LISTENERS = """
  source.addEventListener("message", () => console.log("a message without a type"));
  source.addEventListener("expired", ({lastEventId}) => console.log(`expired at ${lastEventId}`));
"""


class Site:
    """The page's server, and the network between it and Pombo. Each connection to the stream meets the next fault."""

    def __init__(self, tenant):
        self.tenant, self.ids, self.lines, self.tickets = tenant, [], [], 0
        self._faults = [
            self._cut_before_any_event,
            self._expire,
            self._cut,
            self._refuse,
            self._cut,
            self._forget,
        ]

    async def start(self, new_receiver):
        receiver = await new_receiver(answer=self._answer)
        self.url = f"http://{receiver.host}:{receiver.port}"
        [example] = examples("pull-and-streams.md", "The account stream", "js")
        opening, rest = example.split('\n  source.addEventListener("event"')
        self.script = f'{PAGE % self.url}{opening}{LISTENERS}  source.addEventListener("event"{rest}'
        return self

    async def _answer(self, request):
        if request.target == "/ticket":
            self.tickets += 1
            return Reply(body=f"{self.url}/stream?ticket={self.tickets}".encode())
        if request.target.startswith("/stream"):
            return await self._faults.pop(0)(request)
        return Reply(headers={"content-type": "text/html"})

    async def _publish(self, data):
        self.ids.append(await self.tenant.publish(data=data))
        await self.tenant.stats_reach(published=len(self.ids))

    @contextlib.asynccontextmanager
    async def _stream(self, request, last_id=None, **ticket):
        """Gives a function that passes the stream on, up to the end of the next message of a type."""
        url = httpx.URL(await ticket_url(self.tenant, **ticket))
        url = url.copy_add_param("last_event_id", httpx.URL(request.target).params["last_event_id"])
        headers = {"last-event-id": last_id or request.headers.get("last-event-id", "")}
        headers["accept"] = request.headers["accept"]
        async with self.tenant.http.stream("GET", url, headers=headers) as response:
            request.writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
            lines = response.aiter_lines()

            async def pass_on(type=None):
                is_last = type is None
                async for line in lines:
                    request.writer.write(f"{line}\n".encode())
                    is_last |= line == f"event: {type}"
                    if is_last and not line:
                        return

            yield pass_on

    async def _cut_before_any_event(self, request):
        async with self._stream(request) as pass_on:
            await pass_on()
        await self._publish("during the first cut")

    async def _expire(self, request):
        async with self._stream(request, ttl_seconds=2) as pass_on:
            await pass_on("expired")
        await self._publish("between two tickets")

    async def _cut(self, request):
        async with self._stream(request) as pass_on:
            await pass_on("event")

    async def _refuse(self, request):
        await self._publish("while the ticket expired unseen")
        return 401

    async def _forget(self, request):
        async with self._stream(request, "evt_" + "0" * 26) as pass_on:
            await pass_on("reset")
            await self._publish("after the reset")
            await pass_on("event")
            await asyncio.Event().wait()


async def test_the_example_misses_and_repeats_nothing(page, new_tenant, new_receiver, exits, tmp_path):  # noqa: F811
    await npm.project(tmp_path, npm.CLIENTS)
    sites = {name: await Site(await new_tenant()).start(new_receiver) for name in (*IMPORTS, "Chromium")}

    async def run_in_node(script, lines):
        node = await asyncio.create_subprocess_exec("node", script, stdout=PIPE, env=clean_env())
        try:
            async for line in node.stdout:
                lines.append(line.decode().rstrip())
        finally:
            if node.returncode is None:
                node.kill()
            await node.wait()

    for version, imports in IMPORTS.items():
        (script := tmp_path / f"{version}.js").write_text(imports + sites[version].script)
        task = asyncio.create_task(run_in_node(script, sites[version].lines))
        exits.push_async_callback(asyncio.wait, [task])
        exits.callback(task.cancel)
    browser = sites["Chromium"]
    page.on("console", lambda message: message.type == "log" and browser.lines.append(message.text))
    await page.goto(browser.url)
    await page.add_script_tag(content=browser.script)

    def have_shown_all():
        assert {name: (site.lines, site.tickets) for name, site in sites.items()} == {
            name: (
                [
                    "during the first cut",
                    f"expired at {next(iter(site.ids), None)}",
                    "between two tickets",
                    "while the ticket expired unseen",
                    "reset",
                    "after the reset",
                ],
                3,
            )
            for name, site in sites.items()
        }
        return True

    await eventually(have_shown_all, 60)
