"""The shape of a policy test file, and reading one with its policy and catalogs."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from cutonce.errors import did_you_mean
from cutonce.policy import source
from cutonce.policy.checks import Findings
from cutonce.policy.fields import Count, Data, Duration, Model, Text
from cutonce.policy.loading import PolicyFile, load, load_inline
from cutonce.policy.source import Entries, Place, PolicyError, Problem, locate
from cutonce.policy.templates import Location
from cutonce.policy.validation import validate
from cutonce_adapters.wire import decode, encode, member

Anything = Annotated[Any, AfterValidator(lambda written: decode(encode(written)))]


class Mock(Model):
    """A backend's answer. The first mock that matches a call gives it."""

    tool: str = Field(description="As `backend.tool`.")
    args: Data = Field({}, description="A subset of the call's arguments.")
    text: Text = Field("", description="Answers with this text.")
    data: Anything = Field(None, description="Answers with this JSON.")
    error: Text | None = Field(None, description="Answers with an error that has this text.")
    status: int | None = Field(None, ge=200, le=599, description="The HTTP status that expressions see.")
    headers: dict[str, Text] = Field({}, description="The HTTP headers that expressions see.")
    unanswered: bool = Field(False, description="The call is sent and no answer comes.")
    then: list["Mock"] = Field([], description="Mocks that come first once this one has answered.")

    @model_validator(mode="after")
    def _answers_one_way(self) -> Self:
        if len(self.model_fields_set & {"text", "data", "error", "unanswered"}) > 1:
            raise ValueError("A mock takes only one of `text`, `data`, `error` and `unanswered`.")
        return self


class Write(Model):
    tool: str = Field(description="As `backend.tool`.")
    args: Data | None = Field(None, description="All of the arguments. Without it, any will do.")


class CaseGrant(Model):
    """As `cutonce approve --for` makes one."""

    for_: Duration = Field(alias="for", description="How long the grant lasts.")
    times: Count | None = Field(None, description="How many more calls it covers.")


class CaseStep(Model):
    """One of `call`, `approve` or `undo`."""

    call: str | None = Field(None, description="The name that an agent would call.")
    args: Data = Field({}, description="The call's arguments.")
    approve: Literal[True] | None = Field(None, description="Passes the last plan's gate, and repeats its call.")
    grant: CaseGrant | None = Field(None, description="With `approve`, also makes a grant.")
    undo: Literal[True] | None = Field(None, description="Undoes the last applied run.")
    mocks: list[Mock] = Field([], description="Mocks that come first from this step on.")
    expect: Anything = Field(None, description="A subset of the answer.")
    writes: list[Write] | None = Field(None, description="Every write of this step, in order.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if [self.call, self.approve, self.undo].count(None) != 2 or (self.args and self.call is None):
            raise ValueError("A step is exactly one of `call` (with `args`), `approve: true` or `undo: true`.")
        if self.grant and not self.approve:
            raise ValueError("`grant` goes with `approve: true`.")
        return self


class CaseCaller(Model):
    id: Text = Field("local", description="Becomes `caller.id`.")
    roles: list[str] = Field([], description="Becomes `caller.roles`.")


class Case(Model):
    name: Text = Field(description="Shown in the report.")
    caller: CaseCaller = Field(default_factory=CaseCaller, description="Who makes its calls.")
    now: Annotated[AwareDatetime | None, Field(strict=False)] = Field(
        None, description="The time that expressions see, such as `2026-01-31T12:00:00Z`."
    )
    frozen: bool = Field(False, description="Starts with a freeze of all writes.")
    mocks: list[Mock] = Field([], description="Tried before the file's mocks.")
    steps: list[CaseStep] = Field(min_length=1)


class SuiteSpec(Model):
    """A Cutonce policy test file."""

    policy: Any = Field(description="The policy's file, or the policy itself.")
    catalogs: dict[str, Any] = Field({}, description="By backend, a saved `tools/list`: its file, or itself.")
    env: dict[str, Text] = Field({}, description="Values for the policy's `${NAME}`s.")
    mocks: list[Mock] = Field([], description="Mocks for every test, after its own.")
    tests: list[Case] = Field(min_length=1, description="The tests to run.")


@dataclass(frozen=True)
class Suite:
    spec: SuiteSpec
    document: Entries
    file: PolicyFile
    catalogs: dict[str, list[Any]]

    def place(self, at: Location) -> Place:
        return locate(self.document, at)


def load_suite(path: Path, environ: Mapping[str, str] = os.environ) -> Suite:
    problems: list[Problem] = []
    document = source.read(path, problems)
    if "version" in document and "tests" not in document:
        message = "This is a policy. Give its test file, which has `policy`, `catalogs` and `tests`."
        raise PolicyError([Problem(document.place, message)])
    spec = validate(SuiteSpec, document, problems)
    if problems or spec is None:
        raise PolicyError(problems)
    file = policy_in(document, path.parent, {**environ, **spec.env}, detached=True)
    catalogs = {}
    for backend, written in spec.catalogs.items():
        try:
            catalogs[backend] = _catalog(written, path.parent)
        except ValueError as error:
            problems.append(Problem(locate(document, ("catalogs", backend)), str(error)))
    suite = Suite(spec, document, file, catalogs)
    problems += [Problem(suite.place(at), message) for at, message in _mistakes(suite)]
    if problems:
        raise PolicyError(problems)
    return suite


def policy_in(document: Entries, folder: Path, environ: Mapping[str, str], *, detached: bool) -> PolicyFile:
    written = document["policy"]
    if isinstance(written, Entries):
        return load_inline(written, folder.absolute(), environ, detached=detached)
    if not isinstance(written, str) or not os.path.isfile(folder / written):
        message = "`policy` must be a policy's file, starting at this file's folder, or the policy itself."
        raise PolicyError([Problem(locate(document, ["policy"]), message)])
    return load(folder / written, environ, detached=detached)


def _catalog(written: Any, folder: Path) -> list[Any]:
    try:
        listing = json.loads((folder / written).read_bytes() if isinstance(written, str) else encode(written))
        listing = decode(encode(listing))  # Refuses text that no backend could have sent.
    except OSError as error:
        raise ValueError(f"Cannot read `{folder / written}`: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"`{written}` is not JSON: {error}.") from None
    tools = (member(listing, "result") or listing).get("tools") if isinstance(listing, dict) else listing
    if not isinstance(tools, list):
        raise ValueError('A catalog must be a saved `tools/list` result, like {"tools": [...]}.')
    return tools


def _mistakes(suite: Suite) -> Findings:
    backends, given = suite.file.policy.backends, suite.spec.catalogs
    for name in given.keys() - backends.keys():
        yield ("catalogs", name), f"The policy has no backend `{name}`.{did_you_mean(name, backends)}"
    for name in backends.keys() - given.keys():
        yield ("catalogs",), f"The backend `{name}` has no catalog. Add its saved `tools/list`, or `{name}: []`."
    if suite.catalogs.keys() != backends.keys():
        return
    known = {
        f"{name}.{tool.get('name')}" for name in backends for tool in suite.catalogs[name] if isinstance(tool, dict)
    }
    for at, tool in _references(suite.spec):
        if tool not in known:
            hint = did_you_mean(tool, known) or " Write it as `backend.tool`."
            yield (*at, "tool"), f"The catalogs have no tool `{tool}`.{hint}"


def _references(spec: SuiteSpec) -> Iterator[tuple[Location, str]]:
    yield from _mocked(spec.mocks, ("mocks",))
    for i, case in enumerate(spec.tests):
        yield from _mocked(case.mocks, ("tests", i, "mocks"))
        for j, step in enumerate(case.steps):
            at = ("tests", i, "steps", j)
            yield from _mocked(step.mocks, (*at, "mocks"))
            yield from (((*at, "writes", k), write.tool) for k, write in enumerate(step.writes or ()))


def _mocked(mocks: Sequence[Mock], at: Location) -> Iterator[tuple[Location, str]]:
    for i, mock in enumerate(mocks):
        yield (*at, i), mock.tool
        yield from _mocked(mock.then, (*at, i, "then"))
