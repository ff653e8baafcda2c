"""How a backend learns who is asking: a backend's `oauth`, and headers that name the caller."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cutonce.policy.auth import Scope
from cutonce.policy.fields import HeaderValue, Model, OneOrMany, Text, Url
from cutonce.policy.templates import Template

_NAMES_CALLER = re.compile(r"\$\{\{.*\bcaller\b")


def header_template(value: str) -> Template | None:
    """Other text that has a `${{` is sent as it is written."""
    return Template(value) if _NAMES_CALLER.search(value) else None


def _header(value: str) -> str:
    header_template(value)
    return value


CallerHeader = Annotated[HeaderValue, AfterValidator(_header)]


class OAuth(Model):
    """How the proxy gets tokens for a backend."""

    flow: Literal["code", "clientCredentials", "exchange"] = Field("code", description="`code` needs `cutonce login`.")
    client_id: Text | None = Field(None, description="Without it, `cutonce login` registers a client.")
    client_secret: Annotated[Text, AfterValidator(str.strip)] | None = Field(None, description="Needs `clientId`.")
    scopes: OneOrMany[Scope] = Field([], description="Default: those that the backend asks for.")
    token_url: Url | None = Field(None, description="For a backend that does not say where its tokens come from.")
    authorization_url: Url | None = Field(None, description="With `tokenUrl`, where a person signs in.")
    redirect_port: int = Field(0, ge=0, le=65535, description="The port of `cutonce login`'s redirect. 0 is any.")
    audience: str | None = Field(None, description="The backend's name at the authorization server.")
    issuer: Url | None = Field(None, description="The issuer that the metadata must name. Default: its own address.")
    auth_method: Literal["client_secret_basic", "client_secret_post"] | None = Field(
        None, description="How `clientSecret` is sent. Default: as the metadata says, or else Basic."
    )
    send_resource: bool = Field(True, description="`false` leaves out `resource`. Needs `tokenUrl` and `scopes`.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.flow == "clientCredentials" and not (self.client_id and self.client_secret):
            raise ValueError("`flow: clientCredentials` needs `clientId` and `clientSecret`.")
        if self.client_secret and not self.client_id:
            raise ValueError("`clientSecret` needs `clientId`.")
        if self.flow != "code" and (self.authorization_url or self.redirect_port):
            raise ValueError("`authorizationUrl` and `redirectPort` belong to `flow: code`.")
        if self.flow == "code" and self.audience:
            raise ValueError("`audience` belongs to `flow: exchange` or `flow: clientCredentials`.")
        if self.issuer and self.token_url:
            raise ValueError("`issuer` does not go with `tokenUrl`, with which no metadata is read.")
        if not self.send_resource and not (self.token_url and self.scopes):
            raise ValueError("`sendResource: false` needs `tokenUrl` and `scopes`, or the backend could choose them.")
        named = (self.token_url, self.authorization_url)
        if self.flow == "code" and any(named) and not (all(named) and self.client_id):
            raise ValueError("With `flow: code`, `tokenUrl` and `authorizationUrl` need each other, and `clientId`.")
        return self


OAuthEntry = Annotated[OAuth | None, BeforeValidator(lambda entry: {} if entry is None else entry)]
"""A bare `oauth:` asks for the defaults."""
