"""The OpenAPI document is whole, and the API keeps to it under generated calls."""

import asyncio
import collections
import contextlib

import hypothesis
import jsonschema_rs
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from pombo.accounts import keys, workspaces
from pombo.errors import STATUS_OF_CODE
from pombo_api.openapi import error_codes
from pombo_api.openapi.document import document
from pombo_api.server import OPERATIONS
from tests.support.tenant import expect
from tests.support.traces import new_traceparent, publish_traced

CHECKS = (
    not_a_server_error,  # an unexpected exception is answered with a 500
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
)
EXAMPLES = 8

# Generated clients are named after these, so a release keeps all that the one before it published.
RELEASED_SCHEMAS = (
    "Accepted Ack Acked ActivityPage Assignment Call Channel ChannelList CreatedKey Day DeadLetter "
    "DeadPage Delivery Draft Envelope Error ErrorDetail EventHistory EventPage Extend Extended "
    "InboxRetry IssuedTicket Key KeyChange KeyList ListedWebhook LoggedAttempt Nack Nacked NewKey "
    "NewSecret NewSpec NewTicket NewWebhook NewWorkspace Publication Pull PullRequest Pulled "
    "PulledMessage Range Receipt Rejected Replayed ReplayedEvent Rotation Selection Stats "
    "Subscription SubscriptionList SubscriptionPatch Tenant Usage WebSocket WebhookRetry Workspace "
    "WorkspaceList"
)
RELEASED_OPERATIONS = {
    "events": "publish list_events get_event get_stats get_usage list_activity",
    "pull": "pull ack nack extend",
    "subscriptions": "create_subscription list_subscriptions get_subscription patch_subscription delete_subscription "
    "rotate_secret pause resume rewind",
    "sockets": "open_socket",
    "dead": "list_dead_letters replay_dead_letters replay_event",
    "account stream": "create_ticket open_account_stream",
    "channels": "list_channels put_channel get_channel delete_channel",
    "admin": "create_workspace list_workspaces disable_workspace enable_workspace create_key list_keys "
    "update_key revoke_key",
    "probes": "health scrape",
}


def described():
    return [each for path in document(OPERATIONS)["paths"].values() for each in path.values()]


def test_it_is_valid_and_leaves_nothing_but_data_undescribed():
    published = document(OPERATIONS)
    schemathesis.openapi.from_dict(published).validate()
    for name, schema in published["components"]["schemas"].items():
        for field, rules in schema["properties"].items():
            assert field == "data" or rules.get("items", rules).keys() & {"type", "enum", "anyOf", "$ref"}, (
                name
            )
    assert all(parameter["description"] for each in described() for parameter in each["parameters"])
    assert len({each["operationId"] for each in described()}) == len(OPERATIONS)


def test_the_released_names_stay():
    assert set(RELEASED_SCHEMAS.split()) <= set(document(OPERATIONS)["components"]["schemas"])
    released = {(name, tag) for tag, names in RELEASED_OPERATIONS.items() for name in names.split()}
    assert released <= {(each["operationId"], *each["tags"]) for each in described()}


@pytest.mark.parametrize(("name", "batch"), [("event", None), ("batch", {})])
async def test_it_describes_the_request_that_a_webhook_gets(tenant, receiver, name, batch):
    published = document(OPERATIONS)
    webhook = published["webhooks"][name]["post"]
    hook = await tenant.subscribe(url=receiver.url, batch=batch)
    for count in (1, 2):
        await (publish_traced(tenant, new_traceparent(), seat="s") if count == 2 else tenant.publish())
        request = (await receiver.wait_for(count))[-1]
        assert {name for name in request.headers if name.startswith(("x-", "webhook-", "trace"))} == {
            each["name"] for each in webhook["parameters"] if each["required"] or count == 2
        }
        schema = webhook["requestBody"]["content"][request.headers["content-type"]]["schema"]
        jsonschema_rs.validate(schema | {"components": published["components"]}, request.json())
        expect(await tenant.http.post(tenant.path(hook) + "/rotate-secret"), 200)


def test_every_code_is_on_a_route_and_only_where_it_can_happen():
    codes = {each.handler.__name__: error_codes.codes_by_status(each) for each in OPERATIONS}
    listed = {code for route in codes.values() for its in route.values() for code in its}
    assert listed == set(STATUS_OF_CODE) - {"method_not_allowed"}
    assert list(codes["get_stats"]) == [400, 401, 403, 404, 408, 429, 431, 500, 503]


async def test_a_body_is_required_exactly_where_none_is_refused(world):
    for operation in world.operations:
        if body := operation.definition.raw.get("requestBody"):
            response = await asyncio.to_thread(world.send, world.pin(operation.Case()))
            assert (response.status_code == 400) == body["required"], operation.label


async def test_every_example_of_a_body_works(world):
    for operation in sorted(world.operations, key=turn):
        for media_type, content in operation.definition.raw.get("requestBody", {}).get("content", {}).items():
            case = world.pin(operation.Case(body=dict(content["example"]), media_type=media_type))
            response = await asyncio.to_thread(world.send, case)
            assert response.status_code < 300, (operation.label, response.text)
            warnings = {each["code"] for each in response.json().get("warnings", [])}
            assert warnings <= {"gateway_url_unset"}  # which is about the installation, and not the body
            assert not response.json().get("rejected")


class World:
    """A workspace with something behind each kind of id, so that calls get past their 404."""

    def __init__(self, url, tenant, operator_key, hook_url, ids, spare):
        self.url, self.tenant, self.operator_key, self.hook_url = url, tenant, operator_key, hook_url
        self.ids, self.spare = ids, spare
        self.session = requests.Session()
        self.session.trust_env = False
        schema = schemathesis.openapi.from_dict(self.session.get(f"{url}/openapi.json").json())
        self.operations = [result.ok() for result in schema.get_all_operations()]

    def pin(self, case, real_ids=True):
        """Keeps a call within this test's own workspaces, and every webhook on its own receiver."""
        name, path = case.operation.definition.raw["operationId"], case.path_parameters
        real = self.ids | self.spare.get(name, {})
        for parameter in case.operation.path_parameters:
            if real_ids or parameter.name in ("workspace", "id"):
                path[parameter.name] = real[parameter.name]
        if name == "put_channel" and not real_ids:
            path["identity"] = self.tenant.workspace + str(path["identity"])
        if isinstance(body := case.body, dict):
            if name == "create_workspace" and isinstance(body.get("id"), str):
                body["id"] = self.tenant.workspace + body["id"]
            if isinstance(delivery := body.get("delivery"), dict) and isinstance(delivery.get("url"), str):
                delivery["url"] = self.hook_url
            if "wait_seconds" in body and isinstance(body["wait_seconds"], int | float):
                body["wait_seconds"] = 0.01 if 0 < body["wait_seconds"] <= 20 else body["wait_seconds"]
            if name == "create_key" and isinstance(body.get("workspace"), str):
                body["workspace"] = self.ids["id"]
        elif isinstance(body, bytes | str) and "url" in str(body):
            case.body = None
        return case

    def send(self, case):
        needs = case.operation.definition.raw["x-needs"]
        key = self.operator_key if needs == "operator" else self.tenant.key
        return case.call(self.url, self.session, headers={"Authorization": f"Bearer {key}"})


@pytest.fixture
async def world(pombo, db, tenant, new_tenant, new_receiver):
    receiver, other = await new_receiver(500), await new_tenant()
    hook = await tenant.subscribe("seed", url=receiver.url, retry={"max_attempts": 1})
    inbox, changed, doomed = [await tenant.subscribe("seed") for _ in range(3)]
    event_id = await tenant.publish(
        "seed", {"a": [1]}, seat="s", ordering_key="k", deliver_at="2020-01-01T00:00:00Z"
    )
    await tenant.stats_reach(dlq_inflow=1)
    expect(await tenant.http.put(f"/channels/waha/{tenant.workspace}", json={}), 200)
    expect(
        await tenant.http.post("/sources", json={"name": "seed", "kind": "github", "secret": "s" * 32}), 201
    )
    for type in ("parcel.sent", "order.sent", "invoice.sent"):  # the examples subscribe to the last two
        expect(await tenant.http.put(f"/types/{type}", json={}), 200)
    ids = {
        "workspace": tenant.workspace,
        "subscription_id": inbox["subscription_id"],
        "event_id": event_id,
        "erasure_id": expect(await tenant.http.post("/erasures", json={"seat": "nobody"}), 202)["erasure_id"],
        "id": other.workspace,
        "provider": "waha",
        "identity": tenant.workspace,
        "customer": "acme",
        "type": "parcel.sent",
        "name": "seed",
    }
    spare = {
        **{name: {"subscription_id": hook["subscription_id"]} for name in ("rotate_secret", "send_test")},
        "delete_workspace": {
            "id": (await workspaces.set_disabled(db, (await new_tenant()).workspace, True)).id
        },
        "patch_subscription": {"subscription_id": changed["subscription_id"]},
        "delete_subscription": {"subscription_id": doomed["subscription_id"]},
        **{
            name: {"id": (await keys.create(db, {"workspace": other.workspace})).key_id}
            for name in ("update_key", "revoke_key")
        },
    }
    operator = await keys.create_operator(db, 0)
    world = World(pombo.url, tenant, operator.key, receiver.url, ids, spare)
    with contextlib.closing(world.session):
        yield world


def fuzz(world, operation, mode, examples, statuses):
    @hypothesis.settings(
        max_examples=examples,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(mode))
    def call(case):
        # One call in four keeps the ids that were generated.
        response = world.send(world.pin(case, real_ids=len(statuses) % 4 != 3))
        statuses.append(response.status_code)
        case.validate_response(response, checks=CHECKS)

    call()


def turn(operation):
    """Calls go before those that remove what they work on."""
    return {"get": 0, "delete": 3}.get(
        operation.method, 2 if operation.path.endswith(("/dead/replay", "/dead/discard", "/erasures")) else 1
    )


async def test_schemathesis_finds_no_failure_and_no_mismatch(world):
    statuses = collections.defaultdict(list)
    for operation in sorted(world.operations, key=turn):
        raw = operation.definition.raw
        has_input = "requestBody" in raw or any(each["in"] == "query" for each in raw["parameters"])
        for mode in GenerationMode if has_input else [GenerationMode.POSITIVE]:
            examples = EXAMPLES if has_input else 4
            await asyncio.to_thread(fuzz, world, operation, mode, examples, statuses[raw["operationId"]])
    never_worked = {name for name, its in statuses.items() if min(its) >= 300}
    assert never_worked == {"open_socket", "open_account_stream"}
