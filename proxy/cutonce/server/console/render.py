"""Fills the templates. Whatever one prints is escaped, and its unseen characters are written out."""

import asyncio
import re
from collections.abc import Iterator
from typing import Any

import jinja2
from aiohttp import web
from markupsafe import Markup

from cutonce.approvals import approvers, display, without_secrets
from cutonce.approvals.display import Line
from cutonce.approvals.grouping import grouped
from cutonce.approvals.plan_view import PlanView
from cutonce.backends import identity
from cutonce.calls.changes import counts
from cutonce.ledger.records import PlanRecord
from cutonce.server.console.excerpts import excerpts, of_impact
from cutonce.server.console.inputs import LONGEST_WORDS, chosen, query_string
from cutonce.server.console.routes import root
from cutonce.server.console.service import ApproverService
from cutonce.values.text import counted, span, timestamp, visible, visible_line

_ESCAPE = re.compile(r"(\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\\U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_MOST_CHARACTERS = 2_000_000
_MOST_LINES = 20_000


class Outliner:
    """Outlines the values on one page, and stops when the page is as large as a browser can show."""

    def __init__(self) -> None:
        self.cut = False
        self._room = _MOST_CHARACTERS

    def __call__(self, value: Any) -> Iterator[Line]:
        for line in () if self.cut else display.outline(value):
            self._room -= max(len(line.label) + len(line.text), _MOST_CHARACTERS // _MOST_LINES)
            if self._room < 0:
                self.cut = True
                return
            yield line


async def render(request: web.Request, name: str, status: int = 200, **values: Any) -> web.Response:
    shared = {"page": name, "root": root(request), "outline": Outliner(), "approver": None}
    # A long plan takes a while, and agents' calls must not wait for it.
    template = _templates.get_template(f"{name}.html")
    text = await asyncio.to_thread(lambda: template.render(_without_secrets(shared | values)))
    return web.Response(text=text, status=status, content_type="text/html")


def _without_secrets(value: Any) -> Any:
    """Every page's plans pass through here, so that no page can forget to mask one."""
    if isinstance(value, PlanRecord):
        return without_secrets.plan(value)
    if isinstance(value, PlanView):
        return value.without_secrets()
    if type(value) is dict:
        return {key: _without_secrets(each) for key, each in value.items()}
    return list(map(_without_secrets, value)) if type(value) in (list, tuple) else value


async def render_for(
    request: web.Request, service: ApproverService, name: str, status: int = 200, **values: Any
) -> web.Response:
    """A page for an approver who is signed in."""
    values |= {"approver": service.approver, "now": service.ledger.clock(), "pulse": await service.poll()}
    return await render(request, name, status, chosen=chosen(request), query=query_string(request), **values)


def _marked(text: str) -> Markup:
    """Highlights the escapes that stand for unseen characters."""
    parts = _ESCAPE.split(visible_line(text))
    return Markup().join(
        Markup("<mark>{}</mark>").format(part) if i % 2 and visible(chr(int(part[2:], 16))) == part else part
        for i, part in enumerate(parts)
    )


def _prose(text: str) -> Markup:
    """A message, with what it has in backticks as code."""
    parts = [Markup("<br>").join(map(_marked, part.split("\n"))) for part in re.split(r"`([^`]+)`", text)]
    return Markup().join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))


def _is_figures(value: Any, most: int = 6) -> bool:
    """Whether it is an object of a few short values, which read best side by side."""
    return (
        isinstance(value, dict)
        and 0 < len(value) <= most
        and not any(isinstance(each, dict | list) for each in value.values())
        and all(len(str(text)) <= 40 and "\n" not in str(text) for pair in value.items() for text in pair)
    )


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("cutonce.server.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: visible(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(display=display, grouped=grouped, counts=counts, excerpts=excerpts, of_impact=of_impact)
_templates.globals.update(identity=identity, few=display.FEW, longest_words=LONGEST_WORDS)
_templates.filters.update(
    needed=approvers.needed,
    marked=_marked,
    counted=counted,
    span=span,
    timestamp=timestamp,
    prose=_prose,
    scalar=display.scalar,
)
_templates.filters["figure"] = "{:,.15g}".format
_templates.tests["figures"] = _is_figures
