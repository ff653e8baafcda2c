"""Moves secrets out of servers' settings and into variables.

When in doubt it moves the value, which costs only a variable.
"""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

from cutonce.masking import Mask
from cutonce.onboarding.servers import Server
from cutonce.onboarding.variables import Variable, Variables, written
from cutonce.policy.environment import CREDENTIAL_NAME, credentials_in

_ALSO_SECRET = re.compile(
    r"dsn|conn(ection)?[_-]?str|session|private|signature|bearer|jwt|salt|header|^(pwd?|sig)$", re.I
)
_ABOUT_A_SECRET = re.compile(
    r"author(?!i[sz])|[_-](file|path|dir|type|mode|method|enabled|limit|timeout)$|^-+no-", re.I
)
_PLAIN_HEADER = re.compile(r"accept(-.*)?|content-type|user-agent|.*-version", re.I)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|[01]?", re.I)
_SCHEME = re.compile(r"((?:Bearer|Basic|Token) +)?(.*)", re.I | re.S)
_NAMED_ARGUMENT = re.compile(r"(-{0,2}([A-Za-z][\w.-]*)(?:=|: *(?!/)))(.*)", re.S)
_PAIR = re.compile(r"""(?<![\w-])([\w-]{1,64})["']?\s*[=:]\s*["']?[^\s"'&;,/]|(?<!\S)--([\w-]+) +[^\s-]""")
_SHAPE = re.compile(
    r"://(?!git@)[^/@\s:]+@|://[^/@\s:]*:[^@\s]+@|\bBearer +\S|-----BEGIN "
    r"|\b(sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|ntn|hf|sbp)[-_][\w-]{8}"
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
)
_RANDOM = re.compile(r"(?<![A-Za-z0-9@])(?<!sha256:)[A-Za-z0-9]{20,}")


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
            scheme, rest = _split_scheme(value)
            if self._is_secret(key, rest) or (rest and rest == written(rest) and not _PLAIN_HEADER.fullmatch(key)):
                wish = f"{name}_{'token' if scheme else key.lower().removeprefix('x-')}"
                spec["headers"][key] = scheme + self._move(rest, _origin(server, f"header {key}", scheme), wish)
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
        if (named := _NAMED_ARGUMENT.fullmatch(arg)) and ("header" in flag or not _names_secret(flag)):
            lead, key, value = named.groups()
        scheme, value = _split_scheme(value)
        is_header = lead and flag in ("-H", "--header") and not _PLAIN_HEADER.fullmatch(key)
        if not self._is_secret("key" if scheme or is_header else key, value):
            return arg
        wish = "url" if "://" in value else "token" if scheme else key.lstrip("-") or f"argument_{i + 1}"
        origin = _origin(server, f"argument {i + 1}", lead + scheme)
        return lead + scheme + self._move(value, origin, f"{server.name}_{wish}")

    def _is_secret(self, name: str, value: str) -> bool:
        text = written(value)
        if _SWITCH.fullmatch(_split_scheme(text)[1].strip()) or _is_local_path(text):
            return False
        return bool(
            _names_secret(name)
            or _SHAPE.search(text)
            or any(re.search(r"\d", run) and not run.isdecimal() for run in _RANDOM.findall(text))
            or any(_names_secret(key or flag) for key, flag in _PAIR.findall(unquote(text)))
            or any(secret in text for secret in self._secrets())
        )

    def _move(self, value: str, origin: str, *wishes: str) -> str:
        known = None if self.variables.unknown(value) else self.variables.expand(value)
        return self.variables.declare(Variable(known, origin=origin), *wishes)


def _names_secret(name: str) -> bool:
    bare = name.lstrip("-")
    return bool(CREDENTIAL_NAME.search(bare) or _ALSO_SECRET.search(bare)) and not _ABOUT_A_SECRET.search(name)


def _is_local_path(text: str) -> bool:
    folder = os.path.dirname(os.path.expanduser(text))
    return os.path.isabs(folder) and folder != os.sep and os.path.isdir(folder) and not re.search(r"[=?]| -", text)


def _split_scheme(value: str) -> tuple[str, str]:
    scheme, rest = _SCHEME.findall(value)[0]
    return scheme, rest


def _origin(server: Server, place: str, after: str) -> str:
    return f"{server.label}: {place}" + (f", after {after.strip()}" if after else "")
