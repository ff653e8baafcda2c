"""From a file to a policy, or to a list of everything that is wrong with it."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cutonce.errors import did_you_mean
from cutonce.policy import checks, packs, source
from cutonce.policy.environment import CONNECTIONS, Substitution
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Model
from cutonce.policy.model import Deny, Intent, Merge, Policy, Rule, ToolSpec, Tripwire
from cutonce.policy.pins import Pins, pins_path
from cutonce.policy.resources import Resource
from cutonce.policy.settings import BackendSpec
from cutonce.policy.source import Entries, Place, PolicyError, Problem, locate
from cutonce.policy.steps import located
from cutonce.policy.templates import Location, TemplateError
from cutonce.policy.validation import validate
from cutonce_adapters.wire import member


@dataclass(frozen=True)
class PolicyFile:
    """A policy that is known to be good, and where it came from."""

    policy: Policy
    document: Entries
    folder: Path
    files: list[Path]
    """The policy's own file and its packs', and where its lock file is or would be."""
    credentials: frozenset[str]
    pins: Pins | None = None
    path: Path | None = None
    """None for a policy that was not read from a file of its own."""
    text: str | None = None
    """For such a policy, what it was made from."""
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """Those that it names, with their values."""

    @property
    def deployment(self) -> str:
        """What stays the same through reloads and restarts, and tells staging from production."""
        return self.policy.server.url or str(self.path or self.folder)

    def place(self, *path: str | int) -> Place:
        return locate(self.document, path)

    def written_at(self, path: Location) -> str | None:
        """None for a part of the policy that is left at its default."""
        return str(self.place(*path)) if path and path[0] in self.document else None


def load(
    path: Path, environ: Mapping[str, str] = os.environ, *, detached: bool = False, unused: Collection[str] = ()
) -> PolicyFile:
    """`detached` is for a policy that will not connect. It needs no lock file and no connection variables.

    `unused` names sections that need no variables, of a policy that does connect.
    """
    problems: list[Problem] = []
    file = _build(
        source.read(path, problems),
        path.absolute().parent,
        [path],
        environ,
        problems,
        CONNECTIONS if detached else unused,
    )
    file = replace(file, path=path.absolute())
    return file if detached else replace(file, files=[*file.files, pins_path(path)], pins=Pins.read(pins_path(path)))


def load_inline(document: Entries, folder: Path, environ: Mapping[str, str], *, detached: bool = True) -> PolicyFile:
    """A policy that is written inside a test file or a verify file."""
    return _build(document, folder, [], environ, [], CONNECTIONS if detached else ())


def load_text(text: bytes, name: str, folder: Path, environ: Mapping[str, str] | None = os.environ) -> PolicyFile:
    """With no `environ`, `${NAME}` is left as it is."""
    problems: list[Problem] = []
    file = _build(source.parse(text, name, problems), folder, [], environ, problems)
    return replace(file, text=text.decode(errors="replace"))


def _build(
    document: Entries,
    folder: Path,
    files: list[Path],
    environ: Mapping[str, str] | None,
    problems: list[Problem],
    unused: Collection[str] = (),
) -> PolicyFile:
    substitution = Substitution(environ, problems, unused=unused)
    substitution.apply(document)
    for key in [key for key, value in document.items() if value is None and key in Policy.model_fields]:
        del document[key]  # A section whose entries are all commented out.
    problems += _misnamed_scopes(document)
    files += packs.include(document, folder, problems)
    shape: list[Problem] = []
    policy = validate(Policy, document, shape)
    problems += [problem for problem in shape if problem.place not in substitution.unset]
    findings = checks.check(policy or _salvage(document), member(document, "backends").keys())
    problems += [Problem(locate(document, at), message) for at, message in findings]
    if problems or policy is None:
        raise PolicyError(problems)
    for at, expression in located(policy):
        place = locate(document, at)
        expression.place = f"{Path(place.file).name}:{place.line}"  # An agent may read it, so it has no folder.
    return PolicyFile(
        policy, document, folder, files, frozenset(substitution.credentials), variables=substitution.variables
    )


def _misnamed_scopes(document: Entries) -> Iterator[Problem]:
    """It comes before the packs, which may name a variable that the policy does not set."""
    for name, backend in member(document, "backends").items():
        given = member(backend, "env") | member(backend, "headers")
        named = backend.get("scopedBy") if isinstance(backend, dict) else None
        for each in named if isinstance(named, list) else [named]:
            if isinstance(each, str) and each not in given:
                message = f"`{each}` is not in this backend's `env` or `headers`.{did_you_mean(each, given)}"
                yield Problem(locate(document, ("backends", name, "scopedBy")), message)


def _salvage(document: Entries) -> Policy:
    """The entries that are valid on their own, so that mistakes across them can be reported in the same run."""

    def sound(model: type[Model], entry: Any) -> Any:
        try:
            return model.model_validate(entry, extra="ignore")
        except ValidationError as failure:
            errors = failure.errors()
        for error in errors:
            if not isinstance(error.get("ctx", {}).get("error"), ExpressionError | TemplateError):
                return None
            entry = _neutralised(entry, error["loc"])
        return sound(model, entry)

    named: dict[str, type[Model]] = {
        "backends": BackendSpec,
        "resources": Resource,
        "tools": ToolSpec,
        "intents": Intent,
        "merges": Merge,
        "tripwires": Tripwire,
    }
    parts: dict[str, Any] = {
        section: {name: kept for name, entry in member(document, section).items() if (kept := sound(model, entry))}
        for section, model in named.items()
    }
    for section, matcher in (("rules", Rule), ("deny", Deny)):
        entries = document[section] if isinstance(document.get(section), list) else []
        parts[section] = [sound(matcher, entry) or matcher.model_construct(set(), tools=[]) for entry in entries]
    return Policy.model_construct(**parts)


def _neutralised(node: Any, at: Location) -> Any:
    """A copy in which the broken expression or template at `at` is a sound one."""
    if not at:
        return "${{ true }}"
    if isinstance(at[0], str):
        return {**node, at[0]: _neutralised(node[at[0]], at[1:])}
    items = node if isinstance(node, list) else [node]
    return [_neutralised(item, at[1:]) if i == at[0] else item for i, item in enumerate(items)]
