"""Reads a description, and works out the backend's settings from it."""

import contextlib
import os
import re
from pathlib import Path

from cutonce.errors import UserError
from cutonce.onboarding.openapi.endpoint import Endpoint
from cutonce.onboarding.variables import unaccented
from cutonce.policy.model import CLIENT
from cutonce.values.masking import Mask
from cutonce.values.secrets import credentials_in, looks_secret
from cutonce_adapters.base import Json, NotSent, Unanswered
from cutonce_adapters.openapi import backend
from cutonce_adapters.openapi.description import Description, parse, words
from cutonce_adapters.openapi.fields import Configured
from cutonce_adapters.openapi.operations import Operations
from cutonce_adapters.openapi.schemas import Schemas
from cutonce_adapters.wire import member


class Service:
    def __init__(self, description: Description, source: Path | str, folder: Path) -> None:
        self.title = words(description.root.get("info"), "title")[:100]
        first = re.search(r"[a-z][a-z0-9]{1,19}", unaccented(self.title).lower().removeprefix("the "))
        self.name = first[0] if first and first[0] != CLIENT else "api"
        self.file = source if isinstance(source, Path) else None
        self.variables: list[str] = []
        """The environment variables that the settings use."""

        url = None
        with contextlib.suppress(ValueError):
            url = str(backend.own_server(description, source))
        where = os.path.relpath(source, folder) if self.file else str(source)
        self.source = self._variable("OPENAPI") if _holds_secret(where) else where.replace("${", "$${")
        self.url = url if url and not _holds_secret(url) else self._variable("URL")
        self.header, self.header_note = self._credentials(description.root)

        operations = Operations(description, Configured(list(self.header), ()))
        schemas = Schemas(Description(description.root))
        self.endpoints = [Endpoint(name, each, schemas) for name, each in operations.usable.items()]
        self.withheld = operations.withheld

    def _variable(self, suffix: str) -> str:
        self.variables.append(name := f"{self.name.upper()}_{suffix}")
        return f"${{{name}}}"

    def _credentials(self, root: Json) -> tuple[dict[str, str], str]:
        """The header of the most usual security scheme that it has, and what the description says of that."""
        schemes = member(member(root, "components"), "securitySchemes") or member(root, "securityDefinitions")
        ways = []
        for scheme in schemes.values():
            kind, name = (words(scheme, "scheme") or words(scheme, "type")).lower(), words(scheme, "name")
            note = words(scheme, "description")[:200]
            if kind in ("bearer", "oauth2", "openidconnect"):
                ways.append((0, "Authorization", "Bearer ", "TOKEN", note))
            elif kind == "apikey" and words(scheme, "in") == "header" and re.fullmatch(r"[\w-]+", name, re.ASCII):
                suffix = name.upper().removeprefix("X-").replace("-", "_")
                ways.append((1 if suffix == "AUTHORIZATION" else 2, name, "", suffix, note))
            elif kind == "basic":
                ways.append((3, "Authorization", "Basic ", "BASIC", "The user, a colon and the password, in Base64."))
        if not ways:
            return {}, ""
        _, name, lead, suffix, note = min(ways, key=lambda way: way[0])
        return {name: lead + self._variable(suffix)}, note


async def read_service(written: str, folder: Path) -> Service:
    """`folder` is where the policy will be."""
    source = written if "://" in written else Path(written).expanduser().absolute()
    mask = Mask(frozenset(credentials_in("", written)))
    reader = backend.OpenApiBackend("description", backend.Service(source), timeout=0, limit=0, scrub=mask)
    try:
        return Service(Description(parse(await reader.read_description())), source, folder)
    except (NotSent, Unanswered) as error:
        advice = "" if isinstance(source, Path) else " If it needs credentials, save it to a file and name that."
        raise UserError(
            mask(f"The description cannot be read: {str(error).partition('. `headers`')[0]}.{advice}")
        ) from None
    except ValueError as error:
        raise UserError(mask(f"The description cannot be used: {error}.")) from None
    finally:
        await reader.close()


def _holds_secret(address: str) -> bool:
    return "://" in address and looks_secret("", address, set())
