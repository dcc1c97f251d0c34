"""The folder of `pombo up`, and its `env` file, through which other commands find the running Pombo."""

import os
from collections.abc import Mapping
from pathlib import Path

from pombo.errors import SetupError

VARIABLE = "POMBO_DATA_DIR"
DEFAULT = ".pombo"
WORKSPACE = "default"

_adopted: set[str] = set()


def read_variables(path: Path) -> dict[str, str]:
    """The `NAME=value` lines of a file; none if there is no such file."""
    try:
        lines = path.read_text().splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    return dict(line.split("=", 1) for line in lines if "=" in line)


def write_variables(path: Path, variables: Mapping[str, str]) -> None:
    """Replace the file in one step that survives a power cut. Only its owner can read it."""
    draft = path.with_suffix(".draft")
    draft.touch(0o600)
    with draft.open("w") as file:
        file.writelines(f"{name}={value}\n" for name, value in variables.items())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def adopt_env() -> None:
    """Set each unset variable that the `env` file has, in place of those taken from another folder before."""
    while _adopted:
        os.environ.pop(_adopted.pop(), None)
    for name, value in read_variables(Path(os.environ.get(VARIABLE) or DEFAULT, "env")).items():
        if not os.environ.get(name):
            os.environ[name] = value
            _adopted.add(name)
