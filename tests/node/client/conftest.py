"""The packed client, and a network between it and Pombo that fails as a test says."""

import os
from collections import defaultdict

import httpx
import pytest

from tests.support.receiver import Reply
from tests.support.typescript import FORMATS, Installation, Programs


@pytest.fixture(scope="session")
async def installation(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    of_the_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return await Installation(of_the_run / "typescript").make()


@pytest.fixture
def programs(installation, tenant):
    """As ES modules. For tests that wait, and so are not worth running twice."""
    return Programs(installation.project / "esm", tenant)


@pytest.fixture(params=FORMATS)
def either(request, installation, tenant):
    """The programs as ES modules, and as CommonJS."""
    return Programs(installation.project / request.param, tenant)


class Network:
    """Passes calls on to Pombo. One whose path ends in `name` first meets the next of `faults[name]`.

    A fault is an answer, as a `Receiver` takes it; `passing` and `losing` are two.
    """

    def __init__(self, tenant):
        self._tenant = tenant
        self.faults = defaultdict(list)
        self.calls = defaultdict(list)

    async def start(self, new_receiver):
        self.receiver = await new_receiver(answer=self._answer)
        self.options = {"url": f"http://{self.receiver.host}:{self.receiver.port}"}
        return self

    def _answer(self, request):
        name = httpx.URL(request.target).path.rpartition("/")[2]
        name = "stream" if request.target.startswith("/accounts/") else name
        self.calls[name].append(request)
        fault = self.faults[name].pop(0) if self.faults[name] else self.passing
        return fault(request) if callable(fault) else fault

    def upstream(self, request):
        """The same request, to Pombo: a context manager that gives the response."""
        url, names = (
            self._tenant.env["POMBO_URL"] + request.target,
            ("authorization", "idempotency-key", "accept"),
        )
        headers = {name: request.headers[name] for name in names if name in request.headers}
        return self._tenant.http.stream(request.method, url, headers=headers, content=request.body)

    async def passing(self, request):
        async with self.upstream(request) as response:
            headers = {"retry-after": wait} if (wait := response.headers.get("retry-after")) else {}
            return Reply(response.status_code, headers, await response.aread())

    async def losing(self, request):
        """Pombo acts on the call, and the connection closes without its answer."""
        await self.passing(request)


@pytest.fixture
async def network(tenant, new_receiver):
    return await Network(tenant).start(new_receiver)
