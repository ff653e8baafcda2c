"""Finds the old values that an undo cannot send: a null or an empty text that its tool forbids is left out."""

import contextlib
from collections.abc import Iterator

from cutonce.calls.answers import Refusal
from cutonce.catalog.catalog import Catalog
from cutonce.engine.sending import BackendCall
from cutonce.values import json_paths
from cutonce_adapters.base import Json


def with_unrestored(leaves: str | None, write: BackendCall, undo_calls: list[Json], catalog: Catalog) -> str | None:
    """What stays of a write after its undo, with a sentence added for each such value.

    Some tools clear what a call omits, and some keep it. A schema does not say which, so the undo still runs.
    """
    notes = [
        f"`{name}` may keep its new value: it was empty before, and `{call['tool']}` cannot be told to empty it."
        for call in undo_calls
        for name in _left_out(write, call, catalog)
    ]
    new = [note for note in dict.fromkeys(notes) if note not in (leaves or "")]
    return " ".join(filter(None, [leaves, *new])) if new else leaves


def _left_out(write: BackendCall, call: Json, catalog: Catalog) -> Iterator[str]:
    given = dict(json_paths.leaves(call["args"]))
    blanks = [at for at, value in given.items() if value in (None, "")]
    if not blanks or (tool := catalog.tools.get(call["tool"])) is None:
        return
    with contextlib.suppress(Refusal):  # The undo then fails, and says why.
        sent = dict(json_paths.leaves(tool.parameters.normalise(call["args"], partial=True)))
        written = {at: value for at, value in json_paths.leaves(write.args) if value not in (None, "")}
        names = {json_paths.last_name(at, "") for at in written}
        # Another tool may have another name for a field. A deletion sets no value, so its undo needs no blank.
        renamed = tool.id != write.tool.id and any(
            value not in given.values() for at, value in written.items() if at not in given
        )
        for at in blanks:
            if at not in sent and (renamed or json_paths.last_name(at, "") in names):
                yield ".".join(map(str, at))
