"""A webhook sender without a processor. Names resolve through a stub, and only to a test's own servers."""

import ssl
from ipaddress import ip_address, ip_network

from pombo.destinations.guard import Guard
from pombo.destinations.interface import Endpoint
from pombo.destinations.webhook.sender import Sender
from pombo.destinations.webhook.spec import ListedWebhook
from pombo.destinations.webhook.transport import WebhookTransport
from pombo.model import ids, signing
from pombo.model.events import Event, envelope
from pombo.queue.messages import Message

LOOPBACK = [ip_network("127.0.0.1/32")]


def resolver(names):
    async def resolve(host):
        if host not in names:
            raise OSError("no such name")
        return [ip_address(address) for address in names[host]]

    return resolve


def new_message(data=b"1"):
    [ulid] = ids.mint(1)
    return Message(ulid, 1, 0, 0, envelope(Event(ulid, "a", "app", data, 0), "w", "o"))


def new_sender(url, guard=None, tls=None, proxy=None, **delivery):
    endpoint = Endpoint(0, ListedWebhook(url=url, **delivery), {}, signing.new_secret(), None, 0)
    transport = WebhookTransport(
        guard or Guard(LOOPBACK, resolver({})), tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), proxy
    )
    return Sender(endpoint, transport)


def server_tls(authority, name):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context
