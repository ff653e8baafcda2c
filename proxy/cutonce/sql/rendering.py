"""Fills in the SQL of `templates/`. A value goes in only through the filter `literal` or `identifier`."""

import functools
from typing import Any

from cutonce.sql.literals import identifier, literal


def render(name: str, /, **values: Any) -> str:
    return str(_templates().get_template(f"{name}.sql").render(values)).strip()


@functools.cache
def _templates() -> Any:
    import jinja2  # Most proxies never need it, and it slows a start.

    found = jinja2.Environment(
        loader=jinja2.PackageLoader("cutonce.sql"), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    found.filters.update(literal=lambda value, dialect="postgresql": literal(value, dialect), identifier=identifier)
    return found
