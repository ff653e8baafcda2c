"""What a session changed, as one diff and then the writes that are not files."""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

from cutonce.approvals import plan_text, without_secrets
from cutonce.approvals.timeline import Period, is_reversal
from cutonce.checkpoints.store import Store
from cutonce.engine.undoing.rewind_spans import by_project
from cutonce.engine.undoing.writes import Edit, Write
from cutonce.errors import UserError
from cutonce.files.places import checkpoints_folder
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import STANDING, PlanRecord, StepState
from cutonce.ledger.sessions import SessionRecord
from cutonce.policy.functions import diff
from cutonce.values.scrubbing import scrubbed, scrubbed_quote
from cutonce.values.text import first_few, timestamp, visible
from cutonce_adapters.base import Json

_MOST_NAMED = 3
_LONGEST_DIFF = 20_000_000


class Changes(NamedTuple):
    diff: str
    others: list[Write]
    """Oldest first."""

    def files(self) -> list[list[str]]:
        """The lines of the diff by file, each from its two headers on, after a list of the notes between them."""
        files, left = [list[str]()], 0
        for line in self.diff.split("\n")[:-1]:
            # A removed line can look like a header, so the lines of each hunk are counted.
            if left > 0:
                left -= {" ": 2, "\\": 0}.get(line[:1], 1)
            elif hunk := re.match(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@", line):
                left = int(hunk[1] or 1) + int(hunk[2] or 1)
            elif line.startswith("--- "):
                files.append([])
            files[0 if line.startswith("#") and not line.startswith("# Binary") else -1].append(line)
        return files


class Summary(NamedTuple):
    session: SessionRecord
    changed: list[str]
    """What the runs that stand were about, newest first."""
    deleted: list[str]
    runs: int
    taken_back: int
    backend_ids: list[dict[str, str]]

    def words(self) -> str:
        names, gone = (", ".join(each[:60] for each in first_few(part, _MOST_NAMED)) for part in self[1:3])
        back = f"{self.taken_back:,} of {self.runs:,} runs taken back" if self.taken_back else ""
        return "; ".join(filter(None, [names, gone and f"deleted {gone}", back])) or "nothing"

    def as_json(self) -> Json:
        session = self.session
        fields = {name: getattr(session, name) for name in ("id", "caller", "client", "folder")}
        times = {"startedAt": timestamp(session.started_at), "lastAt": timestamp(session.last_at)}
        return fields | times | {"runs": self.runs, "takenBack": self.taken_back, "changed": self.changed}


async def summary(ledger: Ledger, session: SessionRecord) -> Summary:
    every = await Period([session]).runs(ledger)
    runs = [(run, steps) for run, steps in every if not is_reversal(run, steps)]
    runs = [(run, steps) for run, steps in runs if not all(Write(run, step).is_void for step in steps)]
    standing = [run for run, steps in runs if any(step.state in STANDING for step in steps)]
    names = [_from(session.folder, name) for run in reversed(standing) for name in _subject(run)]
    undone = sum(
        any(step.state is StepState.UNDONE and step.undone_by != run.id for step in steps) for run, steps in runs
    )
    made = [each for _, steps in runs for step in steps if step.state in STANDING for each in step.changes or ()]
    last = {_from(session.folder, re.sub("^file/", "/", each["resource"])): each["action"] for each in made}
    deleted = scrubbed([name for name, action in last.items() if action == "delete"])
    return Summary(
        session, list(dict.fromkeys(names)), deleted, len(runs), undone, [run.backend_ids for run, _ in runs]
    )


def _subject(run: PlanRecord) -> list[str]:
    return scrubbed_quote(run.subject, run.calls) or [run.tool]


async def changes(writes: Sequence[Write], folder: str | None) -> Changes:
    """Takes the writes newest first. Paths are given from `folder`, if they are in it."""
    text = await asyncio.to_thread(lambda: scrubbed(_of_edits(writes[::-1], folder) + _of_spans(writes)))
    return Changes(text, [each for each in reversed(writes) if not (each.edit or (each.span and not each.leaves))])


def details(write: Write) -> list[str]:
    """The changes of one of the `others`, as lines. Those of a span are in the diff."""
    lines = plan_text.changes(None if write.span else without_secrets.changes(write.step.changes), impact="")
    return [line.margin("") + line.words for line in lines if line.depth]


def _of_spans(writes: Sequence[Write]) -> str:
    text, projects = "", by_project(writes)
    for project, spans in projects.items():
        text += f"# In {visible(project)}:\n" if len(projects) > 1 else ""
        try:
            text += Store(checkpoints_folder()).diff(spans.pairs, _LONGEST_DIFF)
        except UserError as error:
            text += f"# The changes in {visible(project)} cannot be shown. {visible(str(error))}\n"
    return text


def _of_edits(writes: Sequence[Write], folder: str | None) -> str:
    edits: list[Edit] = []
    latest: dict[str, int] = {}
    for edit in filter(None, (write.edit for write in writes)):
        # What someone else changed between two edits is not the session's, so those two stay apart.
        if (at := latest.get(edit.path)) is not None and edits[at].after == edit.before:
            edits[at] = edits[at]._replace(after=edit.after)
        else:
            latest[edit.path] = len(edits)
            edits.append(edit)
    return "".join(_unified(edit, folder) for edit in sorted(edits, key=lambda edit: edit.path))


def _unified(edit: Edit, folder: str | None) -> str:
    if edit.before == edit.after:
        return ""
    name = visible(_from(folder, edit.path).lstrip("/"))
    hunks = diff(edit.before or "", edit.after).removeprefix("--- before\n+++ after\n")
    return f"--- {'/dev/null' if edit.before is None else f'a/{name}'}\n+++ b/{name}\n{hunks}"


def _from(folder: str | None, path: str) -> str:
    return path.removeprefix(f"{folder}/") if folder else path
