"""Who makes a call."""

import time
from dataclasses import dataclass, field

from cutonce_adapters.base import Json

CALLED = "_called"
"""The name under which a scope holds `Caller.called`, for the function `called()`."""
NOW = "_now"
"""The name under which a scope holds the time in seconds, from which `now` is made."""

SESSION_NAME = "printable text, of 200 characters at most"


def is_session_name(text: str) -> bool:
    return len(text) <= 200 and text.isprintable()


@dataclass(frozen=True)
class Caller:
    id: str
    roles: tuple[str, ...] = ()
    session: str = field(default="", compare=False)
    """The conversation that the call is part of. A client chooses it, so it is no part of who the caller is."""
    credential: str | None = field(default=None, compare=False)
    """A digest of the key, or of the JWT settings, that vouched for it."""
    called: list[str] | None = field(default=None, compare=False)
    """The backend tools that have answered in its session. None unless the policy asks."""
    at: float | None = field(default=None, compare=False)
    """Stands in for the clock, in a policy test."""
    claims: Json | None = field(default=None, compare=False, repr=False)
    """Those of its JWT."""
    jwt: str | None = field(default=None, compare=False, repr=False)
    """For a token exchange. It is never stored."""
    kept: Json | None = field(default=None, compare=False, repr=False)
    """Stands in for the claims once the caller has gone: by backend, the values that headers took from them."""
    json: Json = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "json", {"id": self.id, "roles": list(self.roles)})

    @property
    def had_jwt(self) -> bool:
        return self.jwt is not None or self.kept is not None

    def in_session(self, session: str) -> "Caller":
        moved = object.__new__(Caller)  # Each request comes here, and `replace` takes five times as long.
        vars(moved).update(vars(self), session=session, called=None)
        return moved

    def scope(self, args: Json, variables: Json) -> Json:
        """What every expression about one of its calls can see."""
        scope = {
            "args": args,
            "vars": variables,
            "caller": self.json,
            "session": self.session,
            NOW: self.at or time.time(),
        }
        return scope if self.called is None else scope | {CALLED: list(self.called)}


LOCAL = Caller("local")
