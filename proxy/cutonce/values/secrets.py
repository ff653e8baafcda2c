"""What a secret is, by its name or by its shape.

`names_secret` and `TOKEN` are sure enough to hide a value from a person. The rest is for settings, where a wrong guess
costs only a variable, so it adds every doubtful case.
"""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

TOKEN = (
    r"(?<![\w-])(?:[sr]k_(?:live|test)_\w++|(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|ntn_|hf_|sbp_|npm_"
    r"|pypi-|whsec_|AIza|ya29\.|hvs\.)(?=[\w-]{0,80}[A-Z\d])[\w-]{16,}"
    r"|A[KS]IA[A-Z\d]{16}\b|eyJ[\w-]++\.eyJ[\w-]++\.[\w-]*)"
)
"""The pattern of tokens that their issuers mark."""

_WORD_START = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W_]+")
_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase|code)s?|secrets?|token|credentials?|(_|^)(pass|pat|jwt|auth|authorization|cookie)|._pwd?"
    r"|(api|access|private|secret|signing|encryption|master|license|account|auth|app|ssh)_?key)"
    r"(_?(value|string|hash|base|base64|b64|confirmation|old|new|prod|production|staging|dev|test|live|\d+))*$"
)
_HARMLESS_NAME = re.compile(
    r"(^|_)(page|pagination|next|continuation|sync|resume|confirm|progress|idempotency|max|eos|pad)_?token$|^no_"
)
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


def names_secret(name: str) -> bool:
    """Whether an argument, field, column, variable, header or flag of this name holds a secret."""
    return _ends_in_secret(name[-64:])


@functools.lru_cache(maxsize=4096)
def _ends_in_secret(name: str) -> bool:
    words = _WORD_START.sub("_", name).strip("_").lower()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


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
        may_name_secret(name)
        or _SHAPE.search(text)
        or re.search(TOKEN, text)
        or looks_random(text)
        or any(may_name_secret(key or flag) for key, flag in _PAIR.findall(unquote(text)))
        or any(secret in text for secret in known)
    )


def may_name_secret(name: str) -> bool:
    bare = name.lstrip("-")
    hinted = _CREDENTIAL_NAME.search(bare) or _ALSO_SECRET.search(bare)
    return names_secret(name) or bool(hinted and not _ABOUT_A_SECRET.search(name))


def looks_random(text: str) -> bool:
    return any(re.search(r"\d", run) and not run.isdecimal() for run in _RANDOM.findall(text))


def _is_local_path(text: str) -> bool:
    folder = os.path.dirname(os.path.expanduser(text))
    return os.path.isabs(folder) and folder != os.sep and os.path.isdir(folder) and not re.search(r"[=?]| -", text)


def split_scheme(value: str) -> tuple[str, str]:
    scheme, rest = _SCHEME.findall(value)[0]
    return scheme, rest
