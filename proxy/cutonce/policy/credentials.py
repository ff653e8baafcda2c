"""Tells whether a setting may be a credential. When in doubt, it is one."""

import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_CREDENTIAL_NAME = re.compile(
    r"key|token|secret|passw|credential|auth|cookie|webhook|(^|[_-])(pat|pass)($|[_-])|[_-]pwd$", re.I
)
_IN_TEXT = re.compile(r"://[^/@\s:]*:([^/@\s]+)@|([\w-]+)=([^&\s]+)")
_SHORTEST_CREDENTIAL = 6
_ALSO_SECRET = re.compile(
    r"dsn|conn(ection)?[_-]?str|session|private|signature|bearer|jwt|salt|header|^(pwd?|sig)$", re.I
)
_ABOUT_A_SECRET = re.compile(
    r"author(?!i[sz])|[_-](file|path|dir|type|mode|method|enabled|limit|timeout)$|^-+no-", re.I
)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|[01]?", re.I)
_SCHEME = re.compile(r"((?:Bearer|Basic|Token) +)?(.*)", re.I | re.S)
_PAIR = re.compile(r"""(?<![\w-])([\w-]{1,64})["']?\s*[=:]\s*["']?[^\s"'&;,/]|(?<!\S)--([\w-]+) +[^\s-]""")
_SHAPE = re.compile(
    r"://(?!git@)[^/@\s:]+@|://[^/@\s:]*:[^@\s]+@|\bBearer +\S|-----BEGIN "
    r"|\b(sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|ntn|hf|sbp)[-_][\w-]{8}"
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
)
_RANDOM = re.compile(r"(?<![A-Za-z0-9@])(?<!sha256:)[A-Za-z0-9]{20,}")


def credentials_in(name: str, value: str) -> Iterator[str]:
    """The value if its name marks it as a credential, and any password or key within it."""
    found = [value, value.rpartition(" ")[2]] if _CREDENTIAL_NAME.search(name) else []
    for password, key, keyed in _IN_TEXT.findall(value):
        found += [password, unquote(password), keyed if _CREDENTIAL_NAME.search(key) else ""]
    return (each for each in found if len(each) >= _SHORTEST_CREDENTIAL)


def looks_secret(name: str, text: str, known: Iterable[str] = ()) -> bool:
    """`name` is that of its variable or flag. `known` are secrets that it may contain."""
    if _SWITCH.fullmatch(split_scheme(text)[1].strip()) or _is_local_path(text):
        return False
    return bool(
        names_secret(name)
        or _SHAPE.search(text)
        or any(re.search(r"\d", run) and not run.isdecimal() for run in _RANDOM.findall(text))
        or any(names_secret(key or flag) for key, flag in _PAIR.findall(unquote(text)))
        or any(secret in text for secret in known)
    )


def names_secret(name: str) -> bool:
    bare = name.lstrip("-")
    return bool(_CREDENTIAL_NAME.search(bare) or _ALSO_SECRET.search(bare)) and not _ABOUT_A_SECRET.search(name)


def _is_local_path(text: str) -> bool:
    folder = os.path.dirname(os.path.expanduser(text))
    return os.path.isabs(folder) and folder != os.sep and os.path.isdir(folder) and not re.search(r"[=?]| -", text)


def split_scheme(value: str) -> tuple[str, str]:
    scheme, rest = _SCHEME.findall(value)[0]
    return scheme, rest
