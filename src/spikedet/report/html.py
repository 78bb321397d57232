"""Filling the templates. A page needs no network and runs no script, and users' text stays text in it."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from spikedet.report import formatting
from spikedet.report.files import to_csv
from spikedet.report.plots import FRAME
from spikedet.support.text import valid_text


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(si=formatting.si, digits=formatting.digits, share=formatting.share)
    environment.globals.update(FRAME=FRAME)
    return valid_text(environment.get_template(template).render(**values))


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def csv_url(rows: Iterable[Mapping[str, Any]]) -> str:
    return data_url("text/csv;charset=utf-8", valid_text(to_csv(rows)).encode())
