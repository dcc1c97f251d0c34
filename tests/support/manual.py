"""Tables and examples of the manual, so that tests can hold them to what runs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def section(page, heading=None):
    """The text under a heading, up to the next one; or the whole page."""
    text = (ROOT / "docs" / page).read_text()
    if heading is None:
        return text
    return re.search(rf"^##+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text, re.M | re.S)[1]


def table(page, heading):
    """The rows of a section's first table, each a list of cells."""
    lines = re.search(r"(^\|.*\n)+", section(page, heading), re.M)[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def examples(page, heading=None, language=r"\w+"):
    return re.findall(rf"^```{language}\n(.*?)^```", section(page, heading), re.M | re.S)


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)
