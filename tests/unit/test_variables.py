"""Warnings of variables that Pombo does not read."""

import os
from unittest import mock

import pytest

from pombo import settings
from pombo.errors import SetupError
from pombo_cli import variables

SETTINGS = {f"POMBO_{name.upper()}": "1" for name in settings.Settings.model_fields}
OF_OTHERS = {
    **dict.fromkeys(["POMBO_URL", "POMBO_WORKSPACE", "POMBO_API_KEY", "POMBO_DATA_DIR"], "x"),
    **dict.fromkeys(["POMBO_METRICS_URLS", "POMBO_TEST_KAFKA", "pombo_log_level"], "x"),
    "POMBO_UNSET": "",
    **{
        f"{service}_{name}": value
        for service in ("POMBO", "POMBO_API", "POMBO_KAFKA_0")
        for name, value in {
            "SERVICE_HOST": "192.0.2.1",
            "SERVICE_PORT": "8080",
            "SERVICE_PORT_HTTP_METRICS": "8080",
            "PORT": "tcp://192.0.2.1:8080",
            "PORT_8080_TCP": "tcp://192.0.2.1:8080",
            "PORT_8080_TCP_PROTO": "tcp",
            "PORT_8080_TCP_PORT": "8080",
            "PORT_8080_TCP_ADDR": "192.0.2.1",
        }.items()
    },
}


def environment(**given):
    return mock.patch.dict(os.environ, given, clear=True)


def test_no_variable_that_someone_uses_is_warned_of():
    with environment(**SETTINGS, **OF_OTHERS):
        assert variables.misspelt_by_client() == variables.drop_unknown() == []


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("POMBO_EVENT_RETENTON_DAYS", "; did you mean POMBO_EVENT_RETENTION_DAYS?"),
        ("POMBO_MASTERKEY", "; did you mean POMBO_MASTER_KEY?"),
        ("POMBO_KAFKA_USER", "; did you mean POMBO_KAFKA_USERNAME?"),
        ("POMBO_DB_URL", "; did you mean POMBO_DATABASE_URL?"),
        ("POMBO_PORT", ""),
    ],
)
def test_an_unknown_variable_is_warned_of_once_without_its_value(name, hint):
    with environment(**{name: "hunter2"}):
        assert variables.drop_unknown() == [f"{name} is not a variable that Pombo reads{hint}"]
        assert variables.drop_unknown() == []


def test_a_client_command_warns_only_of_what_looks_like_its_own():
    with environment(POMBO_APIKEY="hunter2", POMBO_ULR="x", POMBO_EVENT_RETENTON_DAYS="1"):
        assert [warning.split()[-1] for warning in variables.misspelt_by_client()] == [
            "POMBO_API_KEY?",
            "POMBO_URL?",
        ]


@pytest.mark.parametrize("value", ["inf", "nan"])
def test_a_number_must_be_finite(value):
    with environment(POMBO_DEAD_RETENTION_DAYS=value), pytest.raises(SetupError, match="DEAD_RETENTION_DAYS"):
        settings.load()
