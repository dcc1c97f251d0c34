"""`make test` gets what it needs. The real Makefile runs on a PATH of stand-ins, so that nothing is installed."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.manual import ROOT

PACKAGES = "chromium curl git jq kcat openssl nats-server pgbouncer tinyproxy-bin prometheus"
INSTALL = "apt-get install -y -qq --no-install-recommends"
PIP = "pip install --no-compile --editable .[dev]"
PYTEST = ["pytest --with-node --numprocesses 2 --dist loadfile --ignore tests/faults", "pytest tests/faults"]
TYPESCRIPT = "api/clients/typescript"
NPM_INSTALL = "npm install --ignore-scripts --no-update-notifier"
NPM_LINT = f"npm --prefix {TYPESCRIPT} run --silent lint"
NODE = "python -m tests.support.tools node .venv/bin"
DOWNLOADS = "python -m tests.support.tools"

FILES = (
    "Makefile",
    "pyproject.toml",
    "tests/packages.sh",
    "tests/support/tools.py",
    ".ci/run",
    f"{TYPESCRIPT}/package.json",
)

RECORD = 'echo "${0##*/} $*" >> "$HOME/calls"'
APT_GET = f"""
[ "$1" != --version ] || exit 0
{RECORD}
case "$*" in *-venv) touch "$HOME/usr/bin/python3.ensurepip" ;; esac
"""
PYTHON = """
case "$*" in
*ensurepip*) [ -e "$0.ensurepip" ] ;;
*-venv*) echo python3.11-venv ;;
"-m venv .venv") echo "${0#$HOME/} $*" >> "$HOME/calls"; [ -e "$0.ensurepip" ] && cp -r "$HOME/venv" .venv ;;
esac
"""


class Machine:
    """Debian with every program, and a fresh clone. Its user is not root, and has no sudo."""

    def __init__(self, home):
        self.home, self.clone = home, home / "my clone"
        for name in FILES:
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.clone / name)
        for name in [*PACKAGES.replace("-bin", "").split(), "promtool"]:
            self.add(f"usr/sbin/{name}" if name in ("nats-server", "pgbouncer") else f"usr/bin/{name}")
        for name in ("pip", "python", "pytest", "ruff", "mypy", "lint-imports"):
            self.add(f"venv/bin/{name}", RECORD)
        for name in ("make", "env", "grep", "touch", "cp", "dirname", "sleep", "mkdir"):
            (home / "usr/bin" / name).symlink_to(shutil.which(name))
        self.add("usr/bin/apt-get", APT_GET)
        self.add("usr/bin/id", "echo 1000")
        self.add("usr/bin/node", "echo v20.0.0")
        self.add("usr/bin/npm", f'{RECORD}; [ "$1" != install ] || mkdir -p node_modules')
        self.add("usr/bin/python3", PYTHON)
        self.add("usr/bin/python3.ensurepip")

    def add(self, path, script=""):
        program = self.home / path
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def remove(self, *names):
        for name in names:
            [program] = self.home.glob("usr/*/" + name.removesuffix("-bin"))
            program.unlink()

    def become(self, user):
        if user == "root":
            self.add("usr/bin/id", "echo 0")
        elif user == "sudoer":
            self.add("usr/bin/sudo", '[ "$1" = -n ] && shift && exec "$@"')
        elif user == "sudoer with a password":
            self.add("usr/bin/sudo", "echo 'sudo: a password is required' >&2; exit 1")

    def run(self, *command, exit_code=0):
        """Returns the calls that the stand-ins got, but for the downloads, whose place among them varies."""
        (self.home / "calls").write_text("")
        env = {
            "HOME": self.home,
            "PATH": f"{self.home}/local:{self.home}/usr/bin",
            "SYSTEM_PREFIX": self.home / "usr",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        # Background jobs inherit this pipe, so reading it to its end waits for them too.
        reader, writer = os.pipe()
        with os.fdopen(reader) as jobs:
            with os.fdopen(writer, "w"):
                ran = subprocess.run(
                    command,
                    cwd=self.clone,
                    env=env,
                    text=True,
                    capture_output=True,
                    timeout=60,
                    pass_fds=[writer],
                )
            jobs.read()
        assert ran.returncode == exit_code, ran.stdout + ran.stderr
        self.errors = ran.stderr
        calls = (self.home / "calls").read_text().splitlines()
        self.downloaded = DOWNLOADS in calls
        return [call for call in calls if call != DOWNLOADS]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_with_everything_there_only_the_tests_run(machine):
    machine.add("usr/bin/sudo", RECORD)
    assert machine.run("make", "test") == ["usr/bin/python3 -m venv .venv", PIP, *PYTEST]
    assert machine.downloaded
    machine.add("usr/bin/python3", RECORD)
    assert machine.run("make", "test") == PYTEST
    assert not machine.downloaded


@pytest.mark.parametrize("user", ["root", "sudoer"])
def test_a_bare_machine_gets_everything_before_the_tests(machine, user):
    machine.become(user)
    machine.remove(*PACKAGES.split(), "node", "npm", "python3.ensurepip")
    calls = machine.run("make", "test")
    assert calls[:2] == ["apt-get update -qq", f"{INSTALL} python3.11-venv"]
    assert set(calls[2:-2]) == {f"{INSTALL} {PACKAGES}", "usr/bin/python3 -m venv .venv", PIP, NODE}
    assert calls[-2:] == PYTEST


@pytest.mark.parametrize("user", ["plain", "sudoer with a password"])
def test_a_user_who_may_not_install_is_stopped_at_once_with_one_command(machine, user):
    machine.become(user)
    machine.remove("kcat", "promtool", "python3.ensurepip")
    assert machine.run("make", "test", exit_code=2) == []
    [command] = [line.strip() for line in machine.errors.splitlines() if "sudo" in line]
    assert command == (
        "sudo apt-get update && sudo apt-get install --no-install-recommends python3.11-venv kcat prometheus"
    )
    assert not (machine.clone / ".venv").exists()


def test_without_apt_the_missing_programs_are_named(machine):
    machine.become("root")
    machine.remove("apt-get", "chromium", "jq")
    assert machine.run("make", "test", exit_code=2) == []
    assert "package manager: chromium jq\n" in machine.errors


def test_a_failed_install_runs_no_test(machine):
    machine.become("root")
    machine.remove("kcat")
    machine.add("usr/bin/apt-get", '[ "$1" != install ]')
    assert not set(PYTEST) & set(machine.run("make", "test", exit_code=2))


def test_only_the_tests_need_the_packages(machine):
    machine.remove(*PACKAGES.split())
    assert "lint-imports " in machine.run("make", "lint")


def test_ci_lints_and_tests_and_installs_packages_beside_pip(machine):
    machine.become("root")
    machine.remove("chromium")
    # Each waits for the other to start.
    meet = 'touch "$HOME/{}"; until [ -e "$HOME/{}" ]; do sleep 0.01; done'
    machine.add("usr/bin/apt-get", f'[ "$1" = install ] || exit 0; {meet.format("apt", "pip")}')
    machine.add("venv/bin/pip", meet.format("pip", "apt"))
    linters = ["ruff check .", "ruff format --check .", "mypy ", "lint-imports ", NPM_LINT]
    assert machine.run(".ci/run")[1:] == [NPM_INSTALL, *linters, *PYTEST]


def test_running_and_the_python_suite_neither_need_nor_fetch_node(machine):
    machine.remove("node", "npm")
    machine.add("venv/bin/pombo", RECORD)
    without_node = [call.replace(" --with-node", "") for call in PYTEST]
    assert machine.run("make", "test-python") == ["usr/bin/python3 -m venv .venv", PIP, *without_node]
    assert machine.run("make", "run") == ["pombo up"]
    assert machine.run("make", "test-node") == [NODE, "pytest tests/node --numprocesses 2 --dist loadfile"]


@pytest.mark.parametrize(
    ("arguments", "collected"), [([], False), (["--with-node"], True), (["tests/node"], True)]
)
def test_pytest_collects_the_tests_that_need_node_only_when_asked(arguments, collected):
    others = ["--ignore-glob=tests/*/test_[!o]*.py", "--ignore-glob=tests/[!n]*/*"]
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", *others, *arguments]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert listed.returncode == (pytest.ExitCode.OK if collected else pytest.ExitCode.NO_TESTS_COLLECTED)
    assert ("tests/node/test_other_clients.py::" in listed.stdout) == collected


def test_the_typescript_tools_are_installed_again_only_when_their_versions_change(machine):
    assert NPM_INSTALL in machine.run("make", "lint")
    assert machine.run("make", "typescript-types") == [NPM_LINT.replace("silent lint", "silent generate")]
    os.utime(machine.clone / TYPESCRIPT / "node_modules/.installed", (0, 0))
    assert NPM_INSTALL in machine.run("make", "lint")


def test_the_tests_write_bytecode_and_find_the_venvs_node(machine):
    machine.add("venv/bin/node", "echo v22.0.0")
    machine.add("venv/bin/pytest", 'echo "$(node) ${PYTHONDONTWRITEBYTECODE:-bytecode}" >> "$HOME/calls"')
    assert machine.run("make", "test", "ARGS=-x")[-1] == "v22.0.0 bytecode"


@pytest.mark.parametrize(
    ("user", "debians_makes_venvs", "options", "chosen"),
    [
        ("plain", True, [], "usr/bin/python3"),
        ("root", False, [], "usr/bin/python3"),
        ("plain", False, [], "local/python3"),
        ("root", True, ["PYTHON=python3"], "local/python3"),
    ],
)
def test_debians_python_is_preferred_where_it_can_be_had(machine, user, debians_makes_venvs, options, chosen):
    machine.become(user)
    machine.add("local/python3", PYTHON)
    machine.add("local/python3.ensurepip")
    if not debians_makes_venvs:
        machine.remove("python3.ensurepip")
    assert f"{chosen} -m venv .venv" in machine.run("make", "test", *options)


def test_an_old_python_is_named_before_anything_is_installed(machine):
    machine.become("root")
    machine.remove("kcat")
    machine.add("usr/bin/python3", "exit 1")
    assert machine.run("make", "test", exit_code=2) == []
    assert "Python 3.11 or later" in machine.errors


@pytest.mark.parametrize(("version", "fetched"), [("v8.17.0", True), ("v18.20.4", True), ("v24.1.0", False)])
def test_node_is_fetched_only_if_too_old(machine, version, fetched):
    machine.add("usr/bin/node", f"echo {version}")
    assert (NODE in machine.run("make", "test")) == fetched
