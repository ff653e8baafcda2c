"""`dryRun` and `confirmToken`: the arguments that gates add to a tool, and that no backend sees."""

from collections.abc import Collection
from typing import NamedTuple

from cutonce.calls.answers import Refusal, Status
from cutonce.policy.fields import Gate
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

DRY_RUN = "dryRun"
TOKEN = "confirmToken"
OTHER_TOKEN = "cutonceToken"


class Consent(NamedTuple):
    """What a call says about being applied."""

    dry_run: bool | None = None
    token: str | None = None

    def forbids(self, args: Json) -> bool:
        """Whether sending these would turn the agent's `dryRun: true` into false, which is refused even for a read."""
        return bool(self.dry_run) and args.get(DRY_RUN) is False


_SILENT = Consent()


class Controls:
    def __init__(self, gates: Collection[Gate], declared: Collection[str], *, writes: bool = True) -> None:
        """`gates` are those that a call might meet, and `declared` the tool's own arguments."""
        self.previews = Gate.PREVIEW in gates
        self.confirms = Gate.CONFIRM in gates or Gate.APPROVE in gates
        self.gated = self.previews or self.confirms
        self.may_plan = self.gated or writes
        """Even a write that is always allowed answers a `dryRun` with a plan, and can come to need approval."""
        self.token_name = OTHER_TOKEN if TOKEN in declared else TOKEN
        self._owns_dry_run = self.gated or DRY_RUN not in declared
        self._owned = {self.token_name} - set(declared) | ({DRY_RUN} if self._owns_dry_run else set())

    def split(self, args: Json) -> tuple[Json, Consent]:
        if self._owned.isdisjoint(args):
            return args, _SILENT
        # Models send null or "" for an optional argument that they mean to leave out.
        given = {key: args[key] for key in self._owned if args.get(key) not in (None, "")}
        token = given.get(self.token_name) if self.may_plan else None
        if token is not None and not isinstance(token, str):
            raise Refusal(Status.INVALID, f"`{self.token_name}` must be the text that came with the plan.")
        dry_run = given.get(DRY_RUN)
        consent = Consent(None if dry_run is None else not (dry_run is False or dry_run == "false"), token)
        return {key: value for key, value in args.items() if key not in self._owned}, consent

    def advertise(self, schema: Json, *, by_id: bool = False) -> Json:
        """`by_id` says that `apply` is listed, so neither argument is needed."""
        if not self.gated:
            return schema
        if by_id:
            return without(schema, [DRY_RUN])
        added: Json = {}
        if self.previews:
            added[DRY_RUN] = {
                "type": "boolean",
                "description": "Call first to see the plan, then with false to apply it.",
            }
            added[DRY_RUN] |= {} if self.confirms else {"default": True}
        if self.confirms:
            added[self.token_name] = {
                "type": "string",
                "description": "Omit to get a plan and its token; pass to apply.",
            }
        schema = without(schema, [DRY_RUN])
        return {**schema, "properties": member(schema, "properties") | added}


def without(schema: Json, names: Collection[str]) -> Json:
    """An input schema without some of its arguments, which the proxy fills in."""
    if not any(name in member(schema, "properties") or name in schema.get("required", ()) for name in names):
        return schema
    rest = {**schema, "properties": {k: v for k, v in member(schema, "properties").items() if k not in names}}
    needs = {k: list(map(str, v)) for k, v in member(rest, "dependentRequired").items() if isinstance(v, list)}
    rest.pop("dependentRequired", None)
    always = dict.fromkeys([*rest.pop("required", ()), *(each for name in names for each in needs.get(name, ()))])
    if required := [name for name in always if name not in names]:
        rest["required"] = required
    for name in needs:
        if name not in names and (left := [each for each in needs[name] if each not in names and each not in always]):
            rest.setdefault("dependentRequired", {})[name] = left
    return rest
