"""The least that takes an event through the gateway and the providers stage."""

import hmac
import json

import httpx

from tests.support.tenant import expect


async def pair(tenant, gateway_url, hmac_key):
    """Makes a `pairing.paired` event in the tenant's workspace."""
    expect(await tenant.http.put(f"/channels/waha/{tenant.workspace}", json={}), 200)
    event = {"event": "session.status", "session": tenant.workspace, "payload": {"status": "WORKING"}}
    body = json.dumps(event).encode()
    headers = {"x-webhook-hmac": hmac.new(hmac_key.encode(), body, "sha512").hexdigest()}
    async with httpx.AsyncClient(trust_env=False) as http:
        (await http.post(f"{gateway_url}/webhooks/waha", content=body, headers=headers)).raise_for_status()
