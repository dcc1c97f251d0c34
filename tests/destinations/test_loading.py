"""A client library is loaded only for a subscription that sends with it, and away from the event loop."""

import asyncio
import re
import threading

import pytest

from pombo.destinations.loading import Lazy
from tests.support.tenant import expect

LIBRARIES = {"rabbitmq": {"aiormq", "pamqp"}, "sqs": {"aiobotocore", "botocore"}}


def imported(role):
    names = re.findall(r"^import time:.*\| +(\w+)$", role.log.read_text(), re.MULTILINE)
    return set(names) & set().union(*LIBRARIES.values())


async def test_a_library_is_imported_when_its_kind_first_sends(new_deployment, every_server):
    deployment = await new_deployment(PYTHONPROFILEIMPORTTIME=1)
    api, processor = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    targets = {mode: await every_server[mode].new_target() for mode in ("webhook", *LIBRARIES)}
    for mode, target in targets.items():
        await tenant.subscribe(mode, **target.delivery)
    expect(await tenant.http.get("/subscriptions"), 200)

    needed = set()
    for mode, target in targets.items():
        await tenant.publish(mode)
        await target.envelopes(1)
        needed |= LIBRARIES.get(mode, set())
        assert (imported(api), imported(processor)) == (set(), needed)


async def test_it_is_made_once_in_a_thread_whoever_gives_up():
    may_end, threads = threading.Event(), []

    def make():
        threads.append(threading.current_thread())
        return may_end.wait(10)

    lazy = Lazy(make)
    patient = asyncio.create_task(lazy.get())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lazy.get(), 0.05)
    may_end.set()
    assert await patient and await lazy.get()
    assert len(threads) == 1 and threads[0] is not threading.current_thread()
