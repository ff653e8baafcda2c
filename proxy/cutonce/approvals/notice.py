"""An event in words, and what a channel does with one."""

import html
from typing import NamedTuple

from cutonce.ledger.records import PlanRecord, State
from cutonce.values.text import visible
from cutonce_adapters.base import Json

SENTENCES = {
    "pending": "`{caller}` asks to run `{tool}`. To see the plan and decide: `cutonce approve {planId}`",
    "tripwire": "`{caller}` called the tripwire `{tool}`.",
    "needs_attention": "A run of `{tool}` by `{caller}` needs attention: `cutonce show {planId}`",
    "approved": "`{by}` approved the plan of `{caller}` to run `{tool}`.",
    "rejected": "`{by}` rejected the plan of `{caller}` to run `{tool}`.",
    "expired": "The plan of `{caller}` to run `{tool}` has expired.",
    "stale": "The plan of `{caller}` to run `{tool}` is stale.",
    "finished": "The run of `{tool}` by `{caller}` ended as `{state}`.",
}


class Notice(NamedTuple):
    id: str
    """The same in every attempt."""
    kind: str
    details: Json
    """Names and ids. Never a call's arguments, or text from a backend."""
    url: str | None
    plan: PlanRecord | None
    """As it is now, which may be later than the event."""

    @property
    def is_moot(self) -> bool:
        """It asks for a decision on a plan that no longer waits for one."""
        return self.kind == "pending" and self.plan is not None and self.plan.state is not State.PENDING

    @property
    def markup(self) -> str:
        """Slack and some desktops read `<` and `&` as markup, by which a name could mention a channel or be a link."""
        return html.escape(f"{sentence(self.kind, self.details)} {self.url or ''}".strip(), quote=False)


def sentence(kind: str, details: Json) -> str:
    return SENTENCES[kind].format_map({key: visible(str(value)).replace("`", "'") for key, value in details.items()})
