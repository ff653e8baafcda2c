"""What is wrong with a policy, given the tools that its backends really have."""

from collections.abc import Iterator, Mapping

from cutonce.backends import Link
from cutonce.catalog.catalog import Catalog
from cutonce.errors import did_you_mean
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import backend_of
from cutonce.policy.source import Problem


def clashes(file: PolicyFile, catalog: Catalog) -> list[Problem]:
    return [
        Problem(
            file.place("backends", tool.backend),
            f"The name `{tool.exposed}` of `{tool.id}` clashes with {holder}. "
            f"Give this backend `prefix: {tool.backend}_`, or rename or hide the tool under `tools`.",
        )
        for tool, holder in catalog.clashes
    ]


def review(file: PolicyFile, catalog: Catalog, links: Mapping[str, Link]) -> tuple[list[Problem], list[Problem]]:
    """Errors and warnings."""
    return [*clashes(file, catalog), *_missing(file, catalog)], list(_withheld(file, catalog))


def _missing(file: PolicyFile, catalog: Catalog) -> Iterator[Problem]:
    listed = {tool.backend for tool in catalog.tools.values()}
    for name in file.policy.tools:
        if backend_of(name) in listed and name not in catalog.tools:
            yield Problem(file.place("tools", name), f"There is no tool `{name}`.{did_you_mean(name, catalog.tools)}")


def _withheld(file: PolicyFile, catalog: Catalog) -> Iterator[Problem]:
    for name, reason in catalog.withheld.items():
        yield Problem(file.place("backends", backend_of(name)), f"`{name}` is withheld. {reason}")
