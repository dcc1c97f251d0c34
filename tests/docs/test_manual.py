"""The manual's references lead somewhere."""

import re

import pytest

from tests.support.manual import ROOT, table

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_test_that_the_guarantees_name_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text()))
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert named and named <= set(re.findall(r"def (test_\w+)", source))


def test_the_five_files_have_the_functions_that_the_architecture_names():
    rows = table("architecture.md", "One event, from HTTP to its 2xx")[:5]
    for _, link, function, _ in rows:
        source = (ROOT / "docs" / re.search(r"\((.*)\)", link)[1]).read_text()
        assert f"def {function.strip('`').rpartition('.')[2]}(" in source
    assert len(rows) == 5
