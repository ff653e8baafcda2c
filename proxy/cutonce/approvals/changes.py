"""What a session changed, as one diff and then the writes that are not files."""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

from cutonce.approvals.timeline import Period, is_reversal
from cutonce.calls.changes import Change, joined
from cutonce.checkpoints.store import Store
from cutonce.engine.undoing.rewind_spans import by_project
from cutonce.engine.undoing.writes import Edit, Write
from cutonce.errors import UserError
from cutonce.files.places import checkpoints_folder
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import STANDING, StepState
from cutonce.ledger.sessions import SessionRecord
from cutonce.policy.functions import diff
from cutonce.values.scrubbing import scrubbed, scrubbed_quote
from cutonce.values.text import first_few, timestamp, visible
from cutonce_adapters.base import Json

_LONGEST_DIFF = 20_000_000


class Changes(NamedTuple):
    diff: str
    others: list[Write]
    """Oldest first."""
    of_others: list[Change] | None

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
        names, gone = (", ".join(it[:60] for it in first_few(part, 3)) for part in (self.changed, self.deleted))
        back = f"{self.taken_back:,} of {self.runs:,} runs taken back" if self.taken_back else ""
        return "; ".join(filter(None, [names, gone and f"deleted {gone}", back])) or "nothing"

    def as_json(self) -> Json:
        session = self.session
        fields = {name: getattr(session, name) for name in ("id", "caller", "client", "folder")}
        times = {"startedAt": timestamp(session.started_at), "lastAt": timestamp(session.last_at)}
        return fields | times | {"runs": self.runs, "takenBack": self.taken_back, "changed": self.changed}


async def summary(ledger: Ledger, session: SessionRecord) -> Summary:
    runs = [(run, steps) for run, steps in await Period([session]).runs(ledger) if not is_reversal(run, steps)]
    runs = [(run, steps) for run, steps in runs if not all(Write(run, step).changed_nothing for step in steps)]
    standing = [(run, kept) for run, steps in runs if (kept := [step for step in steps if step.state in STANDING])]
    subjects = [scrubbed_quote(run.subject, run.calls) or [run.tool] for run, _ in reversed(standing)]
    subjects += [[step.tool] for _, steps in runs for step in steps if step.state is StepState.LEFT]
    names = list(dict.fromkeys(_from(session.folder, name) for each in subjects for name in each))
    undone = sum(any(it.state is StepState.UNDONE and it.undone_by != run.id for it in steps) for run, steps in runs)
    made = [(run.tool.startswith("client."), each) for run, steps in standing for each in run.changes_of(steps) or ()]
    last = {it["resource"]: it["action"] for own, it in made if not (own and it["resource"].startswith("index/"))}
    gone = scrubbed([_from(session.folder, re.sub("^file/", "/", name)) for name in last if last[name] == "delete"])
    return Summary(session, names, gone, len(runs), undone, [run.backend_ids for run, _ in runs])


async def changes(writes: Sequence[Write], folder: str | None) -> Changes:
    """Takes the writes newest first. Paths are given from `folder`, if they are in it."""
    text = await asyncio.to_thread(lambda: scrubbed(_of_edits(writes[::-1], folder) + _of_spans(writes)))
    others = [each for each in reversed(writes) if not (each.edit or (each.span and not each.leaves))]
    return Changes(text, others, joined(each.step.changes for each in others if not each.span))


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
    return "".join(_unified(it, folder) for it in sorted(edits, key=lambda it: it.path) if it.before != it.after)


def _unified(edit: Edit, folder: str | None) -> str:
    name = visible(_from(folder, edit.path).lstrip("/"))
    hunks = diff(edit.before or "", edit.after).removeprefix("--- before\n+++ after\n")
    return f"--- {'/dev/null' if edit.before is None else f'a/{name}'}\n+++ b/{name}\n{hunks}"


def _from(folder: str | None, path: str) -> str:
    return path.removeprefix(f"{folder}/") if folder else path
