"""The web pages: the console, the customers' portal and the API's reference.

They hold no data but the portal's name and colour: a page calls the API with the credential that it is given.
"""

import hashlib
import html
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from string import Template
from typing import NamedTuple

import msgspec
from fastapi import Response

from pombo.errors import PomboError
from pombo_api.http import wire
from pombo_api.operations import Call, Router

route = Router("console")

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_UNBRANDED_NAME = "Webhooks"
_UNBRANDED_COLOR = "#334155"


class _File(NamedTuple):
    content: bytes
    media_type: str
    tag: str


class Access(msgspec.Struct):
    customer: str
    read_only: bool


def _file(content: bytes, media_type: str) -> _File:
    return _File(content, media_type, f'"{hashlib.sha256(content).hexdigest()[:32]}"')


def _walk(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, _File]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        elif media_type := _MEDIA_TYPES.get(entry.name.rpartition(".")[2]):
            yield prefix + entry.name, _file(entry.read_bytes(), media_type)


@cache
def _assets() -> Mapping[str, _File]:
    """By their paths, so that a request's path never reaches the file system."""
    return dict(_walk(files("pombo_api") / "web"))


@cache
def _page(name: str) -> str:
    return (files("pombo_api") / "web" / name / "index.html").read_text("utf-8")


def _serve(
    call: Call, file: _File, frame_origins: Sequence[str] = (), referrer_policy: str = "same-origin"
) -> Response:
    ancestors = " ".join(frame_origins) or "'none'"
    headers = {
        # With no trusted type allowed, the browser refuses to turn any string into markup.
        "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        f"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors {ancestors}; "
        "require-trusted-types-for 'script'; trusted-types 'none'",
        "x-content-type-options": "nosniff",
        "referrer-policy": referrer_policy,
        "cache-control": "no-cache",
        "etag": file.tag,
    }
    if file.tag in call.request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(file.content, headers=headers, media_type=file.media_type)


@route("GET", "/", "nothing")
async def home(call: Call) -> Response:
    return Response(status_code=302, headers={"location": "/console"})


@route("GET", "/console", "nothing")
@route("GET", "/console/", "nothing")
async def console(call: Call) -> Response:
    return _serve(call, _file(_page("console").encode(), "text/html"))


@route("GET", "/docs", "nothing")
@route("GET", "/docs/", "nothing")
async def reference(call: Call) -> Response:
    return _serve(call, _file(_page("reference").encode(), "text/html"))


@route("GET", "/portal/{workspace}", "nothing")
@route("GET", "/portal/{workspace}/", "nothing")
async def portal(call: Call) -> Response:
    """A workspace that does not exist gets the page of one that has set nothing."""
    settings = (await call.services.workspace_settings.get(call.workspace)).portal
    page = Template(_page("portal")).substitute(
        name=html.escape(settings.name or _UNBRANDED_NAME),
        color=html.escape(settings.color or _UNBRANDED_COLOR),
    )
    # The origins are part of the tag, so that no cache keeps a policy that has changed.
    tag = _file(" ".join((page, *settings.frame_origins)).encode(), "").tag
    return _serve(call, _File(page.encode(), "text/html", tag), settings.frame_origins, "no-referrer")


@route("GET", "/portal/{workspace}/access", "subscription.read", for_customers=True)
async def portal_access(call: Call) -> Response:
    """For the portal's own use: whose token it holds, and whether to offer controls."""
    if call.token is None:
        raise PomboError("forbidden", "the portal takes a customer's token")
    access = Access(call.token.customer, call.token.read_only)
    return wire.json_response(access, headers={"cache-control": "no-store"})


@route("GET", "/assets/{file:path}", "nothing")
async def asset(call: Call) -> Response:
    if (file := _assets().get(call.path["file"])) is None:
        raise PomboError("not_found", "the web pages have no such file")
    return _serve(call, file)
