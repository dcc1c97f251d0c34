"""A program that was written against the first release works with today's code."""

import hmac

from pombo.errors import PomboError
from tests.upgrade import programs, schema, surface
from tests.upgrade.dataset import FOLDER
from tests.upgrade.releases import TODAY


async def test_every_released_route_field_command_flag_setting_metric_and_name_exists(
    pombo, tenant, receiver
):
    released = set((FOLDER / "names.txt").read_text().splitlines())
    assert {line.split()[0] for line in released} == {
        "command",
        "metric",
        "python",
        "route",
        "schema",
        "setting",
    }
    assert sorted(released - await surface.names(TODAY, pombo, tenant, receiver)) == []


async def test_the_released_manuals_client_examples_run(pombo, tenant):
    await programs.use_the_client(TODAY, pombo, tenant)


async def test_the_released_manuals_sql_and_grants_work(pombo, tenant):
    await programs.record_as_a_service(TODAY, pombo, tenant)


async def test_the_events_table_has_its_documented_columns(pombo, tenant):
    id = await tenant.publish("order.paid", {"order": 7}, seat="ana")
    await tenant.stats_reach(published=1)
    assert await schema.query(
        pombo,
        """SELECT ('evt_' || id, seq, type, source, seat_id, occurred_at <= now(), payload ->> 'order')
           FROM pombo.events WHERE account_id = $1""",
        tenant.workspace,
    ) == [(id, 1, "order.paid", "default", "ana", True, "7")]


def test_the_released_manuals_provider_imports_and_translates():
    names = {}
    exec("\n".join(programs.EXAMPLES["providers.md"]["python"]), names)
    parcels, body = (
        names["Parcels"](),
        {"customer": "c1", "scan": {"id": "s1", "parcel": "p1", "step": "Sorted"}},
    )
    signature = hmac.digest(b"secret", b"{}", "sha256").hex()

    assert names["PomboError"] is PomboError
    assert parcels.check({"PARCELS_SECRET": b"secret"}, {"x-signature": signature}, b"{}")
    assert [parcels.identify(event) for event in parcels.split(body)] == ["c1"]
    assert parcels.translate(body, None) == names["Translation"]("parcel.sorted", {"parcel_id": "p1"}, "s1")
