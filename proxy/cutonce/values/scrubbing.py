"""Masks the secrets that no policy names, at the moment when something is shown.

Any text may be a command that a person is about to approve. So a secret ends where a shell would read anything more
into it, and where hiding a value could hide what runs, the value shows.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from cutonce.values.masking import MASKED, Mask
from cutonce.values.secrets import TOKEN, looks_random, looks_secret, may_name_secret, names_secret

NEW = "[redacted, new]"
"""In the state after a change, a secret that the state before did not have."""

Mark = Callable[[str, str], str]
"""Gives what to show for a secret, from its name and itself."""

_MOST_QUOTED = 100
_WORD = r"""[^\s"'`$;&|<>(){}\[\]\\,]++"""
_NAME = re.compile(r"""(?<![\w-])(?P<name>(--)?[\w-]++)(?P<sign>\\?["']?\]?[ \t]*+[=:][ \t]*+|(?(2)[ ]++|(?!)))""")
_VALUE = re.compile(rf"""(?P<quote>\\?["']|)(?P<scheme>(?i:bearer|basic|token)[ ]++)?(?P<word>{_WORD})""")
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rf"({TOKEN})",
        r"""://[^\s/@:"']*+:([^\s/"'`$;&|<>()\\?#]{1,256})@""",
        r"://([A-Za-z\d]{20,}+)@",
        r"hooks\.slack\.com/services/([\w/]+)",
        r"""(?<![^\s"'])Bearer +(?=[\w-]{12})([\w.~+/=-]{16,})""",
        rf"""\bcurl [^\n;&|]{{0,200}}?(?<= )(?:-u|--user) ["']?[\w.@-]*+:({_WORD})""",
        rf"""\b(?:mysql\w{{0,5}} [^\n;&|]{{0,200}}?(?<= )-p|sshpass -p ?|redis-cli [^\n;&|]{{0,200}}?(?<= )-a )"""
        rf"""["']?({_WORD})""",
        rf"(?i:(?<!\S)(?:identified by|password) ')({_WORD})'",
    )
]
_BREAK = r"(?:\r?\n|\\n)[ \t+-]{0,16}"
# A diff can show the middle of a key without its first line, but PEM and OpenSSH give every line one length.
_KEY = re.compile(
    rf"PRIVATE KEY-----(?:{_BREAK}[A-Za-z\d+/=]{{40,}}+)++(?:{_BREAK}[A-Za-z\d+/=]++(?={_BREAK}-END))?"
    r"|^[ +-](?=\S{0,69}[A-Z])(?=\S{0,69}[a-z])(?:[A-Za-z\d+/]{64}|[A-Za-z\d+/]{70})\r?$",
    re.M,
)
_KEY_LINE = re.compile(r"(?:(?<=\\n)|(?<![\\A-Za-z\d]))(?!PRIVATE KEY|KEY-)[A-Za-z\d/][A-Za-z\d+/=]*")
_NO_SECRET = re.compile(r"(?i:true|false|yes|no|on|off|none|null|nil|bearer|basic|\(known after apply\)|[01]?)")
_CODE = re.compile(r"=.*|str|string|bool|boolean|bytes|number|await|[A-Za-z]*[._][A-Za-z._]*|[A-Za-z]{1,3}")
_QUOTED = re.compile(r"""'([^'\n]{1,256})'|"((?:[^"\n`$\\]|\$(?![({A-Z_])){1,256})\"""")
_PHRASE = re.compile(r"\S+|\w[\w!?,#@%-]*( \w[\w!?,#@%-]*)+")
_ASSIGNMENT = re.compile(r"""(?<![\w-])(\w++=\S*+)[ \t]++(?:(?i:bearer|basic|token) +)?["']?\Z""")
_COOKIES = re.compile(r"(; [\w.-]+=[\w.%+/=-]+)+")
_SETTING = re.compile(
    r"""(?:^[ +-]?|\\n[ +-]?|["'])(?:export )?([A-Z][A-Z\d_]*+)="""
    r"""(["']?)((?:[^\s"'`$;&|<>\\]|\$(?![({\[])){1,4096}+)\2(?=\r?$|\\[rn]| +#)""",
    re.M,
)
"""A line of a `.env`, also within a string, whose value a shell would take as one word and would not run."""
_PLAIN = re.compile(r"[a-z]{1,9}|\d{1,6}|~.*|\.*/[a-z\d._/-]*|\$[A-Z_]+(/.*)?|\w+://.*|\[redacted.*")
_URL_PASSWORD = re.compile(r"\w://[^/@:]*+:(?!\d*[?#]|\$[A-Z_]+@)([^/]+)@")
_RUNS = re.compile(r"command|cmd|script|code|sql|query", re.I)


def scrubbed(value: Any, name: str = "", mark: Mark = lambda *secret: MASKED) -> Any:
    """A JSON value without its secrets. `name` is that of the field which holds it."""
    if isinstance(value, dict):
        # As in {"name": "DB_PASSWORD", "value": ...}.
        names = {"value": next(filter(names_secret, (str(value.get(each)) for each in ("name", "key", "field"))), "")}
        if names_secret(name):
            names = {key: name for key in value if not str(key).lower().endswith(("name", "id", "type", "path"))}
        return {key: scrubbed(each, _naming(str(key), names.get(key, "")), mark) for key, each in value.items()}
    if isinstance(value, list):
        flags = ["", *(each if isinstance(each, str) and re.fullmatch(r"--[\w-]+", each) else "" for each in value)]
        return [scrubbed(each, _naming(name, flag), mark) for flag, each in zip(flags, value, strict=False)]
    if type(value) in (str, int) and names_secret(name) and value != NEW and not _NO_SECRET.fullmatch(str(value)):
        return mark(name, str(value))
    return _Text(value, bool(_RUNS.search(name)), mark).scrubbed() if isinstance(value, str) else value


def scrubbed_change(before: Any, after: Any) -> tuple[Any, Any]:
    """Two states, which still differ wherever a secret does."""
    old: dict[tuple[str, ...], str] = {}
    before = scrubbed(before, mark=lambda *secret: old.setdefault(secret, MASKED))
    return before, scrubbed(after, mark=lambda *secret: old.get(secret, NEW if before else MASKED))


def scrubbed_quote(value: Any, source: Any) -> Any:
    """For an error or a summary, which may quote a secret of its `source` without the name."""
    found: dict[str, str] = {}
    scrubbed(source if value else None, mark=lambda name, secret: found.setdefault(secret, MASKED))
    # A subject has only the start of a long value.
    copies = {form for each in list(found)[:_MOST_QUOTED] if len(each) >= 4 for form in (each, each[:100])}
    return scrubbed(Mask(frozenset(copies))(value))


def _naming(own: str, label: str) -> str:
    return label if names_secret(label) else own


class _Text:
    def __init__(self, text: str, runs: bool, mark: Mark) -> None:
        self._text, self._runs, self._mark = text, runs, mark

    def scrubbed(self) -> str:
        text, parts, at = self._text, [], 0
        spans = [(*found.span(1), "") for shape in _SHAPES for found in shape.finditer(text)]
        spans += [(*line.span(), "") for key in _KEY.finditer(text) for line in _KEY_LINE.finditer(text, *key.span())]
        for start, end, name in sorted([*spans, *self._settings(), *self._named()], key=lambda at: (at[0], -at[1])):
            if start >= at:
                parts += [text[at:start], self._mark(name, text[start:end])]
            at = max(at, end)
        return "".join([*parts, text[at:]])

    def _settings(self) -> Iterator[tuple[int, int, str]]:
        """Whatever `init` would take for a secret. In a command it takes a name too, as a random word may be an id."""
        for line in _SETTING.finditer(self._text):
            name, _, value = line.groups()
            if password := _URL_PASSWORD.search(self._text, *line.span(3)):
                yield *password.span(1), name
            elif not (_PLAIN.fullmatch(value) or name in self._expanded) and (
                may_name_secret(name) if self._runs else looks_secret(name, value)
            ):
                yield *line.span(3), name

    def _named(self) -> Iterator[tuple[int, int, str]]:
        """The secrets in `NAME=secret`, `name: secret` and `--name secret`."""
        at = 0
        while found := _NAME.search(self._text, at):
            at, name, sign = found.end(), found["name"], found["sign"]
            is_variable = sign == "=" and name.isupper()
            if (names_secret(name) or (is_variable and may_name_secret(name))) and (
                value := _VALUE.match(self._text, at)
            ):
                end = self._end(name, sign, value, in_shell=is_variable or name.startswith("--"))
                at = end or value.end()
                if end:
                    yield value.start("word"), end, name.lstrip("-")

    def _end(self, name: str, sign: str, found: re.Match[str], *, in_shell: bool) -> int | None:
        """Where the value ends, if it is a secret and can be hidden."""
        (start, end), quote, word = found.span("word"), found["quote"], found["word"]
        is_random = looks_random(word)
        if _NO_SECRET.fullmatch(word) or not (is_random or (names_secret(name) and word[0] not in "/~.*-")):
            return None
        if found["scheme"] and not (quote or ":" in sign):
            return None
        # In `TOKEN=rm; $TOKEN x`, the value runs.
        if self._follows_assignment(start) or (name in self._expanded and not re.search(r"\d", word)):
            return None
        # In `token = args.token`, `token=token`, `token: str` and `token = read()`, what follows the name is code.
        is_code = not (in_shell or is_random or found["scheme"]) and (
            _CODE.fullmatch(word) or (word.isalpha() and names_secret(word))
        )
        if not quote and (is_code or self._text.startswith(("(", "["), end)):
            return None
        if quote and not found["scheme"] and (whole := _QUOTED.match(self._text, start - 1)) and self._opens(whole):
            inner = whole[1] or whole[2]
            if not _PHRASE.fullmatch(inner) or (name in self._expanded and re.search(r"[\s;&|<>`$]", inner)):
                return None
            return whole.end() - 1
        return rest.end() if name.lower() == "cookie" and (rest := _COOKIES.match(self._text, end)) else end

    def _follows_assignment(self, at: int) -> bool:
        """`TOKEN= rm` and `A=token: rm` both run `rm`."""
        found = _ASSIGNMENT.search(self._text, max(at - 200, 0), at)
        return found is not None and sum(map(found[1].count, "\"'")) % 2 == 0

    def _opens(self, quoted: re.Match[str]) -> bool:
        """Whether its quotes are sure to be a pair. In `echo "token=";reboot;""` they are not."""
        ends_line = self._text[quoted.end() : quoted.end() + 2].lstrip(",")[:1] in ("", "\r", "\n")
        return quoted.start() == self._first_quote or (
            ends_line and not self._runs and self._starts_line(quoted.start())
        )

    def _starts_line(self, at: int) -> bool:
        line = self._text[max(at - 200, 0) : at].rpartition("\n")[2]
        return bool(re.fullmatch(r"""[\s+-]*+(export )?("?)[\w.-]+\2 ?[=:] ?""", line))

    @cached_property
    def _first_quote(self) -> int:
        return found.start() if (found := re.search("[\"']", self._text)) else -1

    @cached_property
    def _expanded(self) -> set[str]:
        return set(re.findall(r"(?:\$\{?|printenv |alias )(\w+)", self._text))
