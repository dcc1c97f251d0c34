"""A stand-in for the API's address that passes calls on, and spoils the ones that a test names."""

import httpx

from tests.support.receiver import Reply


class Relay:
    """Answers for a `Receiver`."""

    def __init__(self, tenant):
        self._http = tenant.http
        self._url = tenant.env["POMBO_URL"]

    async def pass_on(self, request):
        headers = {name: value for name, value in request.headers.items() if name == "idempotency-key"}
        url = self._url + request.target
        response = await self._http.request(request.method, url, content=request.body, headers=headers)
        return Reply(response.status_code, body=response.content)

    async def lose_answer(self, request):
        await self.pass_on(request)

    async def cut_stream(self, request):
        """Passes a stream on up to the middle of its second event."""
        async with self._http.stream("GET", httpx.URL(self._url + request.target)) as response:
            request.writer.write(b"HTTP/1.1 %d OK\r\n\r\n" % response.status_code)
            seen = b""
            async for chunk in response.aiter_bytes():
                for line in chunk.splitlines(keepends=True):
                    if (seen := seen + line).count(b"\ndata: ") == 2:
                        request.writer.write(line[:20])
                        return
                    request.writer.write(line)


def refuse(status, code, retry_after=0):
    body = b'{"error":{"code":"%b","message":"not now","request_id":"req_1"}}' % code.encode()
    return Reply(status, {"retry-after": retry_after}, body)


def address(receiver):
    return receiver.url.removesuffix("/hook")
