"""The origins of web pages, as users write them and as browsers send them."""

from typing import Annotated

from pombo.model import validation

Origin = Annotated[
    str,
    validation.text(r"https?://[A-Za-z0-9.:\[\]_-]{1,260}/?", "an origin, such as https://app.example.com"),
]


def as_browsers_send(origin: str) -> str:
    origin = origin.lower().removesuffix("/")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
