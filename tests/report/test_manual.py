from pathlib import Path

import pytest

from spikedet.cli.reference import reference_page
from spikedet.report.manual import PAGES

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_page_is_current(name):
    page = (DOCS / name).read_text(encoding="utf-8")
    assert page == PAGES[name](), "run `python -m spikedet.report.manual docs`"


def test_the_reference_is_current():
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert page == reference_page(), "run `python -m spikedet.cli.reference > docs/reference.md`"
