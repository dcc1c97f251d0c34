"""One Kafka, one Postgres and one Pombo for each worker of a run; a fresh workspace for each test."""

import contextlib
import os
import secrets
from pathlib import Path

import asyncpg
import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from pombo.accounts import workspaces  # noqa: E402
from pombo_cli.embedded import ports  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402
from tests.support.stack import Deployment, running_servers, watched_logs  # noqa: E402
from tests.support.tenant import Tenant, expect  # noqa: E402
from tests.upgrade import releases  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A port is free until its server has started, so each worker, and any `pombo up`, must choose among its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
ports._CHOICES = range(10_000 + _WORKER, 20_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))

_NEEDS_NODE = Path(__file__).with_name("node")
_LOG_SIZES = pytest.StashKey[dict]()
_SHOWN_LOG_BYTES = 6000


@pytest.fixture(scope="session")
async def servers(tmp_path_factory):
    async with running_servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="session")
async def pombo(servers, tmp_path_factory):
    """An API, a gateway and a processor that tests share: none may stop or change them."""
    async with Deployment(servers, tmp_path_factory.mktemp("pombo")) as deployment:
        await deployment.start_all()
        yield deployment


@pytest.fixture(scope="module")
async def deployment(servers, tmp_path_factory):
    """A module's own Pombo: migrated, with no role."""
    async with Deployment(servers, tmp_path_factory.mktemp("deployment")) as deployment:
        await deployment.migrate()
        yield deployment


@pytest.fixture
async def exits():
    """Ends with the test."""
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def new_deployment(servers, tmp_path, exits):
    """`await new_deployment(POMBO_X=...)`: a `Deployment` for this test, not migrated, with no role."""
    return lambda **variables: exits.enter_async_context(Deployment(servers, tmp_path, **variables))


@pytest.fixture
def new_tenant(pombo, exits):
    """Its subscriptions are deleted afterwards, so that their retries do not weigh on later tests."""

    async def unsubscribe(tenant):
        listing = await tenant.http.get("/subscriptions")
        for subscription in listing.json().get("subscriptions", []):
            await tenant.http.delete(tenant.path(subscription))
        await tenant.http.aclose()

    async def new_tenant(workspace=None, **key_options):
        tenant = await pombo.new_tenant(workspace, **key_options)
        exits.push_async_callback(unsubscribe, tenant)
        return tenant

    return new_tenant


@pytest.fixture
async def tenant(new_tenant):
    return await new_tenant()


@pytest.fixture
def new_customer(exits):
    """`await new_customer(tenant, "acme", read_only=True)`: a `Tenant` whose credential is a new token."""

    async def new_customer(tenant, name, **fields):
        issued = expect(await tenant.http.post(f"/customers/{name}/tokens", json=fields), 201)
        customer = Tenant(tenant.env["POMBO_URL"], tenant.workspace, issued["token"])
        exits.push_async_callback(customer.http.aclose)
        return customer

    return new_customer


@pytest.fixture(scope="session")
async def db(pombo):
    """The shared Pombo's database, as the platform's functions take it."""
    return await pombo.db()


@pytest.fixture
async def workspace(db):
    return (await workspaces.create(db, f"w{secrets.token_hex(6)}")).id


@pytest.fixture(scope="session")
async def pool(pombo):
    """The same database as a user's own service sees it: a plain asyncpg pool."""
    async with asyncpg.create_pool(pombo.database_url, min_size=0, max_size=10) as pool:
        yield pool


@pytest.fixture
def new_receiver(exits):
    """`await new_receiver(500, 500, answer=200)`; see `Receiver`."""
    return lambda *script, **options: exits.enter_async_context(Receiver(*script, **options))


@pytest.fixture
async def receiver(new_receiver):
    return await new_receiver()


def pytest_addoption(parser):
    parser.addoption("--with-node", action="store_true", help="also run tests/node, which needs Node.js")


def pytest_ignore_collect(collection_path, config):
    """pytest does not ask about a path that the command line names."""
    return (collection_path == _NEEDS_NODE and not config.getoption("with_node")) or None


def pytest_report_header():
    return releases.describe_history()


def _log_sizes():
    return {log: log.stat().st_size for log in watched_logs if log.exists()}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[_LOG_SIZES] = _log_sizes()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show what each process logged while a failing test ran."""
    report = yield
    if report.failed:
        for log, size in sorted(_log_sizes().items()):
            start = item.stash.get(_LOG_SIZES, {}).get(log, 0)
            if size > start:
                text = log.read_bytes()[max(start, size - _SHOWN_LOG_BYTES) :].decode(errors="replace")
                report.sections.append((str(log), text))
    return report
