"""The first release's events are found before, while and after their days are listed."""

from pombo import migrate
from tests.support.days import assert_searches_find_all
from tests.upgrade import dataset


async def test_searches_are_whole_when_the_listing_is_interrupted_and_when_it_ends(site, monkeypatch):
    async def interrupted(connection):
        pass

    async def unlisted_days_after_searching():
        db = await site.deployment.db()
        for workspace in ("pending", "ticket", "ordered", "rewind_under_way"):
            assert await assert_searches_find_all(db, workspace, ["*", "order.*", "order.paid"], ["ana"]) > 2
        return await db.value("SELECT count(*) FROM pombo.unlisted_days")

    await dataset.load(site)
    with monkeypatch.context() as patch:
        patch.setattr(migrate, "_list_days", interrupted)
        await site.deployment.migrate()
    assert await unlisted_days_after_searching() == 1
    await site.deployment.migrate()
    assert await unlisted_days_after_searching() == 0
