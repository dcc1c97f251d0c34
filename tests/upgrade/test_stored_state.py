"""Whatever one release has stored, the next one finds."""

import json

import pytest

from tests.support.producers import KafkaSource, event
from tests.support.schemas import ORDER, declare
from tests.support.sources import SECRET, Source, github_headers
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.upgrade import dataset, kinds, releases, schema, states
from tests.upgrade.site import Site, history

# Of a subscription, these change as its work goes on.
FIGURES = {"depth", "scheduled", "oldest_pending_age_seconds", "rewinding", "health"}
# The upgrade's own processor pauses this kind's subscription.
CHANGES_BY_ITSELF = "breaker_that_pauses"


def each_kind(version):
    return pytest.mark.parametrize("name", kinds.writers(version))


def within(old, new):
    """Whether the old answer is the new one, but for fields that were added."""
    if isinstance(old, dict):
        return all(
            name in new and within(value, new[name]) for name, value in old.items() if name not in FIGURES
        )
    return old == new


async def find(name, site, written):
    assert name in written["kinds"], "the data set lacks this kind: run `python -m tests.upgrade.dataset`"
    kind = written["kinds"][name]
    tenant = site.tenant(name, kind["key"])
    if "history" in kind:
        assert [each for each in await history(tenant) if each in kind["history"]] == kind["history"]
        listed = expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"]
        for old, new in zip(kind["subscriptions"], listed, strict=True):
            assert within(old, new) or name == CHANGES_BY_ITSELF, (old, new)
    await kinds.finder(name)(site, tenant, **kind["notes"])


@pytest.fixture(scope="module")
async def fresh_schema(deployment):
    """With the same grants to a user's service as the upgraded ones have."""
    async with schema.connected(deployment) as connection:
        await connection.execute(states.GRANTS)
    await deployment.migrate()  # which grants `record_event_v2` to those who hold `record_event`
    return await schema.definitions(deployment)


class FromAnEarlierRelease:
    @each_kind(1)
    async def test_it_is_found(self, upgraded, name):
        await find(name, *upgraded)

    async def test_the_schema_equals_a_fresh_one(self, upgraded, fresh_schema):
        site, _ = upgraded
        assert await schema.definitions(site.deployment) == fresh_schema

    async def test_the_ways_in_that_it_lacked_work(self, upgraded):
        """So the migration has made their tables and topics, and has granted `record_event_v2`."""
        site, _ = upgraded
        await site.admin("POST", "/workspaces", 201, id="later")
        tenant = site.tenant("later", (await site.new_key("later", rate=0))["key"])
        await declare(tenant, schema=ORDER, validation="enforce")
        body = {"name": "github", "kind": "github", "secret": SECRET}
        signed = Source(tenant, expect(await tenant.http.post("/sources", json=body), 201), site.gateway.url)
        kafka = await KafkaSource.create(site.deployment, tenant)
        await kafka.kcat([event(1, "order.paid"), event(2, "order.lost")])
        async with schema.connected(site.deployment) as connection:
            await connection.execute(
                f"""SET ROLE {schema.SERVICE_ROLE};
                    SELECT pombo.record_event_v2('later', 'order.sent', '3', 'checkout', ordering_key => 'k')"""
            )

        async def is_taken():
            return (await signed.post(b"{}", github_headers(b"{}"))).status_code == 200

        await eventually(is_taken)
        await kafka.counts_reach(1, refused=1)
        await tenant.stats_reach(published=3)
        types = {json.loads(each)["type"] for each in await history(tenant)}
        assert types == {"github.push", "order.lost", "order.sent"}


class TestFromTheDataSet(FromAnEarlierRelease):
    @pytest.fixture(scope="class")
    @classmethod
    async def upgraded(cls, servers, tmp_path_factory):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            written = await dataset.load(site)
            await site.upgrade(releases.TODAY, written["operator_key"])
            yield site, written


class TestFromTheReleasedCode(FromAnEarlierRelease):
    __test__ = releases.has_history()

    @pytest.fixture(scope="class")
    @classmethod
    async def upgraded(cls, servers, tmp_path_factory, first_release):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            written = await site.fill(first_release, kinds.writers(1))
            assert "schema_version" not in await schema.tables(site.deployment), "today's code has run"
            await site.upgrade(releases.TODAY, written["operator_key"])
            yield site, written


class TestFromTheSecondRelease(FromAnEarlierRelease):
    __test__ = releases.has_history()

    @pytest.fixture(scope="class")
    @classmethod
    async def upgraded(cls, servers, tmp_path_factory, second_release):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            written = await site.fill(second_release, kinds.writers(2))
            assert await schema.query(site.deployment, "SELECT version FROM pombo.schema_version") == [2]
            await site.upgrade(releases.TODAY, written["operator_key"])
            yield site, written

    @each_kind(2)
    async def test_it_is_found(self, upgraded, name):
        await find(name, *upgraded)


class TestFromTodayToALaterRelease:
    @pytest.fixture(scope="class")
    @classmethod
    async def upgraded(cls, servers, tmp_path_factory):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            written = await site.fill(releases.TODAY, kinds.writers(releases.TODAY.version))
            later = releases.later_release(
                tmp_path_factory.mktemp("later"), await schema.tables(site.deployment)
            )
            await site.upgrade(later, written["operator_key"])
            yield site, written

    @each_kind(releases.TODAY.version)
    async def test_it_is_found(self, upgraded, name):
        await find(name, *upgraded)
