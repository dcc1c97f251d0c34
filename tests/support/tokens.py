"""An OAuth server that grants signed tokens for client credentials."""

import base64
import json
import math
import time
from urllib.parse import parse_qs, unquote_plus

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from pombo_cli.embedded.ports import free_port
from tests.support.receiver import Receiver, Reply

CLIENT_SECRET = "oauth-test-secret: 100%+ç"
AUDIENCE = "kafka"
OTHER_AUDIENCE = "billing"


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _reply(status, **fields):
    return Reply(status, {"content-type": "application/json"}, json.dumps(fields).encode())


class TokenServer(Receiver):
    """A token's audience is the scope that was asked for."""

    def __init__(self, client_id, tls):
        super().__init__(answer=self.grant, tls=tls, port=free_port())
        self.lifetime_seconds = 6
        self.granted = []
        self._client_id = client_id
        self._key = rsa.generate_private_key(65537, 2048)

    def public_keys(self):
        modulus = self._key.public_key().public_numbers().n.to_bytes(256)
        key = {"kty": "RSA", "kid": "1", "alg": "RS256", "use": "sig", "n": _base64(modulus), "e": "AQAB"}
        return json.dumps({"keys": [key]})

    def _sign(self, **claims):
        text = ".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims))
        return f"{text}.{_base64(self._key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def grant(self, request):
        login = base64.b64decode(request.headers["authorization"].removeprefix("Basic ")).decode()
        form = parse_qs(request.body.decode())
        if list(map(unquote_plus, login.split(":", 1))) != [self._client_id, CLIENT_SECRET]:
            return _reply(401, error="invalid_client", error_description=f"no such client: {login}")
        if form["grant_type"] != ["client_credentials"]:
            return _reply(400, error="unsupported_grant_type")
        if (scope := form["scope"][0]) not in (AUDIENCE, OTHER_AUDIENCE):
            return _reply(400, error="invalid_scope")
        now = time.time()
        expires_at = math.ceil(now) + self.lifetime_seconds
        self.granted.append(self._sign(sub=self._client_id, aud=scope, iat=int(now), exp=expires_at))
        return _reply(
            200, access_token=self.granted[-1], token_type="Bearer", expires_in=self.lifetime_seconds
        )
