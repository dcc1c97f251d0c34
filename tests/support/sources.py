"""Sources, and senders played by their own SDKs."""

import hmac
import json
import secrets
import time
from datetime import UTC, datetime
from urllib.parse import urlsplit

from tests.support.stack import eventually
from tests.support.tenant import expect

SECRET = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cw=="


def stripe_headers(body, secret=SECRET, age_seconds=0):
    import stripe  # slow, and few tests need it

    at = int(time.time() - age_seconds)
    signature = stripe.WebhookSignature._compute_signature(f"{at}.{body.decode()}", secret)
    header = f"t={at},v1={signature}"
    assert stripe.WebhookSignature.verify_header(body.decode(), header, secret)
    return {"Stripe-Signature": header}


def slack_headers(body, secret=SECRET, age_seconds=0):
    from slack_sdk.signature import SignatureVerifier

    at = str(int(time.time() - age_seconds))
    signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=body)
    return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": at}


def standard_headers(body, secret=SECRET, age_seconds=0, id="msg_1", family="webhook"):
    from standardwebhooks import Webhook

    at = int(time.time() - age_seconds)
    signature = Webhook(secret).sign(id, datetime.fromtimestamp(at, UTC), body.decode())
    return {f"{family}-id": id, f"{family}-timestamp": str(at), f"{family}-signature": signature}


def github_headers(body, secret=SECRET, event="push", id=None):
    """By hand, for speed; one test holds it to Octokit."""
    return {
        "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": id or secrets.token_hex(16),
    }


def padded(size_bytes, **fields):
    """A JSON object of exactly this size."""
    empty = json.dumps(fields | {"pad": ""}, separators=(",", ":")).encode()
    return (
        empty[:-2]
        + (secrets.token_hex(512).encode() * (size_bytes // 1024 + 1))[: size_bytes - len(empty)]
        + b'"}'
    )


class Source:
    def __init__(self, tenant, answer, gateway_url):
        self.tenant = tenant
        self.path = f"/sources/{answer['name']}"
        self.url = gateway_url + urlsplit(answer["url"]).path

    @classmethod
    async def create(cls, deployment, tenant, kind="github", **fields):
        """Returns once the gateway knows it."""
        body = {"name": kind, "kind": kind, "secret": SECRET, **fields}
        source = cls(
            tenant, expect(await tenant.http.post("/sources", json=body), 201), deployment.gateway_url
        )

        async def is_known():
            return (await source.post(b"", {})).status_code != 404

        await eventually(is_known)
        return source

    async def post(self, body, headers, **query):
        request = self.tenant.http.build_request(
            "POST", self.url, content=body, headers=headers, params=query
        )
        del request.headers["authorization"]
        return await self.tenant.http.send(request)

    async def send(self, body, **options):
        """As GitHub; it must be accepted."""
        answer = await self.post(body, github_headers(body, **options))
        assert answer.status_code == 200, answer.text

    async def read(self):
        return expect(await self.tenant.http.get(self.path), 200)

    async def counts_reach(self, **counts):
        async def matches():
            source = await self.read()
            assert {name: source[name] for name in counts} == counts
            return source

        return await eventually(matches)

    async def refusal(self, cause):
        async def has_cause():
            last = (await self.read())["last_refusal"]
            return last and last["cause"] == cause and last

        return await eventually(has_cause)
