"""Sources."""

import msgspec

from pombo.errors import UnavailableError
from pombo.model import validation
from pombo.sources import registry
from pombo.sources.kafka import topics as kafka_topics
from pombo.sources.registry import NewSource, Source, SourcePatch
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("sources")

_SOURCES = WORKSPACE + "/sources"
_SOURCE = _SOURCES + "/{name}"


class SourceList(msgspec.Struct):
    sources: list[Source]


@route(
    "POST",
    _SOURCES,
    "source.write",
    status=201,
    body=NewSource,
    answer=Source,
    errors="source_exists too_many_sources signing_unavailable",
)
async def create_source(call: Call) -> Source:
    """Make a URL that takes a sender's signed webhooks, or a topic that takes a Kafka producer's records."""
    services, new = call.services, await call.body(NewSource)
    source = await registry.create(call.db, services.settings, services.cipher, call.workspace, new)
    if source.topic:  # after the row, so that a call that is refused makes no topic
        try:
            await kafka_topics.create(services.settings, call.workspace, new.name)
        except UnavailableError:
            await registry.delete(call.db, call.workspace, new.name)
            raise
    await services.source_relay.flush()
    return source


@route("GET", _SOURCES, "source.write", answer=SourceList)
async def list_sources(call: Call) -> SourceList:
    """List the sources, by name."""
    return SourceList(await registry.list_all(call.db, call.services.settings, call.workspace))


@route("GET", _SOURCE, "source.write", answer=Source, errors="source_not_found")
async def get_source(call: Call) -> Source:
    """A source, with its counts and the cause of its last refusal."""
    return await registry.get(call.db, call.services.settings, call.workspace, call.path["name"])


@route(
    "PATCH",
    _SOURCE,
    "source.write",
    body=SourcePatch,
    answer=Source,
    errors="source_not_found signing_unavailable",
)
async def patch_source(call: Call) -> Source:
    """Change a source. After a new `secret`, the old one stays valid for `overlap_seconds`: by default, a day."""
    services = call.services
    patch = validation.convert(await call.fields(), SourcePatch, {"": "invalid_body"})
    source = await registry.change(
        call.db, services.settings, services.cipher, call.workspace, call.path["name"], patch
    )
    await services.source_relay.flush()
    return source


@route("DELETE", _SOURCE, "source.write", status=204, errors="source_not_found")
async def delete_source(call: Call) -> None:
    """Delete a source. Its events stay."""
    settings, name = call.services.settings, call.path["name"]
    if (
        await registry.get(call.db, settings, call.workspace, name)
    ).topic:  # first, so that a failure can be retried
        await kafka_topics.remove(settings, call.db, call.workspace, name)
    await registry.delete(call.db, call.workspace, name)
    await call.services.source_relay.flush()
