"""The gate of a plan, from the decisions on its parts. The engine, the list of tools and `replay` all ask here."""

from collections.abc import Sequence
from dataclasses import replace

from cutonce.catalog.rules import Decision
from cutonce.policy.fields import Risk
from cutonce.policy.model import Gates


def combine(gates: Gates, parts: Sequence[Decision], *, bundled: bool = False, undoable: bool = False) -> Decision:
    """The first of the strictest decisions, with the highest risk of them all.

    Parts that are `bundled` also meet the gate of that risk, whatever a rule says of each. `undoable` says that every
    write has an undo, which counts only if none is destructive.
    """
    risk = max((each.risk for each in parts), default=Risk.READ)
    undoable = undoable and risk is Risk.REVERSIBLE
    met = [replace(each, gate=each.undoable) if undoable and each.undoable else each for each in parts]
    if bundled:
        met.append(Decision(risk, gates.of(risk, undoable=undoable), source=("gates",)))
    return replace(max(met, key=lambda each: each.gate), risk=risk, undoable=None)
