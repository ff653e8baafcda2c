"""What spans changed, as one unified diff of the files, then git's state in words."""

import os
from collections.abc import Iterator

from cutonce.checkpoints.changeset import ChangeSet, Stretch
from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import Entry, Kind, is_folder
from cutonce.checkpoints.items import HEAD, REPOSITORY, STASHES, Area, Item, same
from cutonce.checkpoints.repository import OPERATION
from cutonce.files.paths import is_among, printable
from cutonce.policy.functions import diff
from cutonce.values.text import first_few, visible_line

_MAX_TEXT_BYTES = 2**20
_MAX_NOTES = 50


def render(contents: Contents, changeset: ChangeSet, limit: int) -> str:
    """At most `limit` characters. Git's state has the first claim on half of them, so a long diff does not hide it."""
    notes = list(dict.fromkeys(_notes(contents, changeset)))
    words = "".join(f"# {each}\n" for each in notes[:_MAX_NOTES])
    if len(notes) > _MAX_NOTES or len(words) > limit // 2:
        words = _cut(words, limit // 2, f"# Cut short. There are {len(notes):,} such notes.\n")
    items = sorted(each for each in changeset.stretches if each.area == Area.FILE)
    parents = {each.parent for each in items}
    room, text = limit - len(words), ""
    for item in items:
        for stretch in changeset.stretches[item]:
            if not same(*stretch):
                text += _file(contents, item.label, stretch, item in parents)
        if len(text) > room:
            return _cut(text, room, f"# Cut short. {len(items):,} paths changed in all.\n") + words
    return text + words


def _cut(text: str, limit: int, ending: str) -> str:
    return (text[: text.rfind("\n", 0, max(0, limit - len(ending))) + 1] + ending)[:limit]


def _file(contents: Contents, name: str, stretch: Stretch, is_parent: bool) -> str:
    before, after = stretch
    text = ""
    if before and after and before.kind == after.kind and before.mode != after.mode:
        text = f"# The mode of {name} went from {before.mode:o} to {after.mode:o}.\n"
    elif is_folder(before) != is_folder(after) and not is_parent:
        text = f"# The folder {name} was {'deleted' if is_folder(before) else 'created'}.\n"
    old, new = (None if is_folder(each) else each for each in stretch)
    if (old and (old.kind, old.value)) == (new and (new.kind, new.value)):
        return text
    if any(each and each.kind == Kind.LINK for each in stretch):
        text += f"# {name} {'is' if new and new.kind == Kind.LINK else 'was'} a symlink.\n"
    text += f"--- {f'a/{name}' if old else '/dev/null'}\n+++ {f'b/{name}' if new else '/dev/null'}\n"
    old_size, new_size = (each.size if each else 0 for each in (old, new))
    if max(old_size, new_size) <= _MAX_TEXT_BYTES:
        sides = _bytes(contents, old), _bytes(contents, new)
        if not any(b"\0" in each for each in sides):
            return text + _hunks(*sides)
    return f"{text}# Binary or long: {old_size:,} bytes became {new_size:,}.\n"


def _bytes(contents: Contents, entry: Entry | None) -> bytes:
    if entry is None:
        return b""
    return b"".join(contents.get(entry.value)) if entry.kind == Kind.FILE else os.fsencode(f"{entry.value}\n")


def _hunks(old: bytes, new: bytes) -> str:
    lines = diff(*(each.decode(errors="backslashreplace") for each in (old, new))).split("\n")[2:-1]
    return "".join(visible_line(line) + "\n" for line in lines)


def _notes(contents: Contents, changeset: ChangeSet) -> Iterator[str]:
    whole = REPOSITORY in changeset.stretches
    if whole:
        yield f"The repository was {changeset.change(REPOSITORY)['action']}."
    staged = [each.label for each in sorted(changeset.stretches) if each.area == Area.INDEX]
    if staged:
        yield f"The index changed for {', '.join(first_few(staged, 5))}."
    for item, stretches in sorted(changeset.stretches.items()):
        if item.area == Area.REF or (item.area == Area.GIT and not whole):
            yield from (_note(contents, item, each) for each in stretches)
    for change in changeset.unheld.values():
        yield f"{change['name']} was {change['action']}, and {change['problem']}."


def _note(contents: Contents, item: Item, stretch: Stretch) -> str:
    if item in STASHES:
        return "The stash changed."
    if item.area == Area.GIT and is_among(item.name, OPERATION):
        return "A merge, a rebase or the like was begun, continued or ended."
    if item.area == Area.GIT and item != HEAD:
        return f".git/{item.label} was {'changed' if all(stretch) else 'created' if stretch.after else 'deleted'}."
    targets = (contents.text(each).strip() if each else "" for each in stretch)
    old, new = (printable(each[5:200] if each.startswith("ref: ") else each[:10]) for each in targets)
    if old and new:
        return f"{item.label} moved from {old} to {new}."
    return f"{item.label} was created at {new}." if new else f"{item.label} was deleted, at {old}."
