"""The policy's `auth`: who may call tools, and who may approve."""

import re
from collections import Counter
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from cutonce.policy.fields import Model, OneOrMany, Url
from cutonce.values.digests import digest

SHORTEST_KEY = 16


def _key(text: str) -> str:
    key = text.strip()  # A secret that was read from a file ends in a newline.
    if len(key) < SHORTEST_KEY or not (key.isascii() and key.isprintable()):
        raise ValueError(f"A key needs {SHORTEST_KEY} ASCII characters or more. Make one with `openssl rand -hex 24`.")
    return key


class KeyHolder(Model):
    key: OneOrMany[Annotated[str, AfterValidator(_key)]] = Field(description="An API key. List two to change keys.")


def _scope(text: str) -> str:
    if not re.fullmatch(r"[!#-\[\]-~]+", text):
        raise ValueError("A scope is one word of ASCII, with no quote or backslash. Write several as a list.")
    return text


Scope = Annotated[str, AfterValidator(_scope)]


class Approver(KeyHolder):
    roles: list[str] = Field([], description="What a rule's `approvers` can ask for.")


class Agent(KeyHolder):
    roles: list[str] = Field([], description="What expressions and OPA see as `caller.roles`.")
    owner: str | None = Field(None, description="The approver who runs this agent, and so cannot approve its plans.")


class Jwt(Model):
    """Tokens from an identity provider."""

    jwks: Url = Field(description="Where the issuer publishes its keys.")
    issuer: str = Field(min_length=1, description="What a token's `iss` must be.")
    audience: str = Field(min_length=1, description="The audience that a token must name.")
    id_claim: str = Field("sub", description="The claim that becomes `caller.id`.")
    roles_claim: str = Field("roles", description="The claim that becomes `caller.roles`. Dots reach into objects.")
    approver_role: str | None = Field(None, description="Makes a token an approver's. Without it, none is.")
    approver_audience: str | None = Field(None, description="The audience of approvers' tokens. Default: `audience`.")
    audience_claim: str = Field("aud", description="The claim that must hold the audience.", min_length=1)
    scopes: OneOrMany[Scope] = Field([], description="The scopes that a client is told to ask the issuer for.")

    @property
    def digest(self) -> str:
        """Of the settings that decide who is let in. Ledgers hold it, so a later key counts only once it is set."""
        return digest(
            self.model_dump(exclude={"scopes", *(["audience_claim"] if self.audience_claim == "aud" else [])})
        )


class Auth(Model):
    agents: dict[str, Agent] = Field({}, description="Callers with an API key, by `caller.id`.")
    approvers: dict[str, Approver] = Field({}, description="People who may approve, by the name that is recorded.")
    jwt: Jwt | None = None
    list_by_caller: bool = Field(False, description="Leaves out of a caller's list what is always denied to it.")

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        holders = [(name, key) for group in (self.agents, self.approvers) for name in group for key in group[name].key]
        uses = Counter(key for _, key in holders)
        if sharing := [f"`{name}`" for name, key in holders if uses[key] > 1]:
            raise ValueError(f"{' and '.join(sharing)} have the same key. Give each its own.")
        return self

    @property
    def agent_digests(self) -> set[str]:
        """Of each credential that an agent could use now."""
        by_key = {digest([name, key]) for name, agent in self.agents.items() for key in agent.key}
        return by_key | {self.jwt.digest} if self.jwt else by_key

    @property
    def covers_agents(self) -> bool:
        """An `auth` that lists only approvers leaves tools open to whoever can connect."""
        return "agents" in self.model_fields_set or self.jwt is not None
