"""What `faust_app` assumes of Faust and aiokafka. After an upgrade of either, a failure here says what to read again."""

import ast
import inspect
import re

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.client import AIOKafkaClient
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from faust.transport.drivers import aiokafka as driver

from pombo.settings import Settings
from pombo_processors.consumer import faust_app

# Each with its class and its parameters.
PRIVATE_METHODS = {
    "_create_directories": (faust.App, []),
    "_new_transport": (faust.App, []),
    "_on_rebalance_when_stopped": (faust.App, []),
    "_new_consumer_thread": (driver.Consumer, []),
    "_wait_next_records": (driver.Consumer, ["timeout"]),
    "_get_active_partitions": (driver.Consumer, []),
    "_commit": (driver.Consumer, ["offsets"]),
    "_ensure_consumer": (driver.AIOKafkaConsumerThread, []),
    "_fetch_records": (
        driver.AIOKafkaConsumerThread,
        ["consumer", "active_partitions", "timeout", "max_records"],
    ),
    "_start_thread": (driver.AIOKafkaConsumerThread, []),
    "_stopped_set": (driver.AIOKafkaConsumerThread, []),
}
PRIVATE_FIELDS = {
    "_buffered_partitions",
    "_thread",
    "_consumer",
    "_client",
    "_fetcher",
    "_prefetch_backoff",
    "_fetch_max_wait_ms",
    "_coordinator",
    "_pending_exception",
}


@pytest.fixture
def new_app():
    async def ignore(*_):
        pass

    def new_app(on_assigned=ignore):
        settings = Settings(kafka="127.0.0.1:1", topic_prefix="shop.")
        return faust_app.create(
            settings, "store", on_assigned=on_assigned, on_record=ignore, on_revoked=ignore
        )

    return new_app


@pytest.mark.parametrize("name", PRIVATE_METHODS)
def test_a_private_method_is_still_there_and_in_use(name):
    owner, parameters = PRIVATE_METHODS[name]
    assert list(inspect.signature(getattr(owner, name)).parameters) == ["self", *parameters]
    # An override of a method that Faust no longer calls would do nothing.
    bases = [base for base in owner.__mro__ if base.__module__.startswith(("faust", "mode"))]
    assert any(f".{name}" in inspect.getsource(inspect.getmodule(base)) for base in bases)


async def test_the_private_fields_lead_from_an_app_to_its_kafka_client(new_app):
    thread = new_app().consumer._thread
    thread.thread_loop.close()
    assert isinstance(thread, faust_app._Thread)
    assert thread._consumer is None
    thread._consumer = consumer = AIOKafkaConsumer()
    assert thread._ensure_consumer() is consumer
    assert isinstance(consumer._client, AIOKafkaClient)
    assert consumer._client.cluster.unauthorized_topics == set()
    assert consumer._fetcher is consumer._coordinator is None
    assert "self._pending_exception = exc" in inspect.getsource(GroupCoordinator)
    for field in ("_prefetch_backoff", "_fetch_max_wait_ms"):
        assert inspect.getsource(Fetcher).count(f"self.{field}") > 1, "it is set and then used"
    await consumer.stop()


async def test_a_partition_that_is_held_back_moves_between_two_private_sets(new_app):
    consumer, partition = new_app().consumer, faust.types.TP("shop.intake", 0)
    consumer._thread.thread_loop.close()
    consumer._active_partitions = {partition}
    consumer.on_buffer_full(partition)
    assert (consumer._get_active_partitions(), consumer._buffered_partitions) == (set(), {partition})
    consumer.on_buffer_drop(partition)
    assert (consumer._get_active_partitions(), consumer._buffered_partitions) == ({partition}, set())


def test_every_private_name_in_use_is_listed_here():
    tree = ast.parse(inspect.getsource(faust_app))
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        used |= {getattr(member, "name", "") for member in owner.body}
    assert {name for name in used if name.startswith("_")} == {*PRIVATE_METHODS, *PRIVATE_FIELDS}


async def test_no_setting_of_faust_comes_from_the_environment(new_app, monkeypatch):
    for setting in faust.Settings.SETTINGS.values():
        if setting.env_name:
            monkeypatch.setenv(setting.env_name, "1.4.2")
    conf = new_app().conf
    assert (conf.id, list(map(str, conf.broker_consumer))) == ("shop.store", ["kafka://127.0.0.1:1"])
    assert (conf.consumer_auto_offset_reset, conf.value_serializer) == ("earliest", "raw")


async def test_an_app_keeps_its_callbacks_to_itself(new_app):
    calls = []

    async def assigned(app, partitions):
        calls.append((app, partitions))

    app = new_app(assigned)
    await app.on_partitions_assigned.send({faust.types.TP("shop.intake", 3)})
    assert calls == [(app, {("intake", 3)})]
    assert not list(faust.App.on_partitions_assigned.iter_receivers(app))


def test_the_consumer_races_nothing_but_a_record_against_a_rebalance():
    sources = "".join(inspect.getsource(each) for each in (faust.transport.consumer, driver))
    [call] = re.findall(r"wait_first\((.*?)\n *\)", sources, re.S)
    assert call.strip() == "callback(message), self.suspend_flow.wait()"
