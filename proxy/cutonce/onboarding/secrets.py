"""Moves secrets out of servers' settings and into variables.

When in doubt it moves the value, which costs only a variable.
"""

import re
from dataclasses import dataclass

from cutonce.onboarding.servers import Server
from cutonce.onboarding.variables import Variable, Variables, written
from cutonce.values.masking import Mask
from cutonce.values.secrets import credentials_in, looks_secret, may_name_secret, split_scheme

_PLAIN_HEADER = re.compile(r"accept(-.*)?|content-type|user-agent|.*-version", re.I)
_NAMED_ARGUMENT = re.compile(r"(-{0,2}([A-Za-z][\w.-]*)(?:=|: *(?!/)))(.*)", re.S)


@dataclass
class SecretExtractor:
    variables: Variables

    def extract(self, server: Server) -> None:
        spec, name = server.spec, server.name
        for key, value in spec.get("env", {}).items():
            if key in server.from_file:
                spec["env"][key] = self._move(value, f"{key} in {server.from_file[key]}", key, f"{name}_{key}")
            elif self._is_secret(key, value):
                spec["env"][key] = self._move(value, f"{server.label}: env {key}", key, f"{name}_{key}")
        for key, value in spec.get("headers", {}).items():
            scheme, rest = split_scheme(value)
            if self._is_secret(key, rest) or (rest and rest == written(rest) and not _PLAIN_HEADER.fullmatch(key)):
                wish = f"{name}_{'token' if scheme else key.lower().removeprefix('x-')}"
                spec["headers"][key] = scheme + self._move(rest, _origin(server, f"header {key}", scheme), wish)
        if self._is_secret("secret", secret := spec.get("oauth", {}).get("clientSecret", "")):
            origin = f"{server.label}: OAuth client secret"
            spec["oauth"]["clientSecret"] = self._move(secret, origin, f"{name}_client_secret")
        for key in ("url", "command"):
            if self._is_secret("", spec.get(key, "")):
                spec[key] = self._move(spec[key], f"{server.label}: {key}", f"{name}_{key}")
        if args := spec.get("args"):
            spec["args"] = [self._argument(server, i, args[i - 1] if i else "", arg) for i, arg in enumerate(args)]

    def mask(self) -> Mask:
        """For what a server says about itself, which may quote its settings."""
        return Mask(frozenset(self._secrets()))

    def _secrets(self) -> set[str]:
        values = [each.value for each in self.variables.values() if each.origin and each.value]
        return {each for value in values for each in (value, *credentials_in("", value)) if len(each) >= 6}

    def _argument(self, server: Server, i: int, previous: str, arg: str) -> str:
        flag = previous if re.fullmatch(r"--?[\w-]+", previous) and not arg.startswith("-") else ""
        lead, key, value = "", flag, arg
        # After `--token`, the text before an `=` is part of the secret and not its name.
        if (named := _NAMED_ARGUMENT.fullmatch(arg)) and ("header" in flag or not may_name_secret(flag)):
            lead, key, value = named.groups()
        scheme, value = split_scheme(value)
        is_header = lead and flag in ("-H", "--header") and not _PLAIN_HEADER.fullmatch(key)
        if not self._is_secret("key" if scheme or is_header else key, value):
            return arg
        wish = "url" if "://" in value else "token" if scheme else key.lstrip("-") or f"argument_{i + 1}"
        origin = _origin(server, f"argument {i + 1}", lead + scheme)
        return lead + scheme + self._move(value, origin, f"{server.name}_{wish}")

    def _is_secret(self, name: str, value: str) -> bool:
        return looks_secret(name, written(value), self._secrets())

    def _move(self, value: str, origin: str, *wishes: str) -> str:
        known = None if self.variables.unknown(value) else self.variables.expand(value)
        return self.variables.declare(Variable(known, origin=origin), *wishes)


def _origin(server: Server, place: str, after: str) -> str:
    return f"{server.label}: {place}" + (f", after {after.strip()}" if after else "")
