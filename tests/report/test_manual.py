from pathlib import Path

import pytest

from spikedet.report.manual import PAGES


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_page_is_current(name):
    page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    assert page == PAGES[name](), "run `python -m spikedet.report.manual docs`"
