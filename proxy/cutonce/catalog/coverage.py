"""Finds parts of a policy that are valid but do less than their author meant, and so could leave a gate open."""

import fnmatch
import re
from collections.abc import Collection
from pathlib import Path

from cutonce.catalog.arguments import Parameters
from cutonce.catalog.catalog import Catalog
from cutonce.errors import did_you_mean
from cutonce.policy import packs
from cutonce.policy.checks import Findings
from cutonce.policy.client import AGENT_TOOLS
from cutonce.policy.expressions import Expression
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import CLIENT, Matcher, Rule, backend_of
from cutonce.policy.steps import located
from cutonce.policy.templates import Location

_WILD = re.compile(r"[*?[]")


class Coverage:
    """Rules that match nothing, or whose calls an earlier rule always matches first."""

    def __init__(self, file: PolicyFile, catalog: Catalog, listed: Collection[str], withheld: Collection[str]) -> None:
        self._file = file
        self._policy = file.policy
        self._listed = listed
        self._takes = {name: tool.parameters for name, tool in catalog.tools.items()}
        self._hooked = (
            {}
            if CLIENT in file.policy.backends
            else {
                f"{CLIENT}.{each['name']}": Parameters(each["inputSchema"], file.policy.limits.nesting)
                for each in AGENT_TOOLS
            }
        )
        self._takes |= self._hooked
        self._names = {*catalog.tools, *withheld}
        self._bundled = set(packs.bundled().values())
        self._by_name: dict[str, list[int]] = {}
        self._wild: list[tuple[int, str]] = []
        for i, rule in enumerate(file.policy.rules):
            for glob in rule.tools:
                self._by_name.setdefault(glob, []).append(i)
                self._wild += [(i, glob)] if _WILD.search(glob) else []

    def everything(self) -> Findings:
        for section, matchers in (("rules", self._policy.rules), ("deny", self._policy.deny)):
            for i, matcher in enumerate(matchers):
                # A bundled pack covers every version of its server, and is not the user's to mend.
                if Path(self._file.place(section, i).file) not in self._bundled:
                    yield from self._matcher(matcher, section, i)

    def _matcher(self, matcher: Matcher, section: str, index: int) -> Findings:
        covered: list[str] | None = []
        for i, glob in enumerate(matcher.tools):
            at, matched = (section, index, "tools", i), self._matched(glob)
            covered = None if covered is None or matched is None else covered + matched
            if matched == []:
                yield at, f"`{glob}` matches no tool.{did_you_mean(glob, [*self._names, *self._hooked])}"
            elif isinstance(matcher, Rule) and (earlier := self._shadowing(index, glob, matched)) is not None:
                first = f"the rule on line {self._file.place('rules', earlier).line} always decides first"
                yield at, f"`{glob}` is shadowed: {first}. Move this rule above that one, or remove it."
        takes = [self._takes[name] for name in covered or () if name in self._takes]
        if takes and matcher.when:
            yield from _undeclared(matcher.when, takes, "No tool of this entry has an", (section, index, "when"))

    def _matched(self, glob: str) -> list[str] | None:
        """None where that cannot be told."""
        if glob in self._policy.intents or glob in self._policy.merges:
            return None
        if self._hooked and backend_of(glob) == CLIENT:
            return fnmatch.filter(self._hooked, glob)
        backends = fnmatch.filter(self._policy.backends, backend_of(glob)) or self._policy.backends
        if not backends or any(name not in self._listed for name in backends):
            return None
        return [glob] if glob in self._names else fnmatch.filter(self._names, glob) if _WILD.search(glob) else []

    def _shadowing(self, index: int, glob: str, matched: list[str] | None) -> int | None:
        earlier = self._deciding_before(index, glob)
        # A catch-all rule covers future tools, even if every current tool has its own rule.
        if earlier is None and matched and not re.fullmatch(r"([^.]+\.)?\*", glob):
            each = [self._deciding_before(index, name) for name in matched]
            earlier = None if None in each else each[0]
        return earlier

    def _deciding_before(self, index: int, glob: str) -> int | None:
        rules, file = self._policy.rules, self._file
        rule = rules[index]
        for i in sorted({*self._by_name.get(glob, ()), *(i for i, wide in self._wild if _includes(wide, glob))}):
            if i >= index:
                break
            holds = rules[i].when is None or (rule.when and _source(rules[i]) in (_source(rule), "true"))
            # A rule with only a gate leaves the risk to later ones, and a policy is meant to override its packs.
            decides = rules[i].risk or not rule.risk
            if holds and decides and file.place("rules", i).file == file.place("rules", index).file:
                return i
        return None


def _source(rule: Rule) -> str:
    return rule.when.source if rule.when else "true"


def _includes(wide: str, narrow: str) -> bool:
    """Whether `wide` matches all that `narrow` does. Only a `*` is sure to cover another glob's wildcard."""
    comparable = not _WILD.search(narrow) or (not re.search(r"[?[]", wide) and "[" not in narrow)
    return comparable and fnmatch.fnmatchcase(narrow, wide)


def unknown_reads(catalog: Catalog) -> Findings:
    """Arguments that a tool or an intent is not known to have. `has(args.tpyo)` is never true."""
    policy = catalog.policy
    for name, spec in policy.tools.items():
        if tool := catalog.tools.get(name):
            for at, expression in located(spec, ("tools", name)):
                yield from _undeclared(expression, [tool.parameters], f"`{name}` has no", at)
            known = tool.parameters.names
            for i, secret in enumerate(spec.redact):
                if known is not None and secret not in known and secret.partition(".")[0] not in known:
                    message = f"`{name}` has no argument `{secret}` to redact.{did_you_mean(secret, known)}"
                    yield ("tools", name, "redact", i), message
    for section, entries in (("intents", policy.intents), ("merges", policy.merges)):
        for name, entry in entries.items():
            for at, expression in located(entry, (section, name)):
                if at[2] != "replaces":
                    takes = catalog.routes[name].parameters
                    yield from _undeclared(expression, [takes], f"The `input` of `{name}` has no", at)
                elif tool := catalog.tools.get(policy.intents[name].replaces[int(at[3])].tool):
                    yield from _undeclared(expression, [tool.parameters], f"`{tool.id}` has no", at)


def _undeclared(expression: Expression, takes: list[Parameters], lacks: str, at: Location) -> Findings:
    names = [each.names for each in takes]
    known = {name for each in names for name in each or ()}
    for used in expression.fields_of("args"):
        if None not in names and used not in known:
            yield at, f"{lacks} argument `{used}`.{did_you_mean(used, known)}"
