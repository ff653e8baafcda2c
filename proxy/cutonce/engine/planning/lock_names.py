"""Which locks a run needs, from what it reads and writes on each backend."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cutonce.engine.context import CallContext
from cutonce.ledger.locks import SHARED
from cutonce.values.digests import digest_of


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
