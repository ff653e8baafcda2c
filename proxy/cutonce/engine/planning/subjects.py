"""What a write is about. That decides what a run locks, what a plan is called, and which later runs block an undo."""

from collections.abc import Collection, Iterable, Sequence, Set
from typing import Any, NamedTuple

from cutonce.engine.context import CallContext
from cutonce.files.paths import overlap
from cutonce.ledger.locks import SHARED
from cutonce.ledger.records import StepRecord
from cutonce.policy.expressions import UNKNOWN, ExpressionError, Scope, excerpt
from cutonce.policy.templates import Template
from cutonce.values.digests import digest, digest_of
from cutonce_adapters.base import Json

_LONGEST = 1000
"""A longer name is cut, which can only make it overlap more."""


def touched(touches: Template | None, scope: Scope, unresolved: Set[str] = frozenset()) -> list[str] | None:
    """The names that a `touches` gives. None while they depend on an earlier write."""
    if touches is None:
        return []
    if touches.needs(unresolved):
        return None
    names = value if isinstance(value := touches.render(scope), list) else [value]
    if not all(type(name) in (str, int) for name in names):
        raise ExpressionError(f"`touches` must give a text or a list of texts, and gives {excerpt(value)}.")
    return [cut for name in names if (cut := str(name)[:_LONGEST].rstrip("/"))]


def agreed(args: Json, undo_calls: Iterable[Json]) -> list[str]:
    """The names of the arguments that a write and its undo give the same value."""
    undos = [call["args"] for call in undo_calls]
    return [
        name
        for name, value in args.items()
        if value is not UNKNOWN and any(name in undo and undo[name] == value for undo in undos)
    ]


def subject(args: Json, touches: Collection[str], undo_calls: Iterable[Json], *, snapshot: bool = True) -> Json:
    """What the journal keeps of a write, to compare it with others. It is small, however large the write is.

    `snapshot` says that its undo may compare the backend with reads that were made right after the write.
    """
    return {
        "touches": list(touches),
        "args": {name: digest(value)[:16] for name, value in args.items()},
        "agreed": agreed(args, undo_calls),
        "snapshot": snapshot,
    }


def same_subject(one: Json, other: Json, *, same_tool: bool) -> bool:
    """For two writes to one backend. An empty subject matches nothing."""
    if not (one and other):
        return False
    if one["touches"] and other["touches"]:
        return overlap(one["touches"], other["touches"])
    first, second = _agreed_values(one), _agreed_values(other)
    if not same_tool:
        return bool(first) and first == second
    # A write that sets the value that was there already agrees with its undo on that value too.
    return any(key and key <= write["args"].items() for key, write in ((first, other), (second, one)))


def are_independent(writes: Sequence[StepRecord]) -> bool:
    """Whether they are one kind of write, each to another thing, so that no one's guard sees the others."""
    found = [
        write.subject for write in writes if write.subject and write.subject["agreed"] and not write.subject["snapshot"]
    ]
    kinds = {(write.tool, *each["agreed"]) for write, each in zip(writes, found, strict=False)}
    return len(kinds) == 1 and len({frozenset(_agreed_values(each)) for each in found}) == len(writes)


def _agreed_values(write: Json) -> set[tuple[str, Any]]:
    return {(name, write["args"][name]) for name in write["agreed"]}


class Use(NamedTuple):
    """A read or a write of a run."""

    backend: str
    names: Sequence[str] | None = ()
    """The things that it reads or writes. Empty if it names none, and None while they depend on an earlier write."""
    writes: bool = False


def lock_names(context: CallContext, uses: Iterable[Use], *, lone: bool = False) -> frozenset[str]:
    """`lone` says that the run is one write, which depends on no read."""
    locks = set()
    for backend, names, writes in uses:
        whole, spec = digest_of(context.runtime.handles[backend].identity), context.policy.backends[backend]
        named = {f"{whole}/{each}".rstrip(SHARED) for each in names or ()}
        if spec.parallel_writes:
            locks |= set() if not writes else {whole} if names is None else named
        elif spec.parallel_writes is None and (spec.url or spec.openapi):
            locks |= named or {whole + SHARED if lone else whole}
        else:  # Common local servers lose data under parallel writes.
            locks.add(whole)
    return frozenset(locks)


def unshared(locks: Iterable[str]) -> frozenset[str]:
    """For lone writes that have become a part of a larger run."""
    return frozenset(each.removesuffix(SHARED) for each in locks)
