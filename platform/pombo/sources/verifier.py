"""How a sender signs a request, and where it says what the request is. The named kinds are presets.

A *place* is `header.NAME`, `query.NAME`, `body.PATH`, or `signature.NAME` for a `NAME=value` in the signature's header.
Of several joined by `|`, the first that the request has counts.
"""

import re
from typing import Annotated, Literal

import msgspec

from pombo.model import signing, validation

Kind = Literal["stripe", "github", "shopify", "slack", "standard", "mercadopago", "hmac", "kafka"]

_NAME = "[A-Za-z0-9_.-]{1,64}"
_OUTSIDE_BODY = rf"(header|query|signature)\.{_NAME}"
_ANYWHERE = rf"({_OUTSIDE_BODY}|body(\.[A-Za-z0-9_:@$-]{{1,64}}){{1,8}})"


def _alternatives(pattern: str) -> str:
    return rf"{pattern}(\|{pattern}){{0,3}}"


FIELD = re.compile(r"\{([^{}]*)\}")
_Header = Annotated[str, validation.text(_alternatives(_NAME), "a header's name")]
_Place = Annotated[
    str, validation.text(_alternatives(_ANYWHERE), "header.NAME, query.NAME, signature.NAME or body.PATH")
]
_TimePlace = Annotated[
    str, validation.text(_alternatives(_OUTSIDE_BODY), "header.NAME, query.NAME or signature.NAME")
]
_Template = Annotated[
    str,
    validation.text(
        rf"([^\x00{{}}]|\{{(body|time|{_alternatives(_OUTSIDE_BODY)})\}})*",
        "text in which {body}, {time}, {header.NAME}, {query.NAME} and {signature.NAME} are filled in",
        max_length=256,
    ),
]
_Prefix = Annotated[str, validation.text("[ -~]{0,32}", "up to 32 ASCII characters")]


class Verifier(validation.Part):
    """How the sender of an `hmac` source signs. `header` is split at `separator`, and one part must be `prefix`
    and the HMAC of `signed`.
    """

    header: _Header
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: _Prefix = ""
    separator: Literal[",", ";", " "] | None = None
    secret_encoding: Literal["text", "base64", "hex"] = "text"
    signed: _Template = "{body}"
    time: _TimePlace | None = None
    tolerance_seconds: Annotated[int, msgspec.Meta(ge=1, le=7 * 86_400)] = 300
    type: _Place = "body.type"
    subtype: _Place | None = None
    id: _Place | None = None


def check(verifier: Verifier) -> None:
    """The rules that span fields. Raises `ValueError`."""
    fields = FIELD.findall(verifier.signed)
    if fields.count("body") != 1:
        raise ValueError("verifier.signed must hold {body} once")
    if (verifier.time is not None) != ("time" in fields):
        raise ValueError(
            "verifier.time and {time} in verifier.signed go together: an unsigned time proves nothing"
        )
    if verifier.separator and verifier.separator in verifier.prefix:
        raise ValueError("verifier.prefix must not hold the separator")
    if not verifier.separator and "signature." in f"{verifier.time}{verifier.signed}":
        raise ValueError("signature.NAME is a part of the header, so give verifier.separator")


PRESETS = {
    "stripe": Verifier(
        header="Stripe-Signature",
        separator=",",
        prefix="v1=",
        signed="{time}.{body}",
        time="signature.t",
        id="body.id",
    ),
    "github": Verifier(
        header="X-Hub-Signature-256",
        prefix="sha256=",
        type="header.X-GitHub-Event",
        subtype="body.action",
        id="header.X-GitHub-Delivery",
    ),
    "shopify": Verifier(
        header="Shopify-Hmac-Sha256|X-Shopify-Hmac-Sha256",
        encoding="base64",
        type="header.X-Shopify-Topic|header.Shopify-Topic",
        id="header.X-Shopify-Event-Id|header.Shopify-Event-Id|header.X-Shopify-Webhook-Id|header.Shopify-Webhook-Id",
    ),
    "slack": Verifier(
        header="X-Slack-Signature",
        prefix="v0=",
        signed="v0:{time}:{body}",
        time="header.X-Slack-Request-Timestamp",
        type="body.event.type|body.type",
        id="body.event_id",
    ),
    "standard": Verifier(
        header="webhook-signature|svix-signature",
        encoding="base64",
        separator=" ",
        prefix="v1,",
        secret_encoding="base64",
        signed="{header.webhook-id|header.svix-id}.{time}.{body}",
        time="header.webhook-timestamp|header.svix-timestamp",
        id="header.webhook-id|header.svix-id",
    ),
    # Its signed text leaves out the pairs that are absent, which `signatures.py` does in code.
    "mercadopago": Verifier(
        header="x-signature", separator=",", prefix="v1=", type="body.action|body.type", id="body.id"
    ),
}


def key_of(verifier: Verifier, secret: str) -> bytes:
    """Raises `ValueError`."""
    if verifier.secret_encoding == "text":
        return secret.encode()
    try:
        key = bytes.fromhex(secret) if verifier.secret_encoding == "hex" else signing.standard_key(secret)
    except ValueError:
        key = b""
    if not key:
        shape = "hex" if verifier.secret_encoding == "hex" else "base64, with or without whsec_ before it"
        raise ValueError(f"this source's secret must be {shape}")
    return key
