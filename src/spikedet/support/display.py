"""How results show themselves in Python: a line at the prompt, a table in a notebook, and rows for analysis."""

from __future__ import annotations

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from spikedet.support.errors import SpikedetError

if TYPE_CHECKING:
    from pandas import DataFrame

ROWS_SHOWN, COLUMNS_SHOWN = 10, 9
VIEW = """<p><b>{{ line }}</b></p>
{% if picture %}<img src="{{ picture }}" alt="">{% endif %}
{% if rows %}<table><tr>{% for key in keys %}<th>{{ key }}</th>{% endfor %}</tr>
{% for row in rows %}<tr>{% for key in keys %}<td>{{ "%.4g" % row[key] if row[key] is float else row[key] }}</td>
{% endfor %}</tr>{% endfor %}</table>{% endif %}
<p><small>For whole tables, call <code>records()</code> or <code>dataframe()</code> with: {{ tables | join(", ") }}.
</small></p>"""

Tables = Mapping[str, Callable[[], Iterable[Mapping[str, Any]]]]


class Displayed(ABC):
    """A dataclass that inherits this needs `repr=False`."""

    @abstractmethod
    def _line(self) -> str: ...

    @abstractmethod
    def _tables(self) -> Tables:
        """Give a function for each table's rows, by its name. The main table comes first."""

    def _picture_url(self) -> str | None:
        return None

    def records(self, table: str | None = None) -> list[dict[str, Any]]:
        """Give a table as a list of flat dictionaries. Unless one is named, it is the main table."""
        tables = self._tables()
        if table is not None and table not in tables:
            raise SpikedetError(f"There is no table {table!r}. Choose one of: {', '.join(tables)}.")
        return [flatten(row) for row in tables[table or next(iter(tables))]()]

    def dataframe(self, table: str | None = None) -> DataFrame:
        """Give the same rows as a pandas DataFrame."""
        if not importlib.util.find_spec("pandas"):
            raise SpikedetError("A DataFrame needs pandas. Install it, or call records() for plain rows.")
        import pandas

        return pandas.DataFrame(self.records(table))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._line()}>"

    def _repr_html_(self) -> str:
        import jinja2

        rows = self.records()[:ROWS_SHOWN]
        keys = list(rows[0])[:COLUMNS_SHOWN] if rows else []
        values = {"line": self._line(), "picture": self._picture_url(), "tables": self._tables()}
        return jinja2.Template(VIEW, autoescape=True).render(rows=rows, keys=keys, **values)


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """Nested keys become columns such as `energy_mj.total`."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        flat |= {f"{key}.{inner}": item for inner, item in value.items()} if isinstance(value, dict) else {key: value}
    return flat
