"""`/live`, and the port for `/metrics`, in every role."""

import asyncio
import signal

import httpx
import pytest

from pombo.runtime import probes
from pombo.runtime.ports import Address, Ports
from pombo.settings import Settings
from pombo_cli.embedded.ports import HOST, free_port
from tests.support.prometheus import scrape
from tests.support.stack import eventually

TOKEN = "the-scrapers-token"


@pytest.fixture
async def status_of(exits):
    http = await exits.enter_async_context(httpx.AsyncClient(trust_env=False, timeout=30))

    async def status_of(url):
        try:
            return (await http.get(url)).status_code
        except httpx.ConnectError:
            return None

    return status_of


async def test_every_role_is_live_and_serves_its_metrics_apart(new_deployment, status_of):
    deployment = await new_deployment(POMBO_METRICS_TOKEN=TOKEN)
    await deployment.migrate()
    nowhere = f"{HOST}:{free_port()}"
    relay = ("relay", "run", f"--database-url=postgresql://shop@{nowhere}/shop")
    client = {"POMBO_URL": f"http://{nowhere}", "POMBO_WORKSPACE": "shop", "POMBO_API_KEY": "unused"}
    own_metric = {
        ("api",): "pombo_dependency_up",
        ("gateway",): "pombo_errors_total",
        ("process", "upkeep"): "pombo_errors_total",
        relay: "pombo_relay_active",
    }

    async def check(arguments):
        port = free_port()
        role = deployment.add(*arguments, f"--metrics-port={port}", **client)
        await role.launch()
        await eventually(lambda: status_of(f"{role.url}/live"))
        assert await status_of(f"{role.url}/health") == (503 if arguments is relay else 200)
        assert await status_of(f"{role.url}/live") == 200
        assert await status_of(f"{role.url}/metrics") == 404
        assert await status_of(f"http://{HOST}:{port}/metrics") == 401
        assert await status_of(f"http://{HOST}:{port}/console") == 404
        assert own_metric[arguments] in (await scrape(f"http://{HOST}:{port}", TOKEN)).text
        await role.stop()
        assert role.returncode == 0

    await asyncio.gather(*map(check, own_metric))


async def test_a_role_is_live_while_a_silent_kafka_holds_up_its_start(new_deployment, status_of, exits):
    held = []
    silent = await asyncio.start_server(lambda _, writer: held.append(writer), HOST, 0)
    exits.callback(silent.close)
    deployment = await new_deployment(POMBO_KAFKA=f"{HOST}:{silent.sockets[0].getsockname()[1]}")
    roles = [deployment.add(name) for name in ("api", "gateway", "process")]
    await asyncio.gather(*(role.launch() for role in roles))
    await eventually(lambda: len(held) >= len(roles))

    healths = [asyncio.create_task(status_of(f"{role.url}/health")) for role in roles]
    assert [await status_of(f"{role.url}/live") for role in roles] == [200] * 3
    assert not any(health.done() for health in healths)
    silent.close()
    for writer in held:
        writer.close()
    assert await asyncio.gather(*healths) == [503] * 3
    for role in roles:
        await asyncio.wait_for(role.wait(), 30)
        [line] = role.log.read_text().splitlines()
        assert (role.returncode, "cannot use Kafka" in line) == (1, True)


async def test_a_stopping_processor_is_live_until_its_attempt_ends(new_deployment, new_receiver, status_of):
    may_answer = asyncio.Event()

    async def slowly(request):
        await may_answer.wait()
        return 200

    deployment, receiver = await new_deployment(), await new_receiver(answer=slowly)
    _, processor = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url)
    await tenant.publish()
    await receiver.wait_for(1)
    processor.send_signal(signal.SIGTERM)

    async def is_stopping():
        return await status_of(f"{processor.url}/health") == 503

    await eventually(is_stopping)
    assert await status_of(f"{processor.url}/live") == 200
    may_answer.set()
    await asyncio.wait_for(processor.wait(), 30)
    assert processor.returncode == 0


@pytest.mark.parametrize(
    ("host", "token", "is_apart", "advice"),
    [
        (
            "0.0.0.0",
            None,
            False,
            "set POMBO_METRICS_TOKEN, and give them a port of their own with --metrics-port",
        ),
        ("0.0.0.0", None, True, "set POMBO_METRICS_TOKEN"),
        ("0.0.0.0", TOKEN, False, None),
        ("localhost", None, False, None),
    ],
)
async def test_metrics_that_are_open_off_loopback_get_a_warning(host, token, is_apart, advice, caplog):
    settings = Settings(metrics_token=token)
    address = Address(host, free_port(), free_port() if is_apart else None)
    async with Ports(settings, address).serving(probes.asgi_app(settings), probes.own_metrics):
        warnings = [record.getMessage() for record in caplog.records if record.name == "pombo.runtime.ports"]
    assert [each.partition("; ")[2] for each in warnings] == ([advice] if advice else [])
    assert all(f"{host}:{address.metrics_port or address.port} " in each for each in warnings)


async def test_one_port_for_both_is_refused(deployment):
    port = free_port()
    refused = await deployment.command("api", f"--port={port}", f"--metrics-port={port}")
    assert (refused.returncode, refused.stderr) == (1, "Error: --metrics-port must differ from --port\n")
