"""What a backend can tell of one call from its arguments. It takes the place of the guess about its tool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cutonce.policy.fields import Risk
from cutonce_adapters.base import Json


@dataclass(frozen=True, slots=True)
class Rating:
    risk: Risk
    reason: str
    paths: Sequence[str] | None = None
    """The absolute paths that the call is known to change. With None, any argument may be such a path."""
    losses: Json = field(default_factory=dict)
    """What would be lost, for the approver."""
    kinds: Sequence[str] = ()
    """What a grant must cover, in words that follow the tool's name. With none, it covers the whole tool."""
    forbidden: bool = False
    """No rule can allow the call."""
    takes_ignored: bool = False
    """It may delete or replace files that git ignores, so its checkpoint should hold them all."""
    away: Sequence[str] = ()
    """The folders that it works in, and that its checkpoint does not look into."""
    source: tuple[str | int, ...] = ("unlisted",)
    """The part of the policy that it follows from."""


Rater = Callable[[Json], Rating]
"""Takes a call's arguments. It runs on a thread, and may read the disk."""
