"""Who makes a call."""

from dataclasses import dataclass, field

from cutonce_adapters.base import Json


@dataclass(frozen=True)
class Caller:
    id: str
    roles: tuple[str, ...] = ()
    json: Json = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "json", {"id": self.id, "roles": list(self.roles)})


LOCAL = Caller("local")
