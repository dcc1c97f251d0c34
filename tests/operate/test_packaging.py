"""Pombo as people install it: from a wheel or a git URL, and run outside the checkout."""

import ast
import shutil
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.stack import run
from tests.support.up import Up, pull_one_event

ROOT = Path(__file__).parents[2]
PACKAGES = ("platform/pombo", "processors/pombo_processors", "api/pombo_api", "deploy/pombo_cli")
PIP = (sys.executable, "-m", "pip", "--quiet")


async def succeed(*command, **options):
    result = await run(*command, timeout=900, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def install(source, venv):
    """The dependencies take half a minute to install, so they are borrowed from this interpreter."""
    await succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    await succeed(*PIP, "--python", venv / "bin/python", "install", "--no-deps", source)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(venv)}))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))


def distributions_brought_by(requirements, extras=()):
    names = set()
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            names.add(canonicalize_name(requirement.name))
            names |= distributions_brought_by(metadata.requires(requirement.name) or [], requirement.extras)
    return names


def modules_imported_by(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
async def repository(tmp_path_factory):
    """The working tree as a commit, so that what has not been committed yet is tested too."""
    folder = tmp_path_factory.mktemp("packaging") / "repository"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "node_modules"))
    shutil.copy(ROOT / ".gitignore", folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message=snapshot"]):
        await succeed(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
async def wheel(repository):
    await succeed(*PIP, "wheel", "--no-deps", "--wheel-dir", repository.parent, repository)
    [wheel] = repository.parent.glob("pombo-*.whl")
    return wheel


def test_the_wheel_holds_every_file_of_the_packages(repository, wheel):
    sources = {
        str(file.relative_to((repository / package).parent))
        for package in PACKAGES
        for file in (repository / package).rglob("*")
        if file.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


def test_the_wheel_declares_what_it_imports(wheel):
    [distribution] = metadata.distributions(path=[str(wheel)])
    declared = distributions_brought_by(distribution.requires)
    sources = [file.read_text() for file in distribution.files if file.suffix == ".py"]
    imported = {module for source in sources for module in modules_imported_by(source)}
    third_party = imported - sys.stdlib_module_names - {Path(package).name for package in PACKAGES}
    third_party.remove("async_timeout")  # only for `pombo-client` on Python 3.10
    providers = metadata.packages_distributions()
    assert "faust" in third_party
    for module in third_party:
        assert declared & set(map(canonicalize_name, providers.get(module, []))), f"{module} is not declared"


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_pombo_runs_the_job(source, wheel, repository, new_deployment, tmp_path):
    venv = tmp_path / "venv"
    await install(wheel if source == "wheel" else f"git+{repository.as_uri()}", venv)
    script = "import pombo, pombo_api, pombo_cli, pombo_processors; print(pombo.__file__, pombo_cli.__file__)"
    assert (await succeed(venv / "bin/python", "-c", script, cwd=tmp_path)).count(str(venv)) == 2

    deployment = await new_deployment(POMBO_DATA_DIR=None)
    async with Up(tmp_path, program=[venv / "bin/pombo"], **deployment.variables) as up:
        await pull_one_event(up.tenant)
        processes = up.descendants()
        assert not (tmp_path / ".pombo/kafka").exists(), "it must use the servers that it was given"
        assert not (tmp_path / ".pombo/postgres").exists()
    assert up.returncode == 0
    assert not any(process.is_running() for process in processes)
