"""Every name of uvicorn that `pombo.runtime.http` relies on and that uvicorn does not document.

Before allowing a newer uvicorn, read what it has changed about these, and run `test_http_server.py`.
"""

import inspect
from unittest import mock

import pytest
import uvicorn
from uvicorn.protocols.http import flow_control
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pombo.runtime import http

RELIED_ON = {
    "server": "capture_signals main_loop server_state",
    "server_state": "default_headers",
    "protocol": "app_state cycle flow headers loop parser scope transport shutdown "
    "on_headers_complete on_body on_message_complete on_response_complete",
    "cycle": "body keep_alive message_event transport",
    "flow": "read_paused pause_reading resume_reading",
    "flow_control": "HIGH_WATER_LIMIT",
}


async def app(scope, receive, send):
    while (await receive())["type"] != "http.disconnect":
        pass


@pytest.fixture
async def objects():
    """Uvicorn's own, with a request under way."""
    server = uvicorn.Server(uvicorn.Config(app, interface="asgi3", lifespan="off", log_config=None))
    protocol = HttpToolsProtocol(config=server.config, server_state=server.server_state, app_state={"a": 1})
    protocol.connection_made(mock.Mock(**{"get_extra_info.return_value": None}))
    protocol.data_received(b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf")
    yield {
        "server": server,
        "server_state": server.server_state,
        "protocol": protocol,
        "cycle": protocol.cycle,
        "flow": protocol.flow,
        "flow_control": flow_control,
    }
    protocol.connection_lost(None)


async def test_each_name_exists(objects):
    missing = [
        f"{owner}.{name}"
        for owner, names in RELIED_ON.items()
        for name in names.split()
        if not hasattr(objects[owner], name)
    ]
    assert missing == []


async def test_they_hold_what_we_take_them_for(objects):
    protocol, cycle = objects["protocol"], objects["cycle"]

    assert type(cycle.body) is bytearray
    assert cycle.default_headers is objects["server_state"].default_headers
    assert cycle.on_response == protocol.on_response_complete
    assert cycle.flow is protocol.flow
    assert protocol.scope["state"] == protocol.app_state
    assert protocol.scope["state"] is not protocol.app_state
    assert protocol.scope["headers"] is protocol.headers


def test_each_method_that_we_override_is_listed():
    for ours, owner in (http._Server, "server"), (http._Protocol, "protocol"), (http._Flow, "flow"):
        methods = {name for name, value in vars(ours).items() if inspect.isfunction(value)}
        overridden = {name for name in methods if hasattr(ours.__base__, name)}
        of_asyncio = {"__init__", "connection_made", "connection_lost", "data_received"}
        assert overridden - of_asyncio <= set(RELIED_ON[owner].split())
