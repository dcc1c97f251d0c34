"""Tables and examples of the operator's pages, so that tests can hold them to what runs."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def section(page, heading):
    """The text under a heading, up to the next one."""
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^##+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text, re.M | re.S)[1]


def table(page, heading):
    """The rows of a section's first table, each a list of cells."""
    lines = re.search(r"(^\|.*\n)+", section(page, heading), re.M)[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def examples(page, heading):
    return re.findall(r"^```\w+\n(.*?)^```", section(page, heading), re.M | re.S)


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)
