"""A write's undo as plain data, which any process can run later, under any policy.

It is of one of two kinds: `Steps` that a policy declared, or the `Checkpoints` around a write to a project.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

from cutonce.calls.answers import Refusal
from cutonce.catalog.catalog import Catalog
from cutonce.engine.sending import BackendCall
from cutonce.engine.steps import Visit, walk
from cutonce.ledger.records import StepRecord, StepState
from cutonce.policy.client import RevertSpec, revert_steps
from cutonce.policy.expressions import UNKNOWN, ExpressionError, NotYetKnown, Scope, merge_paths, prune
from cutonce.policy.fields import Risk
from cutonce.policy.model import CLIENT, backend_of
from cutonce.policy.steps import COVERED, Reversal, Step, UndoStep, ids
from cutonce.policy.templates import Template
from cutonce.values import json_paths
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode, encode

_REST = "itemsLeftToUndo"


class Steps(TypedDict):
    steps: list[Json]
    """As they were written."""
    scope: Json
    """As much as the steps need, with the value of each expression that could be worked out."""
    blind: bool
    """Whether it may run without knowing if the write happened."""
    resumable: NotRequired[bool]
    """Set once it has failed: whether that was at a known point."""


class Checkpoints(TypedDict):
    project: str
    checkpoints: list[str] | None
    """The ids of those before and after the write. None until it has been answered."""
    rest: NotRequired[list[str]]
    """Those around the part of it that an undo left alone."""
    ended: NotRequired[float]
    named: NotRequired[list[str]]
    """The files and folders that a client's call named."""
    own: NotRequired[list[str]]
    """Those around the call's own changes. Each undo works this out anew, as it does the changes that are `doubted`."""


class Span(NamedTuple):
    project: str
    """The project's root."""
    checkpoints: tuple[str, str]


def is_checkpoints(stored: Json | None) -> bool:
    return stored is not None and "checkpoints" in stored


def is_partly_reverted(step: StepRecord) -> bool:
    return step.state is StepState.UNDO_FAILED and "rest" in (step.undo or ())


def span_of(step: StepRecord, *, own: bool = True) -> Span | None:
    """None unless the step's undo is checkpoints, and both have been taken."""
    pair = step.undo and step.undo.get("rest" if is_partly_reverted(step) else "checkpoints")
    pair = (own and step.undo and step.undo.get("own")) or pair
    return Span(step.undo["project"], tuple(pair)) if step.undo and pair else None


@dataclass(frozen=True)
class Undo:
    """How to take one write back, and the scope that it was planned in."""

    reversal: Reversal
    scope: Scope

    def as_data(self, unresolved: Set[str], *, strict: bool = True) -> Json | None:
        """The steps, with every expression that needs no `unresolved` name already worked out.

        With `strict`, an expression that is sure to fail raises now, while nothing has been written.
        """
        if isinstance(self.reversal, RevertSpec):
            span = self.scope["result"].data["span"] if "result" in self.scope else None
            return dict(Checkpoints(project=self.scope["args"]["project"], checkpoints=span))
        steps = self.reversal.undo
        if not steps:
            return None
        unresolved = unresolved | ids(steps) | ({"item"} if any(step.for_each for step in steps) else set())
        known, needed = {}, []
        for step in steps:
            for at, expression in step.expressions:
                try:
                    if not expression.names & unresolved:
                        known[expression.key] = expression.evaluate(self.scope)
                        continue
                except ExpressionError:
                    if (
                        strict
                        and (at[0] in ("when", "forEach") or not (step.when or step.for_each))
                        and at[0] != "message"
                    ):
                        raise
                needed.append(expression.paths)
        scope = prune(self.scope, merge_paths(needed)) | known
        return dict(Steps(steps=[step.source for step in steps], scope=scope, blind=self._is_safe_if_unknown()))

    @property
    def after_write(self) -> set[str]:
        """The names that exist only once the write has been answered."""
        return {"result"} | ids(self.reversal.after)

    @property
    def needs_result(self) -> bool:
        """Whether anything is left to read or to work out once the write has been answered."""
        uses = isinstance(self.reversal, RevertSpec) or any("result" in step.names for step in self.reversal.undo)
        return uses or bool(self.reversal.after)

    def _is_safe_if_unknown(self) -> bool:
        steps = self.reversal.undo
        return all(not step.names & self.after_write for step in steps) and any(step.idempotent for step in steps)


def is_sure_to_refuse(stored: Json) -> bool:
    return refusal_of(stored) is not None


def refusal_of(stored: Json) -> str | None:
    """The message of a `require` step that is already known not to hold, as far as that is known too."""
    steps, known = steps_and_scope(stored)
    for step in steps:
        if step.require and not (step.when or step.for_each) and known.get(step.require.key) is False:
            try:
                return step.message.text(known) if step.message else ""
            except ExpressionError:
                return ""
    return None


def is_covered(stored: Json | None) -> bool:
    return bool(stored and stored.get("steps") == [COVERED])


def covering(covered: StepRecord, run: Iterable[StepRecord]) -> list[StepRecord]:
    """The earlier writes of its run that must all go back for a covered one to be gone."""
    return [step for step in run if step.number < covered.number and step.undo and not is_covered(step.undo)]


def is_guarded(steps: Sequence[Step]) -> bool:
    """Whether an undo looks at the backend, and can refuse on what it finds."""
    found: set[str] = set()
    for step in steps:
        if step.require and step.names & found:
            return True
        if step.id and (step.call or step.names & found):
            found.add(step.id)
    return False


def looks_first(steps: Sequence[Step]) -> bool:
    """Whether an undo is guarded, or makes its last call only on what it finds in the backend."""
    found = {step.id for step in steps if step.call}
    return is_guarded(steps) or any(step.when and step.when.names & found for step in steps[-1:])


def is_idempotent(write: StepRecord, catalog: Catalog) -> bool:
    """Whether each call of a write's undo is marked so, or can only read."""
    steps = steps_and_scope(write.undo)[0] if write.undo else []
    return all(step.idempotent for step in steps if may_write(step, catalog))


def is_safe_if_unknown(write: StepRecord, catalog: Catalog) -> bool:
    return bool(write.undo and write.undo.get("blind")) and is_idempotent(write, catalog)


def stopped_cleanly(write: StepRecord) -> bool:
    """Whether its undo failed at a known point, from which it can go on."""
    return write.state is StepState.UNDO_FAILED and bool(write.undo and write.undo.get("resumable"))


def may_write(step: Step, catalog: Catalog) -> bool:
    tool = catalog.tools.get(str(step.call))
    return bool(step.call and not step.dry_run) and (tool is None or tool.risks != {Risk.READ})


def backends_of(stored: Json | None) -> set[str]:
    if is_checkpoints(stored):
        return {CLIENT}
    return {backend_of(step["call"]) for step in stored["steps"] if step.get("call")} if stored else set()


async def calls_of(stored: Json | None, catalog: Catalog) -> list[Json]:
    """The writes that an undo would make, as far as they can be told without a call."""
    calls: list[Json] = []

    async def note(visit: Visit) -> str:
        if may_write(visit.step, catalog):
            source = visit.step.with_.source
            templates = (
                {name: _template(encode(each)) for name, each in source.items()} if isinstance(source, dict) else {}
            )
            args = {name: _rendered(template, visit) for name, template in templates.items()}
            whole = {} if templates else _rendered(visit.step.with_, visit)
            calls.append({"tool": visit.tool_id, "args": args or (whole if isinstance(whole, dict) else {})})
        return UNKNOWN

    if stored:
        steps, scope = steps_and_scope(stored)
        await walk([step for step in steps if not step.require], scope, note, (ExpressionError, NotYetKnown))
    return calls


def remainder(stored: Json, steps: Sequence[Step], scope: Json, sent: Sequence[Visit], *, resumable: bool) -> Json:
    """What is left of an undo that ran with `steps` and `scope`, and stopped after the writes in `sent`."""
    if is_checkpoints(stored) or not (sent and resumable):
        return stored | {"resumable": resumable}
    last, known = sent[-1].step, dict(stored["scope"])
    at = next(i for i, step in enumerate(steps) if step is last)
    rest = stored["steps"][at + 1 :]
    if last.for_each and last.id not in scope:
        items = list(last.for_each.evaluate(scope))
        for visit in sent:
            if visit.step is last:
                items.remove(visit.scope["item"])
        rest, known[_REST] = [stored["steps"][at] | {"forEach": _REST}, *rest], items
    needed = merge_paths(expression.paths for step in steps[at:] for _, expression in step.expressions)
    return dict(Steps(steps=rest, scope=prune(scope, needed) | known, blind=False, resumable=True))


def steps_and_scope(stored: Json) -> tuple[Sequence[UndoStep], Json]:
    if is_checkpoints(stored):
        spans = [stored["checkpoints"]] if stored["checkpoints"] else UNKNOWN
        scope = {"project": stored["project"], "spans": spans, "skips": False, "force": False, "before": None}
        return revert_steps(), scope
    return _parse(encode(stored["steps"])), dict(stored["scope"])


@functools.lru_cache(maxsize=64)
def _parse(steps: bytes) -> list[UndoStep]:
    return [UndoStep.model_validate(step) for step in decode(steps)]


@functools.lru_cache(maxsize=256)
def _template(source: bytes) -> Template:
    return Template(decode(source))


def _rendered(template: Template, visit: Visit) -> Any:
    try:
        return template.render(visit.scope, visit.unresolved)
    except (ExpressionError, NotYetKnown):
        return UNKNOWN  # It needs the write's result.


def with_unrestored(leaves: str | None, write: BackendCall, undo_calls: list[Json], catalog: Catalog) -> str | None:
    """What stays of a write after its undo, with a sentence for each null or empty text that the undo cannot send.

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
