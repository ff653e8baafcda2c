"""Traces a tool's redacted arguments back to the arguments of the intents and merges that call it.

A call that is refused early never gets as far as the tool, and its audit row must be masked all the same.
"""

from collections.abc import Iterable, Iterator

from cutonce.policy.expressions import Expression, Paths
from cutonce.policy.model import MergeRoute, Policy
from cutonce.policy.steps import Step


def secret_inputs(policy: Policy, calls: Iterable[Step | MergeRoute]) -> tuple[str, ...]:
    """Dotted names, as in `redact`."""
    found = [source for call in calls for name in _secret(policy, str(call.call)) for source in _sources(call, name)]
    return tuple(dict.fromkeys(found))


def _secret(policy: Policy, called: str) -> Iterable[str]:
    if called in policy.intents:
        return secret_inputs(policy, policy.intents[called].steps())
    return policy.tools[called].redact if called in policy.tools else ()


def _sources(call: Step | MergeRoute, name: str) -> Iterator[str]:
    lists = _reached(call.for_each, "args") if isinstance(call, Step) and call.for_each else []
    if call.with_ is None or not isinstance(call.with_.source, dict):
        yield from (name, *(f"{each}.{name}" for each in lists))
        return
    for at, hole in call.with_.holes:
        target = ".".join(key for key in at if isinstance(key, str))
        if f"{target}.".startswith(f"{name}.") or name.startswith(f"{target}."):
            yield from _reached(hole, "args")
            if "item" in hole.names:
                fields = _reached(hole, "item")
                yield from [f"{each}.{field}" for each in lists for field in fields] or lists


def _reached(expression: Expression, name: str) -> list[str]:
    return _dotted(expression.paths.get(name) or {})


def _dotted(paths: Paths) -> list[str]:
    return [
        name
        for key, below in paths.items()
        for name in ([f"{key}.{rest}" for rest in _dotted(below)] if below else [key])
    ]
