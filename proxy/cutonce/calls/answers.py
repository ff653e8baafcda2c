"""What a call is answered with."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from cutonce_adapters.base import HEADERS, HttpResult, Json, RpcError
from cutonce_adapters.wire import decode_leniently, deeper_than, encode, member, to_text

PLAN_ID = "cutonce/planId"
"""The key in `_meta` that names the run, where the result is a tool's own."""

_DEEPEST_DATA = 128
"""A result that nests deeper is only text to a policy. Masking and comparing it would overflow the stack."""


class Status(StrEnum):
    PASSED = "passed"
    PLANNED = "planned"
    UNCHANGED = "unchanged"
    NEEDS_CONFIRMATION = "needs_confirmation"
    NEEDS_APPROVAL = "needs_approval"
    STALE = "stale"
    APPLIED = "applied"
    INVALID = "invalid"
    DENIED = "denied"
    REJECTED = "rejected"
    FAILED = "failed"
    ROLLED_BACK = "rolled_back"
    NEEDS_ATTENTION = "needs_attention"


REFUSALS = frozenset([Status.INVALID, Status.DENIED, Status.REJECTED])
ERRORS = REFUSALS | {Status.FAILED, Status.ROLLED_BACK, Status.NEEDS_ATTENTION}
_NOT_DONE = REFUSALS | {Status.FAILED}


class Refusal(Exception):
    """Ends the work on a call. The text is the answer's `reason`."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(slots=True)
class Answer:
    status: Status
    result: Json
    """A tool result in MCP's shape."""
    rpc_error: Json | None = None
    """Set where a backend answered with this instead. A front that can pass it on does."""
    reason: str | None = None
    plan_id: str | None = None


def say(status: Status, plan_id: str | None = None, /, **fields: Any) -> Answer:
    """What the proxy itself says."""
    kept = {
        key: value for key, value in fields.items() if value not in (None, "", [], {}) or (key, value) == ("plan", [])
    }
    notice = kept.pop("notice", "Not done: nothing was changed." if "plan" in kept and status in _NOT_DONE else None)
    body = {
        **({"notice": notice} if notice else {}),  # First, or a model takes the plan for a report.
        "status": status.value,
        **({"applied": status is Status.APPLIED} if "plan" in kept else {}),
        **kept,
    }
    result = {**_text(body), "isError": True} if status in ERRORS else of_value(body)
    return Answer(status, result, None, fields.get("reason"), plan_id)


def of_value(value: Any) -> Json:
    """A policy's `returns` as a tool result."""
    return {**_text(value), "structuredContent": value} if isinstance(value, dict) else _text(value)


def with_note(result: Json, name: str, value: str) -> Json:
    """Puts a note where a model reads it. Some clients show it the text, and others the structured content."""
    blocks, structured = result.get("content"), result.get("structuredContent")
    if not (blocks and isinstance(blocks, list)):  # The note alone would be taken for the whole result.
        blocks = [] if structured is None else _text(structured)["content"]
    marked = {**result, "content": [*blocks, {"type": "text", "text": f"[{name}: {value}]"}]}
    return marked | ({"structuredContent": {name: value, **structured}} if isinstance(structured, dict) else {})


def _text(value: Any) -> Json:
    return {"content": [{"type": "text", "text": to_text(value)}]}


def text_of(result: Json) -> str:
    texts, blocks = [], result.get("content")
    for block in blocks if isinstance(blocks, list) else ():
        text = block.get("text") if isinstance(block, dict) else None
        if isinstance(text, str) and not ("_meta" in block and HEADERS in member(block, "_meta")):
            texts.append(text)
    return "\n".join(texts)


class Result(Mapping[str, Any]):
    """A backend's answer to one call. Expressions see `text`, `data` and `ok`, each worked out on demand."""

    def __init__(self, outcome: Json | RpcError) -> None:
        if isinstance(outcome, RpcError):
            self.raw, self.rpc_error = {**_text(str(outcome)), "isError": True}, outcome.to_json()
        else:
            self.raw, self.rpc_error = outcome, None  # type: ignore[assignment]
        self.redacted: Json | None = None
        """What an agent may see of `raw`, if its tool has `redactResult`."""
        self.extra: Json = {"status": outcome.status} if isinstance(outcome, HttpResult) else {}
        """More that expressions see: an HTTP answer's `status`, and the `item` of a `forEach`."""
        self.headers = outcome.headers if isinstance(outcome, HttpResult) else None
        """They differ from call to call, so a result that is passed on whole leaves them out."""
        # A result that asks for input is not the tool's result, and the tool has not run.
        self.ok = not self.raw.get("isError") and self.raw.get("resultType") != "input_required"

    def passed_on(self) -> Answer:
        return Answer(Status.PASSED, self.redacted or self.raw, self.rpc_error)

    @cached_property
    def text(self) -> str:
        return text_of(self.raw)

    @cached_property
    def data(self) -> Any:
        try:
            structured = self.raw.get("structuredContent")
            data = decode_leniently(self.text) if structured is None else structured
        except ValueError:
            return None
        return None if deeper_than(_DEEPEST_DATA, data) else data

    @property
    def value(self) -> Any:
        """Its data, or else its text."""
        return self.text if self.data is None else self.data

    def __contains__(self, key: object) -> bool:
        return key in ("text", "data", "ok") or key in self.extra or (key == "headers" and self.headers is not None)

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return self.extra[key] if key in self.extra else getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(("text", "data", "ok", *self.extra))

    def __len__(self) -> int:
        return 3 + len(self.extra)


def cut(result: Json, limit: int, advice: Callable[[Json], str]) -> Json:
    """A result whose content is at most `limit` bytes, followed by a note on what was left out and how to see it."""
    blocks = result.get("content")
    if not isinstance(blocks, list) or len(encode(result)) <= limit:
        return result
    kept, losses, room, lost_text = [], [], limit, 0
    for block in blocks:
        is_text = isinstance(block, dict) and isinstance(block.get("text"), str)
        data = block["text"].encode() if is_text else encode(block)
        if len(data) <= room:
            kept.append(block)
            room -= len(data)
        elif is_text:
            head = data[:room].decode(errors="ignore")
            kept += [{**block, "text": head}] if head else []
            lost_text += len(data) - len(head.encode())
            room = 0
        else:
            losses.append(f"a block of {len(data):,} bytes that is not text")
    if lost_text:
        losses = [f"the last {lost_text:,} bytes of text", *losses]
    rest = dict(result)
    if len(structured := encode(rest.get("structuredContent", ""))) > limit and "structuredContent" in rest:
        del rest["structuredContent"]
        losses.append(f"{len(structured):,} bytes of structured content")
    if not losses:
        return result
    note = f"[Cut to {limit:,} bytes. Left out: {'; '.join(losses[:10])}. {advice(result)}]"
    return {**rest, "content": [*kept, {"type": "text", "text": note}]}
