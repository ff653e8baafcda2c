"""A write's undo as plain data, which any process can run later, under any policy."""

import functools
from collections.abc import Sequence, Set
from dataclasses import dataclass

from cutonce.policy.expressions import ExpressionError, Scope, merge_paths, prune
from cutonce.policy.steps import Reversal, UndoStep, ids
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode, encode


@dataclass(frozen=True)
class Undo:
    """How to take one write back, and the scope that it was planned in."""

    reversal: Reversal
    scope: Scope

    def freeze(self, unresolved: Set[str], *, strict: bool = True) -> Json | None:
        """The steps, with every expression that needs no `unresolved` name already worked out.

        With `strict`, an expression that is sure to fail raises now, while nothing has been written.
        """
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
        return {
            "steps": [step.source for step in steps],
            "scope": prune(self.scope, merge_paths(needed)) | known,
            "blind": self._is_safe_if_unknown(),
        }

    @property
    def after_write(self) -> set[str]:
        """The names that exist only once the write has been answered."""
        return {"result"} | ids(self.reversal.after)

    def _is_safe_if_unknown(self) -> bool:
        """Whether it may run without knowing if the write happened."""
        steps = self.reversal.undo
        return all(not step.names & self.after_write for step in steps) and any(step.idempotent for step in steps)


def is_sure_to_refuse(frozen: Json) -> bool:
    """Whether one of its `require` steps is already known not to hold."""
    steps, known = thaw(frozen)
    return any(
        step.require and not (step.when or step.for_each) and known.get(step.require.key) is False for step in steps
    )


def thaw(frozen: Json) -> tuple[Sequence[UndoStep], Json]:
    return _parse(encode(frozen["steps"])), dict(frozen["scope"])


@functools.lru_cache(maxsize=64)
def _parse(steps: bytes) -> list[UndoStep]:
    return [UndoStep.model_validate(step) for step in decode(steps)]
