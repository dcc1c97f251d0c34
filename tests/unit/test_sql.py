"""Tables are history and functions are code: the rules that keep both safe to change."""

import hashlib
import re
import tomllib

import pytest

from pombo.postgres import functions
from tests.support.manual import ROOT
from tests.support.sql import PACKAGE, defined_functions, without_comments

# Databases have applied these, and would never see an edit. Each release adds its own.
RELEASED_MIGRATIONS = {
    "0001_tenants.sql": "74a2e2477b6c74f07e9408e10325b6b2b1155bafe37321544dfa8b40808b2322",
    "0002_events.sql": "d4b031ea81003bf7fa8b83071dbe598f57b74fcd8108d6e868ecef3d61b89748",
    "0003_ledger_tables.sql": "8fb2c0fb954944072c5b9d25b627a95ddc873b6de5c614d9226fd28453c1968c",
    "0004_ledger_steps.sql": "ef52e2a756a7004a517e9c38dfb9aede1580f3c85ad53331f952e39f7767a1ad",
    "0005_ledger_operations.sql": "51e697c60350ec611cc75067a2c2387cd1bc58ec3be4e8634c2e71713cb0094d",
    "0006_outbox.sql": "fb1730d301aa954d88de0eef2e5bc7df26ba7ba24fe80f1e46b4cd24824fd975",
    "0007_channels.sql": "8bea7cfb297cbca54dec2bc773961a9001eaeaca0116d591e9afb24df28bfbd5",
    "0008_schema_version.sql": "604c275fd31171e4c4b475938df529ea13fd091c335687049db86d02361d41f8",
    "0009_cursors.sql": "1a18da7d9244ea705019f0893ba2d650a0ee43bbb9aca69a3562cca6b626c896",
    "0010_exact_provider_keys.sql": "063aec8b25b997f82ab96be458fe2e7465dc841e9605ff42c9a31503a563bf90",
    "0011_extensions_and_limits.sql": "2eb944c75f76915f3d08d9c12f53fa6ad04bb993b06008a656908332955e8c5d",
    "0012_event_days.sql": "eed42cab089d917b1793363f8a7d525ce44889ae060c2cde5eabf7057eb276f7",
    "0013_outboxes_by_workspace.sql": "9027d58b78ec22cef86b9b4423e9741b6e6210a18a769528d477c8985572d078",
}
MIGRATIONS = sorted((PACKAGE / "migrations").glob("*.sql"))
MIGRATIONS_WITH_FUNCTIONS = 7
FUNCTIONS = defined_functions()
PLANNER_SETTINGS = {
    "plan_cache_mode = force_generic_plan",
    "jit = off",
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_sort = off",
}


def calls(text):
    """The names that are called. A table before its list of columns looks the same, and is left out."""
    pattern = r"(INTO |TABLE |EXISTS |REFERENCES |ON )?pombo\.(\w+)\s*\("
    return {name for table, name in re.findall(pattern, without_comments(text)) if not table}


def python_sources():
    folders = ("platform", "processors", "api", "deploy")
    return [path for folder in folders for path in sorted((ROOT / folder).rglob("*.py"))]


@pytest.mark.parametrize("name", RELEASED_MIGRATIONS)
def test_a_released_migration_never_changes(name):
    content = (PACKAGE / "migrations" / name).read_bytes()
    assert hashlib.sha256(content).hexdigest() == RELEASED_MIGRATIONS[name]


def test_migrations_are_numbered_without_a_gap_or_a_repeat():
    assert [int(path.name[:4]) for path in MIGRATIONS] == list(range(1, len(MIGRATIONS) + 1))


@pytest.mark.parametrize("path", MIGRATIONS[MIGRATIONS_WITH_FUNCTIONS:], ids=lambda path: path.name)
def test_a_later_migration_holds_no_function(path):
    statement = r"\b(?:CREATE|REPLACE|ALTER|DROP)\s+(?:FUNCTION|PROCEDURE|ROUTINE)\b.*"
    assert re.findall(statement, without_comments(path.read_text()), re.I) == []


def test_every_file_of_functions_is_installed_once():
    found = [str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.sql") if path not in MIGRATIONS]
    assert sorted([*functions.FILES, functions.RETIRED]) == sorted(found)


def test_every_definition_can_be_installed_again():
    text = "".join(without_comments((PACKAGE / file).read_text()) for file in functions.FILES)
    assert len(re.findall(r"\bCREATE\b(?! OR REPLACE TRIGGER)", text, re.I)) == len(FUNCTIONS)


def test_a_name_has_one_home():
    """Only the signatures of an earlier version may overload it."""
    names = [each.name for each in FUNCTIONS if each.file != "compatibility.sql"]
    assert {name for name in names if names.count(name) > 1} == set()


def test_a_file_calls_only_its_own_folder_and_lower_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = next(each["layers"] for each in contracts if each.get("containers") == ["pombo"])
    depth = {name.strip(): number for number, line in enumerate(layers) for name in line.split("|")}
    depth["compatibility.sql"] = -1
    # In reverse, so that an overloaded name belongs to today's function.
    home = {each.name: each.file.partition("/")[0] for each in reversed(FUNCTIONS)}
    edges = {(each.file.partition("/")[0], name) for each in FUNCTIONS for name in calls(each.body)}

    assert ("store", "fan_out") in edges
    assert {name for _, name in edges} <= home.keys()
    upward = {(at, name) for at, name in edges if home[name] != at and depth[home[name]] <= depth[at]}
    assert upward == set()


def test_todays_code_calls_nothing_that_is_kept_only_for_an_earlier_version():
    todays = {each.name for each in FUNCTIONS if each.file != "compatibility.sql"}
    earlier = {each.name for each in FUNCTIONS} - todays
    assert {
        (path.name, name) for path in python_sources() for name in calls(path.read_text()) & earlier
    } == set()


def test_each_operation_of_the_ledger_has_its_planner_settings():
    """An operation is a function that locks a queue. Replacing it drops any setting that its text lacks."""
    operations = [each for each in FUNCTIONS if {"open_queue", "may_have_work"} & calls(each.body)]
    assert {"store", "lease", "ack", "settle", "rewind_step"} <= {each.name for each in operations}
    for operation in operations:
        assert set(re.findall(r"SET (\w+ = \w+)", operation.header)) >= PLANNER_SETTINGS, operation.name


def test_every_insert_names_its_columns():
    """One that goes by position breaks when its table gains a column."""
    inserts = [
        (path.name, statement, columns)
        for path in (*python_sources(), *(PACKAGE / file for file in functions.FILES))
        for statement, columns in re.findall(
            r"(INSERT INTO [\w.{}]+)(?: AS \w+)?\s*(\((?!SELECT)|DEFAULT VALUES)?", path.read_text()
        )
    ]
    assert {"keys.py", "lease.sql"} <= {file for file, _, _ in inserts}
    assert [(file, statement) for file, statement, columns in inserts if not columns] == []
