"""Who makes a call."""

from dataclasses import dataclass, field

from cutonce_adapters.base import Json


@dataclass(frozen=True)
class Caller:
    id: str
    roles: tuple[str, ...] = ()
    session: str = field(default="", compare=False)
    """The conversation that the call is part of. A client chooses it, so it is no part of who the caller is."""
    json: Json = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "json", {"id": self.id, "roles": list(self.roles)})

    def in_session(self, session: str) -> "Caller":
        return Caller(self.id, self.roles, session)


LOCAL = Caller("local")
