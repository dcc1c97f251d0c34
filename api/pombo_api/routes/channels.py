"""Channels."""

import msgspec

from pombo.sources import channels
from pombo.sources.channels import Assignment, Channel
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("channels")

_CHANNEL = WORKSPACE + "/channels/{provider}/{identity}"


class ChannelList(msgspec.Struct):
    channels: list[Channel]


@route("GET", WORKSPACE + "/channels", "channel.write", answer=ChannelList)
async def list_channels(call: Call) -> ChannelList:
    """List channels, by provider and identity."""
    return ChannelList(await channels.list_all(call.db, call.workspace))


@route("PUT", _CHANNEL, "channel.write", body=Assignment, answer=Channel, errors="invalid_id channel_taken")
async def put_channel(call: Call) -> Channel:
    """Tie a provider's identity to this workspace and, optionally, to a seat."""
    seat = (await call.body(Assignment)).seat
    return await channels.put(call.db, call.workspace, call.path["provider"], call.path["identity"], seat)


@route("GET", _CHANNEL, "channel.write", answer=Channel, errors="channel_not_found")
async def get_channel(call: Call) -> Channel:
    """A channel, with its pairing state."""
    return await channels.get(call.db, call.workspace, call.path["provider"], call.path["identity"])


@route("DELETE", _CHANNEL, "channel.write", status=204, errors="channel_not_found")
async def delete_channel(call: Call) -> None:
    """Release an identity. Its events are dropped from now on."""
    await channels.delete(call.db, call.workspace, call.path["provider"], call.path["identity"])
