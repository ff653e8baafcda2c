"""The writes of several runs, and how each bears on the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cutonce.backends import identity
from cutonce.calls.changes import UNKNOWN
from cutonce.engine.planning.subjects import same_subject
from cutonce.engine.undoing.stored import Span, span_of
from cutonce.files.paths import overlap, with_parents
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.policy.model import CLIENT, backend_of
from cutonce.values.digests import digest_of
from cutonce.values.masking import MASKED
from cutonce.values.scrubbing import scrubbed
from cutonce.values.text import shortened
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_STATE_OF = re.compile(r"\w+:(/[^:]*)")


@dataclass(frozen=True)
class WriteSet:
    """What a write changed. Paths mean the same to every backend on this machine, and a subject only to its own."""

    files: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()
    """Those of which it changed something other than the files, as `index:/repo` does."""
    backend: str = ""
    tool: str = ""
    subject: Json | None = None

    @classmethod
    def of(cls, tool: str, subject: Json | None, backend_ids: dict[str, str]) -> "WriteSet":
        touches = (subject or {}).get("touches", ())
        return cls(
            frozenset(each for each in touches if each.startswith("/")),
            frozenset(found[1] for found in map(_STATE_OF.match, touches) if found),
            digest_of(backend_ids.get(backend_of(tool), "")),
            tool.partition(".")[2],
            subject,
        )

    def meets(self, other: "WriteSet") -> bool:
        """Whether the two changed the same thing."""
        if self.backend == other.backend and self.subject and other.subject:
            return same_subject(self.subject, other.subject, same_tool=self.tool == other.tool)
        return self._overlaps(other) or not self.folders.isdisjoint(other.folders)

    def sees(self, later: "WriteSet") -> bool:
        """Whether a check of this write could notice the later one, as `git status` notices any file."""
        return self.meets(later) or not self.folders.isdisjoint(later._above) or overlap(self.folders, later.folders)

    def _overlaps(self, other: "WriteSet") -> bool:
        return not (self.files.isdisjoint(other._above) and other.files.isdisjoint(self._above))

    @cached_property
    def _above(self) -> set[str]:
        return with_parents(self.files)


class Edit(NamedTuple):
    path: str
    before: str | None
    """None for a new file."""
    after: str


@dataclass(frozen=True)
class Write:
    run: PlanRecord
    """The run that made it or, for one of a rewind, the run that it took back. That has its caller and backends."""
    step: StepRecord

    @cached_property
    def write_set(self) -> WriteSet:
        return WriteSet.of(self.step.tool, self.step.subject, self.run.backend_ids)

    @cached_property
    def edit(self) -> Edit | None:
        """The texts of a file, if the write changed nothing else, and both are known and hold no secret."""
        if len(changes := self.step.changes or []) != 1 or not changes[0]["resource"].startswith("file/"):
            return None
        [change] = changes
        old, new = ((side or {}).get("text") for side in (change["before"], change["after"]))
        texts = [new] if change["action"] == "create" else [old, new]
        if not all(isinstance(each, str) and each != UNKNOWN and MASKED not in each for each in texts):
            return None
        return Edit(change["resource"].removeprefix("file"), old, str(new))

    @cached_property
    def span(self) -> Span | None:
        """The checkpoints around it, if it is a call of a client's own tool that is known to have changed something."""
        return span_of(self.step)

    @property
    def is_clients(self) -> bool:
        return backend_of(self.step.tool) == CLIENT and self.run.backend_ids.get(CLIENT) == identity.of_client()

    @property
    def changed_nothing(self) -> bool:
        """Whether it is a call of a client's own tool that turned out to change nothing."""
        return self.is_clients and not (self.step.undo or self.step.leaves)

    @property
    def leaves(self) -> str | None:
        return self.step.leaves and (f"{self.name}: {self.step.leaves}" if self.is_clients else self.step.leaves)

    @property
    def name(self) -> str:
        """The tool, and what it was about. It is masked."""
        shown, agreed = self.step.shown, (self.step.subject or {}).get("agreed") or ()
        if "command" in shown or not self.write_set.files or self.step.shown != self.step.args:
            own = shown.get("command") or (self.is_clients and shown.get("path"))
            about = own or {name: shown[name] for name in agreed if name in shown} or shown
        else:
            about = ", ".join(each for each in (self.step.subject or {})["touches"] if each in self.write_set.files)
        return f"`{self.step.tool}` {shortened(to_text(scrubbed(about)), 200)}"


def first_met(write_set: WriteSet, writes: Sequence[Write]) -> Write | None:
    return next((each for each in writes if write_set.meets(each.write_set)), None)
