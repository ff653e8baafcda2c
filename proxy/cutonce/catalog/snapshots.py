"""A catalog as the ledger keeps it, so that calls can be studied later with no policy and no backend."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Self

from cutonce.catalog.catalog import Catalog
from cutonce.catalog.controls import DRY_RUN
from cutonce.catalog.routes import BuiltinRoute, ClosedRoute, IntentRoute, MergedRoute, Route, ToolRoute
from cutonce.values.digests import digest
from cutonce.values.masking import Mask
from cutonce_adapters.base import Json
from cutonce_adapters.wire import encode

_KINDS = {IntentRoute: "intent", MergedRoute: "merge", ClosedRoute: "tripwire", BuiltinRoute: "builtin"}


@dataclass(frozen=True)
class Listed:
    """A name that agents are shown."""

    kind: str
    definition_bytes: int
    target: str | None = None
    """For the kind `tool`, its `backend.tool`."""
    controls: Sequence[str] = ()
    """The arguments that its gates add."""
    reversal: bool = False
    """The policy gives it `undo` or `leaves`."""


@dataclass(frozen=True)
class Snapshot:
    backends: dict[str, list[Json]]
    """The definitions that each one lists."""
    listed: dict[str, Listed]
    gates: dict[str, str]
    """By risk."""
    bytes_before: int
    bytes_after: int

    @classmethod
    def parse(cls, stored: Json) -> Self:
        listed: Json = {"listed": {name: Listed(**each) for name, each in stored["listed"].items()}}
        return cls(**stored | listed)

    def definitions(self) -> dict[str, Json]:
        """By `backend.tool`."""
        return {f"{backend}.{each['name']}": each for backend, tools in self.backends.items() for each in tools}


def definition_bytes(definitions: Iterable[Json]) -> int:
    """The size of what a model reads. Clients keep the rest, such as `outputSchema`, to themselves."""
    read = ("name", "description", "inputSchema")
    return sum(
        len(encode({key: each[key] for key in read if key in each})) for each in definitions if isinstance(each, dict)
    )


def snapshot(catalog: Catalog, mask: Mask) -> tuple[str, Json]:
    """Its id depends on the tools' names alone, so an edit to the policy replaces the stored snapshot."""
    # A client lists its own tools, so no policy could shorten or hide them.
    tools = [tool for tool in catalog.tools.values() if not tool.is_clients]
    routes = [each for each in catalog.routes.values() if not (isinstance(each, ToolRoute) and each.tool.is_clients)]
    sizes = {each["name"]: definition_bytes([each]) for each in catalog.definitions}
    taken = Snapshot(
        backends={
            name: mask([tool.definition for tool in tools if tool.backend == name]) for name in catalog.policy.backends
        },
        listed={route.name: _listed(route, sizes.get(route.name, 0)) for route in routes if route.definition},
        gates=catalog.policy.gates.model_dump(mode="json"),
        bytes_before=definition_bytes(tool.definition for tool in tools),
        bytes_after=sum(sizes.get(route.name, 0) for route in routes),
    )
    return digest([sorted(catalog.policy.backends), sorted(catalog.tools)])[:10], asdict(taken)


def _listed(route: Route, size: int) -> Listed:
    if not isinstance(route, ToolRoute):
        return Listed(_KINDS[type(route)], size)
    controls = [name for name in (DRY_RUN, route.controls.token_name) if not route.controls.split({name: ""})[0]]
    return Listed("tool", size, route.tool.id, controls, route.tool.may_have_undo or bool(route.tool.spec.leaves))
