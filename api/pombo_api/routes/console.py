"""The web console's files. They hold no data: the page calls the API with the key that it is given."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import Response

from pombo.errors import PomboError
from pombo_api.operations import Call, Router

route = Router("console")

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With no trusted type allowed, the browser refuses to turn any string into markup.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    """Content, media type and entity tag, by name. A request's path never reaches the file system."""
    found = {}
    for file in (files("pombo_api") / "console").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            content = file.read_bytes()
            found[file.name] = content, media_type, f'"{hashlib.sha256(content).hexdigest()[:32]}"'
    return found


@route("GET", "/console", "nothing")
@route("GET", "/console/{file:path}", "nothing")
async def console_file(call: Call) -> Response:
    """The console's page, or one of its files."""
    if (file := _files().get(call.path.get("file") or "index.html")) is None:
        raise PomboError("not_found", "the console has no such file: open /console")
    content, media_type, tag = file
    headers = {**_HEADERS, "etag": tag}
    if tag in call.request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)
