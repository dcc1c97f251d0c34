"""A TCP proxy on loopback that can go silent, as a failed network does."""

import asyncio
import contextlib


class Proxy:
    """After `cut`, bytes vanish and nobody is told. Connections that lived through it stay dead after `mend`."""

    def __init__(self, target_port):
        self._target_port = target_port
        self._silent = False
        self._cuts = 0
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *error):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    def cut(self):
        self._silent = True
        self._cuts += 1

    def mend(self):
        self._silent = False

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        cuts = self._cuts
        if self._silent:
            return await self._carry(reader, writer, None, cuts=-1)
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
        except OSError:
            return self._close(writer)
        self._writers.add(far_writer)
        return await asyncio.gather(
            self._carry(reader, writer, far_writer, cuts), self._carry(far_reader, far_writer, writer, cuts)
        )

    async def _carry(self, reader, near, far, cuts):
        with contextlib.suppress(OSError, RuntimeError):  # uvloop's error for a write after a close
            while data := await reader.read(2**18):
                if cuts == self._cuts:
                    far.write(data)
                    await far.drain()
        self._close(near)
        if cuts == self._cuts:
            self._close(far)

    def _close(self, writer):
        self._writers.discard(writer)
        writer.close()
