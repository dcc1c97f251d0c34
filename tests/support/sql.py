"""The SQL files of the package, read as text."""

import re
from typing import NamedTuple

from pombo.postgres import functions
from tests.support.manual import ROOT

PACKAGE = ROOT / "platform/pombo"

_DEFINITION = re.compile(r"^CREATE OR REPLACE FUNCTION pombo\.(\w+)(\(.*?)\$\$(.*?)\$\$", re.M | re.S)


class Function(NamedTuple):
    file: str
    name: str
    header: str  # the parameters, the result and the SET lines
    body: str


def without_comments(text):
    return re.sub(r"--.*", "", text)


def defined_functions():
    return [
        Function(file, *parts)
        for file in functions.FILES
        for parts in _DEFINITION.findall((PACKAGE / file).read_text())
    ]
