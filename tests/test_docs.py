"""The manual's links lead somewhere, the files that it names exist, and its commands parse."""

import re
import shlex
from pathlib import Path

import pytest

from spikedet.cli.verbs import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        assert not anchor or anchor in anchors(linked), f"{file}#{anchor}"


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    folders = "benchmarks|compiler|examples|hw|sim|src|sw|tests"
    named = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*[\w/]", page.read_text("utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


@each_page
def test_commands_parse(page):
    for block in FENCED.findall(page.read_text("utf-8")):
        for line in re.findall(r"^spikedet (.*)", block.replace("\\\n", ""), re.MULTILINE):
            app.parse_args(shlex.split(line, comments=True), exit_on_error=False, print_error=False)
