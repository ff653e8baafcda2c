"""The `shell` section: what a policy adds to what is known of programs."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cutonce.policy.fields import Model, OneOrMany
from cutonce.shell.arguments import SELECTOR, Pattern
from cutonce.shell.programs import Programs, built_in


def _pattern(source: str) -> str:
    if not source.strip():
        raise ValueError("A pattern cannot be empty. `...` matches every command.")
    try:
        Pattern(source)
    except re.error as error:
        raise ValueError(f"`{source}` has a regular expression that is not valid: {error.msg}.") from None
    return source


def _selectors(source: str | int) -> str:
    for choice in re.split(r"[\s|]+", str(source).strip()):
        if not SELECTOR.fullmatch(choice):
            raise ValueError(f"`{choice}` names no argument. Write something like `all`, `last`, `1`, `2..` or `-o`.")
    return str(source)


Patterns = OneOrMany[Annotated[str, AfterValidator(_pattern)]]
Selectors = Annotated[str | int, AfterValidator(_selectors)]


class ProgramRule(Model):
    """Says what matching commands do. Rules apply in order, up to the first that gives a risk."""

    read: Patterns | None = Field(None, description="Commands that change nothing, but for what the other keys say.")
    reversible: Patterns | None = Field(
        None, description="Commands that lose nothing, but for what the other keys say."
    )
    destructive: Patterns | None = Field(None, description="Commands that cannot be taken back.")
    match: Patterns | None = Field(
        None, description="Commands that the other keys apply to. Later rules give the risk."
    )
    reason: str | None = Field(None, description="Follows the command's name, as in `deletes the queue`.")
    options: str | None = Field(None, description="More options that take a value, for this rule alone.")
    deletes: Selectors | None = Field(None, description="The paths that it deletes.")
    edits: Selectors | None = Field(None, description="The existing files that it changes.")
    overwrites: Selectors | None = Field(None, description="The files that it makes or replaces.")
    adds: Selectors | None = Field(None, description="The files that it makes or adds to, with nothing lost.")
    hosts: bool = Field(False, description="A path such as `host:path` is on another machine.")
    ignored: bool = Field(False, description="It may delete or replace ignored files that it does not name.")
    chdir: Selectors | None = Field(None, description="The folder that it works in.")
    runs: int | None = Field(None, ge=1, description="The operand at which another command starts.")
    script: Selectors | None = Field(None, description="Text that it runs in a shell.")
    code: Selectors | None = Field(None, description="Text that it runs as Python, JavaScript or the like.")
    sql: Selectors | None = Field(None, description="Text that it runs as SQL.")
    where: Literal["remote", "container"] | None = Field(None, description="Where it runs those, if not here.")
    prints: Selectors | None = Field(None, description="What it prints, for the commands that take its output.")

    @model_validator(mode="after")
    def _has_one_pattern(self) -> Self:
        if sum(each is not None for each in (self.read, self.reversible, self.destructive, self.match)) > 1:
            raise ValueError("A rule takes only one of `read`, `reversible`, `destructive` and `match`. Split it.")
        return self


class Program(Model):
    options: str | None = Field(None, description="The options that take a value, with spaces between them.")
    options_end: int | None = Field(None, ge=1, description="After this many operands, no word is an option.")
    rules: list[ProgramRule] = []


class Shell(Model):
    """How a coding agent's shell commands are rated."""

    programs: dict[str, Program] = Field({}, description="By name. These rules are tried before the built-in ones.")

    @cached_property
    def known(self) -> Programs:
        entries = {name: each.model_dump(by_alias=True, exclude_defaults=True) for name, each in self.programs.items()}
        return built_in().extended(entries)
