import pytest

from tests.faults.cluster import Cluster


@pytest.fixture(scope="package")
async def started_cluster(tmp_path_factory):
    async with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
