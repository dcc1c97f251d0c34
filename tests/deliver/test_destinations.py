"""The URL rules and TLS, as the API and a processor apply them."""

import trustme

from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.support.webhooks import server_tls


async def test_the_api_applies_the_rules(tenant):
    body = {"types": ["*"], "delivery": {"mode": "webhook", "url": "http://user:pass@127.0.0.1:1"}}

    assert (
        expect(await tenant.http.post("/subscriptions", json=body), 400)["error"]["code"]
        == "url_has_credentials"
    )


async def test_a_processor_trusts_the_systems_authorities_and_ignores_proxies(
    new_deployment, new_receiver, tmp_path
):
    authority, proxy = trustme.CA(), await new_receiver()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    deployment = await new_deployment(
        SSL_CERT_FILE=tmp_path / "ca.pem", HTTPS_PROXY=proxy.url, ALL_PROXY=proxy.url
    )
    await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    for issuer in authority, trustme.CA():
        receiver = await new_receiver(tls=server_tls(issuer, "127.0.0.1"))
        await tenant.subscribe(url=receiver.url, retry={"max_attempts": 1})

    await tenant.publish()

    [letter] = await eventually(tenant.dead)
    assert letter["last_error"] == "webhook_tls_failed"
    await tenant.stats_reach(completed=1, dlq_inflow=1)
    assert proxy.connections == 0
