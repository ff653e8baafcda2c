"""Writes the intent that does what some runs did."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from cutonce.catalog.snapshots import Snapshot
from cutonce.insight.drafting.code import Code, code, expression, joined, reference, sources, template
from cutonce.insight.drafting.conditions import Chooser
from cutonce.insight.drafting.fitter import Fitter
from cutonce.insight.drafting.inputs import Inputs, unique
from cutonce.insight.drafting.undo import Undo, undo_of
from cutonce.insight.mining.calls import Call
from cutonce.insight.mining.steps import Loop, Source, Step, Unfit
from cutonce.ledger.outlines import DATA, short_digest
from cutonce.policy.fields import Gate, Risk
from cutonce.values.json_paths import last_name, leaves
from cutonce_adapters.base import Json

_TAKEN_NAMES = "args vars caller tool item result planId preview now i line entry entry1 each current sent restored"


@dataclass
class Draft:
    name: str
    intent: Json
    steps: list[Step]
    runs: int
    calls: int
    round_trips_saved: int
    callers: int
    example: Json
    """Its input in the latest run."""
    needs_undo: list[str]
    """Tools whose undo is missing. Until it is written, the intent refuses every call."""
    notes: list[str]
    estimated: bool = False
    """Its counts are scaled up from a sample."""

    def scale(self, factor: float) -> None:
        self.estimated = factor != 1
        counts = (round(count * factor) for count in (self.runs, self.calls, self.round_trips_saved))
        self.runs, self.calls, self.round_trips_saved = counts

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "tools": [step.tool for step in self.steps],
            "runs": self.runs,
            "calls": self.calls,
            "callers": self.callers,
            "roundTripsSaved": self.round_trips_saved,
            "estimated": self.estimated,
            "needsUndo": self.needs_undo,
            "notes": self.notes,
            "example": self.example,
            "intent": self.intent,
        }


@dataclass
class _Fitted:
    conditions: list[Code]
    undo: Undo | None
    used: set[Source]


def draft(steps: list[Step], snapshot: Snapshot) -> Draft:
    """Raises `Unfit` if no intent would do the same with fewer round trips."""
    steps, left_out = _unmixed(steps)
    return _Drafter(steps, snapshot).draft(left_out)


def _unmixed(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """Ends the routine before it would hold both a destructive call and another write."""
    for end in range(len(steps)):
        risks = [step.risk for step in steps[: end + 1] if step.risk > Risk.READ]
        if len(risks) > 1 and Risk.DESTRUCTIVE in risks:
            return steps[:end], steps[end:]
    return steps, []


class _Drafter:
    def __init__(self, steps: list[Step], snapshot: Snapshot) -> None:
        self._steps = steps
        self._snapshot = snapshot
        self._definitions = snapshot.definitions()
        self._fitter = Fitter(len(steps[0].calls), Inputs(self._definitions))
        self._fitted: dict[Step, _Fitted] = {}
        self._writes = [step for step in steps if step.risk > Risk.READ]
        self._needs_undo: list[Step] = []
        self._picked = False
        if len(steps) < 2 or any(step.tool not in self._definitions for step in steps):
            raise Unfit

    def draft(self, left_out: list[Step]) -> Draft:
        self._name_sources()
        for step in self._steps:
            self._fit(step)
        if any(step not in self._fitter.drawn_on for step in self._steps if step.supplier is None):
            raise Unfit  # It only came first.
        runs = self._fitter.runs
        calls = [call for step in self._steps for key, call in step.calls.items() if key[0] in runs]
        if (saved := self._saved(calls)) <= 0:
            raise Unfit
        latest = max(runs, key=lambda run: self._steps[0].calls[run,].at)
        return Draft(
            name=self._name(),
            intent=self._intent(),
            steps=self._steps,
            runs=len(runs),
            calls=len(calls),
            round_trips_saved=saved,
            callers=len({call.caller for call in calls}),
            example=self._fitter.inputs.example(latest),
            needs_undo=[step.tool for step in self._needs_undo],
            notes=list(self._notes(left_out)),
        )

    def _own_name(self, step: Step) -> str:
        return str(self._definitions[step.tool]["name"])

    def _name_sources(self) -> None:
        taken = set(_TAKEN_NAMES.split())
        for step in self._steps:
            wishes: dict[Source, str] = {loop: f"of_{last_name(loop.path, '') or 'lines'}" for loop in step.loops}
            for source, wish in (wishes | {step: self._own_name(step)}).items():
                source.name = source.name or unique(wish, taken)
                taken.add(source.name)

    def _fit(self, step: Step) -> None:
        fitter = self._fitter
        if step.supplier and step.supplier not in fitter.done:
            raise Unfit
        args = fitter.arguments(step)
        chooser = Chooser(fitter, step, args, self._vocabulary())
        conditions = chooser.conditions(read_only=not self._writes)
        self._picked |= chooser.picked
        if self._picked and step.supplier and step.supplier.loops:
            raise Unfit  # The routine for one item is the better intent.
        undo = None
        covered = any(each.reversal for each in self._snapshot.listed.values() if each.target == step.tool)
        if step.risk is Risk.REVERSIBLE and not covered:
            undo = undo_of(step, fitter, self._own_name(step))
            if undo is None:
                self._needs_undo.append(step)
        drawn_on = [*sources([conditions, undo and vars(undo)])]
        used = dict.fromkeys([*sources(args), *drawn_on, *filter(None, [step.supplier])])
        guards = [code(each, " != null") for each in used if isinstance(each, Step) and self._fitted[each].conditions]
        self._fitted[step] = _Fitted(guards + conditions, undo, set(sources([args, guards + conditions])) | {*drawn_on})
        fitter.drawn_on.update(drawn_on)
        fitter.done.append(step)

    def _vocabulary(self) -> dict[int, Any]:
        """The values that the routine's schemas and arguments spell out."""
        spelled = [self._definitions[step.tool] for step in self._steps]
        spelled += [next(iter(step.calls.values())).args for step in self._steps]
        values = [*(value for _, value in leaves(spelled) if isinstance(value, str)), "", 0, None, True, False]
        return {short_digest(value): value for value in values}

    def _saved(self, calls: Collection[Call]) -> int:
        """A gated call takes two round trips. Reads that the agent still needs to make its choice are not saved."""
        spent = sum(1 + (call.gate != Gate.ALLOW) for call in calls if not (self._picked and call.risk == Risk.READ))
        gates = {self._snapshot.gates[max(step.risk for step in self._steps)], *(call.gate for call in calls)}
        return spent - len(self._fitter.runs) * (1 + (gates != {Gate.ALLOW}))

    def _name(self) -> str:
        main = self._writes or self._steps[-1:]
        if len(main) > 1:
            return f"{main[0].name}_and_{main[-1].name}"
        first = self._steps[0]
        if main[0].loops:
            return f"{main[0].name}_for_{'each' if len(main[0].loops) == 1 else 'all'}"
        return f"{first.name}_and_{self._steps[-1].name if main[0] is first else main[0].name}"

    def _intent(self) -> Json:
        writing_from = self._steps.index(self._writes[0]) if self._writes else len(self._steps)
        plan, apply = self._steps[:writing_from], self._steps[writing_from:]
        unused = [step for step in self._steps if step not in self._fitter.drawn_on and step.risk is Risk.READ]
        returned = [step for step in apply if step in unused or not step.loops] if apply else plan
        intent = {
            "description": self._description(),
            "input": self._fitter.inputs.schema(),
            "plan": [*map(self._refusal, self._needs_undo), *map(self._written, plan)],
            "impact": self._results([step for step in plan if step in unused and apply]),
            "apply": list(map(self._written, apply)),
            "returns": self._results(returned),
        }
        return {key: value for key, value in intent.items() if value}

    def _description(self) -> str:
        parts = [self._own_name(step) + (" for each" if step.loops else "") for step in self._steps]
        return f"In one call{', all or nothing' if self._writes else ''}: {', then '.join(parts)}."

    def _refusal(self, step: Step) -> Json:
        message = f"This intent is a draft. Write the `undo` of `{step.tool}`, then delete this step."
        return {"require": "false", "message": template(message, {})}

    def _results(self, steps: list[Step]) -> Json:
        found = {}
        for step in steps:
            part = "data" if all(set(call.outline) == {DATA} for call in step.calls.values()) else "text"
            found[step.name] = code(step, f".map(each, each != null, each.{part})" if step.loops else f".{part}")
        return dict(template(found, {}))

    def _written(self, step: Step) -> Json:
        fitted = self._fitted[step]
        for_each, names = self._loop(step, fitted.used)
        written = {
            "id": step.name,
            "forEach": for_each,
            "when": joined(" && ", fitted.conditions).text(names),
            "call": step.tool,
            "with": template(self._fitter.args[step], names),
            "undo": fitted.undo and fitted.undo.steps(names),
            "leaves": "TODO: replace this with an `undo`, or say what stays behind."
            if step in self._needs_undo
            else "",
        }
        return {key: value for key, value in written.items() if value}

    def _loop(self, step: Step, used: set[Source]) -> tuple[str, dict[Source, str]]:
        """A step's `forEach`, and what its expressions call the things that differ from item to item."""
        if not step.loops:
            return "", {}
        outer, inner = step.loops[0], step.loops[-1]
        beside = [each for each in self._steps if each in used and each.loops]
        if inner is outer and not beside:
            return self._list(outer).text({}), {outer: "item"}
        # An item becomes a map of the items around it, and of earlier steps' results for them.
        members: list[Source] = [*step.loops, *beside]
        entry = expression({each.name: code(each) for each in members})
        if inner is not outer:
            skippable = isinstance(inner.source, Step) and self._fitted[inner.source].conditions
            guard = code(inner.source, " != null, ") if inner.source and skippable else code()
            entry = code(guard, self._list(inner), ".map(", inner, ", ", entry, ")")
        listed = code(
            self._list(outer), ".transformList(i, ", outer, ", ", entry, ")", "" if inner is outer else ".flatten()"
        )
        indexed: dict[Source, str] = {each: f"{each.name}[i]" for each in self._steps if each.loops}
        return listed.text(indexed), {each: f"item.{each.name}" for each in members}

    def _list(self, loop: Loop) -> Code:
        if loop.source:
            return reference(loop.source, loop.path)
        if loop not in self._fitter.inputs.lists:
            raise Unfit
        return code(f"args.{self._fitter.inputs.lists[loop]}")

    def _notes(self, left_out: list[Step]) -> Iterator[str]:
        for step in self._needs_undo:
            yield f"No undo could be derived for `{step.tool}`. The draft cannot apply until you write one."
        for step in self._writes:
            if self._fitted[step].undo:
                yield f"The undo of `{step.tool}` is derived from names and values. Check that it restores everything."
        yield from dict.fromkeys(self._fitter.notes)
        if left_out:
            tools = ", ".join(f"`{step.tool}`" for step in left_out)
            yield f"The runs went on to {tools}. That stays apart, as a destructive call is never bundled with writes."
        if others := len(self._steps[0].calls) - len(self._fitter.runs):
            yield f"{others} of the {len(self._steps[0].calls)} runs that were looked at went another way."
        if self._picked:
            yield "Nothing in the results explains which items were chosen or what each was given, so the caller says."
