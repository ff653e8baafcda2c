"""The parts of a policy that say how the proxy runs, rather than what a call may do."""

import importlib.util
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cutonce.policy.fields import (
    Count,
    Data,
    Duration,
    Expr,
    FileOrUrl,
    Gate,
    GateName,
    HeaderName,
    HeaderValue,
    Model,
    OneOrMany,
    Prefix,
    Size,
    Text,
    Url,
    Wait,
)
from cutonce.policy.identity import CallerHeader, OAuthEntry, header_template
from cutonce.policy.templates import Template

Revision = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]

_FOREIGN_KEYS = {
    "python": {"command", "args", "env", "cwd", "url", "openapi", "headers", "media_types", "revision", "oauth"},
    "command": {"url", "openapi", "headers", "media_types", "oauth"},
    "openapi": {"args", "env", "cwd", "revision", "resources", "prompts"},
    "url": {"args", "env", "cwd", "media_types"},
}
"""For each kind of backend, by the key that selects it."""


def _module(name: str) -> str:
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError("Name the module as `import` would, such as `myapp.tools`, and not its file.")
    return name


class BackendSpec(Model):
    """Where tools really run: an MCP server's `command` or `url`, an `openapi` description or a `python` module."""

    command: str | None = Field(None, min_length=1, description="A program that serves MCP on stdio.")
    args: list[Text] = Field([], description="The program's arguments. No shell reads them.")
    env: dict[str, Text] = Field({}, description="Added to a small safe base, not to the proxy's environment.")
    cwd: str | None = Field(None, description="Where the program runs. Default: the policy's folder.")
    url: Url | None = Field(None, description="An MCP endpoint. With `openapi`, what goes before each path.")
    openapi: FileOrUrl | None = Field(None, description="An OpenAPI or Swagger description: a file or a URL.")
    python: Annotated[str, AfterValidator(_module)] | None = Field(None, description="A module of functions.")
    headers: dict[HeaderName, CallerHeader] = Field(
        {}, description="Sent with each request. May use `${{ caller.id }}`."
    )
    oauth: OAuthEntry = None
    media_types: dict[str, str] = Field({}, description="With `openapi`, the kind of body to send, by operation.")
    scoped_by: OneOrMany[str] = Field([], description="Credentials in `env` or `headers` that select its data.")
    revision: Revision | None = Field(None, description="The revision of MCP to speak. Default: detected.")
    pack: str | None = Field(None, description="A ready policy for this server, by name or path.")
    vars: Data = Field({}, description="Values for `vars` in this backend's expressions.")
    prefix: Prefix = Field("", description="Goes before the names of its tools and prompts.")
    timeout: Duration = Field(300.0, description="How long one call may take.")
    error_when: Expr | None = Field(None, description="Marks a `result` as an error, where errors come as text.")
    parallel_writes: bool | None = Field(
        None, description="Whether runs may overlap. Default: some may with `url` or `openapi`, and otherwise none."
    )
    resources: bool = Field(True, description="Whether its resources are served. Tool rules do not cover them.")
    prompts: bool = Field(True, description="Whether its prompts are served.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kind = next((kind for kind in _FOREIGN_KEYS if getattr(self, kind)), None)
        if kind is None:
            raise ValueError("A backend needs `command`, `url`, `openapi` or `python`.")
        if misplaced := [key for key in _FOREIGN_KEYS[kind] & self.model_fields_set if getattr(self, key) is not None]:
            raise ValueError(f"`{type(self).model_fields[min(misplaced)].alias}` does not go with `{kind}`.")
        if self.oauth and not self.url:
            raise ValueError("`oauth` needs `url`, so that no description can choose where a token goes.")
        if self.oauth and ("authorization" in map(str.lower, self.headers) or "@" in urlsplit(str(self.url)).netloc):
            raise ValueError("`oauth` sets `Authorization` itself. Remove that header, or the password in `url`.")
        return self

    @cached_property
    def header_templates(self) -> dict[str, Template]:
        """The headers that name the caller."""
        return {name: found for name, value in self.headers.items() if (found := header_template(value))}

    @property
    def fixed_headers(self) -> dict[str, str]:
        return {name: value for name, value in self.headers.items() if name not in self.header_templates}

    @property
    def exchanges(self) -> bool:
        return self.oauth is not None and self.oauth.flow == "exchange"

    @cached_property
    def is_personal(self) -> bool:
        """Whether callers reach it as themselves."""
        return bool(self.header_templates) or self.exchanges


class ClientSpec(BackendSpec):
    """Marks the backend `client`, which no file can declare."""


EventName = Literal["pending", "tripwire", "needs_attention", "approved", "rejected", "expired", "finished"]
NEEDS_A_PERSON: list[EventName] = ["pending", "tripwire", "needs_attention"]


class Webhook(Model):
    """Where to send notifications. A bare URL also works."""

    url: Url = Field(description="Gets a POST for each event.")
    secret: str | None = Field(None, description="Signs each message.")
    events: list[EventName] = Field(NEEDS_A_PERSON, description="The events to send.")


class Slack(Model):
    """Posts each plan that needs approval in a channel, with buttons."""

    bot_token: HeaderValue = Field(description="Starts with `xoxb-`. It needs the scope `chat:write`.", min_length=1)
    app_token: HeaderValue = Field(description="Starts with `xapp-`. It needs `connections:write`.", min_length=1)
    channel: str = Field(description="The channel's id.", min_length=1)
    users: dict[str, Annotated[str, Field(min_length=1)]] = Field(description="Approvers' names, by Slack member id.")
    url: Url = Field("https://slack.com/api/", description="Where Slack's Web API is.")

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        if importlib.util.find_spec("slack_sdk") is None:
            raise ValueError("Slack needs the `slack` extra: pip install '.[slack]'")
        return self


def _webhook(entry: Any) -> Any:
    return entry if not isinstance(entry, str) else {"url": entry} if entry else None


class Approvals(Model):
    ttl: Duration = Field(900.0, description="How long a plan lives. Approving or rejecting starts it again.")
    wait: Wait = Field(25.0, description="How long a call with a pending token waits for the approval.")
    max_grant: Duration = Field(8 * 3600.0, description="The longest that a grant may last.")
    apply: bool = Field(False, description="The last approval runs the plan, without waiting for the agent.")
    in_client: bool = Field(False, description="Also asks the person at the client, where it can show a form.")
    webhook: Annotated[Webhook | None, BeforeValidator(_webhook, Webhook | str | None)] = None
    slack: Slack | None = None
    desktop: bool = Field(False, description="Shows a notification on the desktop of the proxy's machine.")

    @property
    def channels(self) -> list[str]:
        return [name for name in ("webhook", "slack", "desktop") if getattr(self, name)]


class Opa(Model):
    """An Open Policy Agent server that checks every backend call. The stricter gate wins."""

    url: Url = Field(description="The server's address.")
    rule: str = Field("cutonce/decision", pattern=r"^\w+([/.]\w+)*$", description="A path like `cutonce/decision`.")
    timeout: Duration = Field(2.0, description="With no answer in this time, the call is denied.")
    headers: dict[HeaderName, HeaderValue] = Field({}, description="Sent with each query.")
    gates: list[GateName] = Field(
        [Gate.PREVIEW, Gate.CONFIRM, Gate.APPROVE],
        description="The gates that the rule may ask for besides `deny`. Every tool gains their arguments.",
    )


def parse_listen(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"`{text}` is not an address to listen on. Write HOST:PORT, like `127.0.0.1:8787`.")
    return host.strip("[]"), int(port)


def _listen(text: str) -> str:
    parse_listen(text)
    return text


def _ledger(text: str) -> str:
    scheme, is_url, _ = text.partition("://")
    if is_url and scheme.partition("+")[0] not in ("sqlite", "postgres", "postgresql"):
        raise ValueError("The ledger is SQLite or PostgreSQL. Give a file's path, or a `postgresql://` URL.")
    return text


LedgerPlace = Annotated[str, AfterValidator(_ledger)]


class Server(Model):
    listen: Annotated[str, AfterValidator(_listen)] = Field("127.0.0.1:8787", description="Where HTTP is served.")
    url: Url | None = Field(None, description="The address at which others reach the proxy.")
    allowed_hosts: list[str] = Field([], description="Names that `Host` may hold besides `localhost`, or `*`.")
    allowed_origins: list[str] = Field([], description="Further values that an `Origin` header may hold.")
    startup_wait: Wait = Field(10.0, description="How long lists and calls wait for backends that are starting.")
    shutdown_wait: Wait = Field(25.0, description="How long running applies get to finish on SIGTERM.")


class Limits(Model):
    message_bytes: Size = Field(16 << 20, description="The largest message.")
    nesting: Annotated[int, Field(gt=0, le=100)] = Field(64, description="How deep arguments may nest.")
    argument_values: Count | None = Field(None, description="How many items and fields a call's arguments may hold.")
    writes_per_plan: Count = Field(1000, description="The most writes in one plan.")
    unasked_changes: Annotated[int, Field(ge=0)] = Field(
        100, description="A plan with more changes to resources or rows needs a person, unless a rule sets its gate."
    )
    unpreviewed_writes: Annotated[int, Field(ge=0)] = Field(
        0, description="A script of at most so many writes, all undoable, meets `gates.undoable` as a single call does."
    )
    pending_per_caller: Count = Field(100, description="The most plans that one caller may have waiting.")
    result_bytes: Size | None = Field(None, description="Cuts longer results. A script can still read all of one.")
    script_time: Duration = Field(5.0, description="How long a script may compute. Waiting for tools does not count.")
    script_memory: Size = Field(64 << 20, description="The memory that a script may use.")
    script_calls: Count = Field(1000, description="The most tool calls in one script.")
    sessions: Count = Field(1000, description="The most MCP sessions. Past it, the longest idle one is dropped.")
    calls_in_flight: Count = Field(1000, description="The most calls at once. Past it, calls are refused.")
    lock_wait: Wait | None = Field(None, description="How long a run waits for its locks. Default: no limit.")
    lease: Duration = Field(15.0, description="How long a silent owner keeps a run before another recovers it.")


class Audit(Model):
    arguments: bool = Field(True, description="Whether a call's arguments are recorded, masked and up to 16 KiB.")
    outlines: bool = Field(True, description="Whether a result's shape and digests are recorded, with `arguments`.")
    retention: Duration = Field(30 * 86400.0, description="How long calls, finished plans and checkpoints are kept.")
