"""`pombo-client` as people install it: alone, on the oldest Python that it supports, and outside the checkout."""

import ast
import json
import re
import shutil
import sys
import sysconfig
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support import tools
from tests.support.manual import ROOT, examples
from tests.support.receiver import hang
from tests.support.relay import address
from tests.support.stack import clean_env, run

PROJECT, SOURCE = "api/clients/python", "platform/pombo/client"

_JOB = """
import asyncio, json, sys
from pombo_client import AsyncClient, Client, PomboError, verify_webhook

async def main():
    async with AsyncClient() as client:
        inbox = (await client.create_subscription("job.*")).subscription_id
        async with client.stream("job.*") as stream, client.publisher(max_events=10) as publisher:
            results = [await publisher.publish("job.made", number) for number in range(30)]
            assert (await anext(stream)).event_id == (await results[0]).event_id
        seen = []

        async def handle(message):
            await asyncio.sleep(1.2 if message.data == 0 else 0)  # the loop's timer ends meanwhile
            seen.append(message.data)

        await client.consume(inbox, handle, concurrency=3, limit=30)
        assert sorted(seen) == list(range(30))
    try:
        await AsyncClient(sys.argv[1], timeout_seconds=0.2, retries=0).stats()
    except PomboError as error:
        error.add_note("as on later Pythons")
        print(error.code)

asyncio.run(main())
body, headers, secret = json.load(sys.stdin)
print(verify_webhook(body.encode(), headers, secret).type)
unclosed = Client().publisher(max_wait_seconds=600)
unclosed.publish("left.behind", None)
"""


async def succeed(*command, variables=None, **options):
    env = clean_env(PYTHONPATH=None, **variables or {})
    done = await run(*command, env=env, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def pip(*arguments):
    await succeed(sys.executable, "-m", "pip", "--quiet", *arguments)


async def new_venv(folder, python=sys.executable):
    await succeed(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def site_packages(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


def files_in(folder):
    files = [each for each in folder.rglob("*") if each.is_file() and "__pycache__" not in each.parts]
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


@pytest.fixture(scope="module")
async def repository(tmp_path_factory):
    """The working tree as a commit."""
    folder = tmp_path_factory.mktemp("client") / "repository"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "node_modules"))
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message=snapshot"]):
        await succeed(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
async def built(repository):
    """A folder with the client's sdist, the wheel that is made from that, and the server's wheel."""
    folder = repository.parent / "dist"
    hatchling = sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target"
    await succeed(*hatchling, "sdist", cwd=repository / PROJECT)
    await succeed(*hatchling, "wheel", cwd=repository)
    await pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, *folder.glob("*.tar.gz"))
    return folder


@pytest.fixture(scope="module")
async def python(repository):
    """Python 3.10, with the client from a git URL and what that brings."""
    python = await new_venv(repository.parent / "venv", await tools.oldest_python())
    await pip("--python", python, "install", f"git+{repository.as_uri()}#subdirectory={PROJECT}")
    return python


def test_it_is_the_servers_source_in_eight_packages_and_20_mb(python):
    folder = site_packages(python)
    assert files_in(folder / "pombo_client") == files_in(ROOT / SOURCE)
    assert len(list(metadata.distributions(path=[str(folder)]))) <= 8
    assert sum(each.stat().st_size for each in folder.rglob("*")) < 20_000_000


async def test_the_manuals_examples_print_what_their_comments_say(python, tenant, tmp_path):
    script = "\n".join(examples("client.md", language="python"))
    printed = await succeed(python, "-c", script, variables=tenant.env, cwd=tmp_path)
    assert printed.splitlines() == re.findall(r"^# (.*)", script, re.M)


async def test_it_publishes_streams_consumes_and_verifies(python, tenant, receiver, new_receiver, tmp_path):
    hook = await tenant.subscribe("order.paid", url=receiver.url)
    await tenant.publish("order.paid")
    [request] = await receiver.wait_for()
    given = json.dumps([request.body.decode(), dict(request.headers), hook["signing_secret"]]).encode()
    silent = address(await new_receiver(answer=hang))
    printed = await succeed(python, "-c", _JOB, silent, variables=tenant.env, stdin=given, cwd=tmp_path)
    assert printed.split() == ["connection_failed", "order.paid"]
    await tenant.stats_reach(published=32, completed=31)


async def test_its_types_hold_on_windows_and_reach_its_users(python, tmp_path):
    """The standard library's stubs know which names each system and version has."""
    shutil.copytree(ROOT / SOURCE, tmp_path / "source")
    (tmp_path / "user.py").write_text(
        "from pombo_client import Client\n"
        "event_id: str = Client().publisher().publish('a', 1).result().event_id\n"
        "Client().publisher().publish('a', 1, seat=1)  # type: ignore[arg-type]\n"
    )
    options = "--strict", "--platform=win32", "--python-version=3.10", f"--python-executable={python}"
    await succeed(sys.executable, "-m", "mypy", *options, "source", "user.py", cwd=tmp_path)


def test_the_wheel_from_the_sdist_has_the_source_and_the_licence(built):
    with zipfile.ZipFile(next(built.glob("pombo_client-*.whl"))) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    source = {f"pombo_client/{name}": text for name, text in files_in(ROOT / SOURCE).items()}
    assert {name: text for name, text in files.items() if ".dist-info/" not in name} == source
    assert (ROOT / "LICENSE").read_bytes() in files.values()


@pytest.mark.parametrize(("removed", "kept"), [("pombo", "pombo_client"), ("pombo-client", "pombo")])
async def test_either_package_outlives_the_other(built, tmp_path, tenant, removed, kept):
    python = await new_venv(tmp_path / "venv")
    await pip("--python", python, "install", "--no-deps", "--no-compile", *built.glob("*.whl"))
    await pip("--python", python, "uninstall", "--yes", removed)
    (site_packages(python) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    script = f"import {kept} as kept; kept.Client().publish('a', 1); print(kept.__file__)"
    printed = await succeed(python, "-c", script, variables=tenant.env, cwd=tmp_path)
    assert Path(printed.strip()).is_relative_to(tmp_path)


def test_the_source_imports_only_what_both_packages_declare():
    client, server = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT / PROJECT, ROOT)
    )
    needs = [Requirement(each) for each in client["dependencies"]]
    nodes = [node for file in (ROOT / SOURCE).rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    outside = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
    assert outside == {each.name.replace("-", "_") for each in needs}
    of_server = {Requirement(each).name for each in server["dependencies"]}
    assert {each.name for each in needs if not each.marker} <= of_server
    assert "pombo-client" not in of_server
    assert client["version"] == server["version"]
