"""Writes the policy's text. Whatever came from the description stays a string or a comment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from cutonce.catalog.guess.guess import guess
from cutonce.catalog.guess.verbs import Effect
from cutonce.catalog.guess.wording import in_name
from cutonce.errors import UserError, did_you_mean
from cutonce.onboarding.defaults import opening
from cutonce.onboarding.drafter import Doubt, Drafter, secrets_in
from cutonce.onboarding.openapi.endpoint import Endpoint
from cutonce.onboarding.openapi.inverses import Inverses
from cutonce.onboarding.openapi.service import Service
from cutonce.policy.fields import Risk
from cutonce.policy.writer import comment, exactly, flow, scalar
from cutonce_adapters.base import Json

_GUESSED = "Each risk below is a guess, and each undo follows from the description alone."


class Draft:
    def __init__(self, service: Service, only: Sequence[str] = ()) -> None:
        """`only` has globs for the operations to offer. One that starts with a slash is for their paths."""
        self._service, self._only = service, only
        self._offered = {each.name: each for each in _chosen(service.endpoints, only)}
        self._guesses = {each.name: guess(each.operation.definition) for each in service.endpoints}
        self._drafter = Drafter(service.name)
        self.inverses: dict[str, list[Endpoint]] = {}
        """For each write that has an undo, what else the undo calls."""
        self.doubts: dict[str, str] = {}
        usable = [each for each in service.endpoints if each.method != "GET" or self._reads(each)]
        inverses = Inverses(usable, self._drafter)
        for each in self._offered.values():
            try:
                if not self._reads(each):
                    self.inverses[each.name] = inverses.draft(each)
            except Doubt as doubt:
                self.doubts[each.name] = str(doubt)
        used = (each for calls in self.inverses.values() for each in calls)
        self._hidden = {each.name: each for each in used if each.name not in self._offered}

    def summary(self) -> Iterator[str]:
        writes = len(self.inverses) + len(self.doubts)
        yield f"Tools: {len(self._offered):,}. Writes: {writes:,}. Writes with an undo: {len(self.inverses):,}."
        for doubt, count in Counter(self.doubts.values()).most_common():
            yield f"  {count:,} with no undo, as {doubt}."
        if not self._only:
            yield from (f"  {name} is left out. {reason}" for name, reason in self._service.withheld.items())

    def text(self, *, lean: bool = False) -> str:
        service = self._service
        source = f"the description of {service.title or 'a service'}"
        lines = opening(source, _GUESSED, (each.operation.definition for each in self._offered.values()), lean=lean)
        lines += ["backends:", f"  {scalar(service.name)}:", *(f"    {line}" for line in self._backend())]
        lines += ["", "# For operations that no rule or resource names, such as those that the service gains later."]
        lines += ["unlisted: deny", "", "rules:", *(f"  {line}" for line in self._rules()), *self._drafter.lines()]
        if tools := list(self._tools()):
            lines += ["", "tools:", *tools]
        return "\n".join([*lines, ""])

    def _reads(self, endpoint: Endpoint) -> bool:
        return self._guesses[endpoint.name].risk is Risk.READ

    def _backend(self) -> Iterator[str]:
        service = self._service
        yield f"openapi: {scalar(service.source)}"
        yield f"url: {scalar(service.url)}"
        for name, value in service.header.items():
            yield "headers:"
            yield f"  {scalar(name)}: {scalar(value)}  {comment(service.header_note)}".removesuffix("  # ")
        if not service.header:
            yield "# The description names no header for credentials. If the service needs one:"
            yield f'# headers: {{Authorization: "Bearer ${{{service.name.upper()}_TOKEN}}"}}'

    def _rules(self) -> Iterator[str]:
        endpoints = sorted((self._offered | self._hidden).values(), key=lambda each: each.path)
        for risk in Risk:
            if not (group := [each for each in endpoints if self._risk(each) is risk]):
                continue
            yield f"- risk: {risk}"
            yield "  tools:"
            for each in group:
                said = f"{each.method} {each.path}"
                said += "" if (each.method, risk) == ("GET", Risk.READ) else f": {self._guesses[each.name].reason}."
                if each.name in self.doubts and each.method != "DELETE":
                    said += f" No undo, as {self.doubts[each.name]}."
                yield f"    - {exactly(f'{self._service.name}.{each.name}')}  {comment(said)}"

    def _risk(self, endpoint: Endpoint) -> Risk | None:
        """None leaves it to the resource, call by call."""
        is_edit, verb = endpoint.name in self.inverses and endpoint.method != "POST", in_name(endpoint.name)
        # That it overwrites is no longer a danger. That it is named `revoke` or `send` still is.
        return None if is_edit and not (verb and verb.effect is Effect.FINAL) else self._guesses[endpoint.name].risk

    def _tools(self) -> Iterator[str]:
        entries: Json = {name: {"hidden": True} for name in self._hidden}  # Only a resource calls these.
        for each in map(self._offered.__getitem__, self.inverses):
            if secrets := secrets_in({name: each.argument(name) for name in each.body}):
                entries[each.name] = {"redact": secrets}
        return (f"  {scalar(f'{self._service.name}.{name}')}: {flow(each)}" for name, each in entries.items())


def _chosen(endpoints: list[Endpoint], only: Sequence[str]) -> list[Endpoint]:
    def matches(endpoint: Endpoint, glob: str) -> bool:
        return fnmatchcase(endpoint.path if glob.startswith("/") else endpoint.name, glob)

    if not endpoints:
        raise UserError(
            "None of the description's operations can be a tool. Name it in a policy, and `check` says why."
        )
    for glob in only:
        if not any(matches(each, glob) for each in endpoints):
            example = f" Give a name such as `{endpoints[0].name}`, or a path such as `{endpoints[0].path}`."
            hint = did_you_mean(glob, [each.name for each in endpoints]) or example
            raise UserError(f"No operation matches `{glob}`.{hint}")
    return [each for each in endpoints if not only or any(matches(each, glob) for glob in only)]
