"""Whatever one release has stored, the next one finds."""

import pytest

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
    return await schema.definitions(deployment)


class FromTheFirstRelease:
    @each_kind(1)
    async def test_it_is_found(self, upgraded, name):
        await find(name, *upgraded)

    async def test_the_schema_equals_a_fresh_one(self, upgraded, fresh_schema):
        site, _ = upgraded
        assert await schema.definitions(site.deployment) == fresh_schema


class TestFromTheDataSet(FromTheFirstRelease):
    @pytest.fixture(scope="class")
    @classmethod
    async def upgraded(cls, servers, tmp_path_factory):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            written = await dataset.load(site)
            await site.upgrade(releases.TODAY, written["operator_key"])
            yield site, written


class TestFromTheReleasedCode(FromTheFirstRelease):
    __test__ = releases.has_history()

    @pytest.fixture(scope="class")
    @classmethod
    async def upgraded(cls, servers, tmp_path_factory, first_release):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            written = await site.fill(first_release, kinds.writers(1))
            assert "schema_version" not in await schema.tables(site.deployment), "today's code has run"
            await site.upgrade(releases.TODAY, written["operator_key"])
            yield site, written


class TestFromTheSecondRelease:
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

    test_the_schema_equals_a_fresh_one = FromTheFirstRelease.test_the_schema_equals_a_fresh_one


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
