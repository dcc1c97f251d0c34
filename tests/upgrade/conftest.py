import pytest

pytest.register_assert_rewrite(
    *(f"tests.upgrade.{name}" for name in ("programs", "site", "states", "states_of_version_3", "traffic"))
)

from tests.upgrade import releases  # noqa: E402
from tests.upgrade.site import Site  # noqa: E402

collect_ignore = [] if releases.has_history() else ["test_first_release.py", "test_earlier_releases.py"]


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return releases.earlier_release(tmp_path_factory.mktemp("first_release"), 1)


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return releases.earlier_release(tmp_path_factory.mktemp("second_release"), 2)


@pytest.fixture
async def site(servers, tmp_path):
    """Not migrated, and with no role."""
    async with Site.open(servers, tmp_path) as site:
        yield site
