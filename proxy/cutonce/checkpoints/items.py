"""The items in a checkpoint: how to look one up, compare two checkpoints, and derive one from another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import Entry, Kind, is_folder, is_unheld
from cutonce.checkpoints.repository import STASH, STASH_LOG
from cutonce.files.paths import folded, printable


class Area(StrEnum):
    FILE = "file"  # Folders and symlinks too. The root is `.`, and other names start with `./`.
    REF = "ref"
    INDEX = "index"
    GIT = "git"  # One of git's own files, such as `HEAD` or `config`.
    REPOSITORY = "repository"  # That there is one.
    OUTSIDE = "outside"  # That a path which the call names outside the project exists.
    UNSEEN = "unseen"  # The folders in which a change would not be seen, one a line.


class Item(NamedTuple):
    area: Area
    name: str

    @property
    def steps(self) -> list[str]:
        """The way to it from the root node. Git's areas are flat."""
        if self.area == Area.FILE:
            return [self.area, *self.name.split("/")[1:]]
        return [self.area] if self.name == WHOLE else [self.area, self.name]

    @property
    def parent(self) -> "Item":
        return Item(self.area, self.name.rpartition("/")[0])

    @property
    def label(self) -> str:
        return printable(self.name.removeprefix("./")) if self.name != WHOLE else ".git"


WHOLE = ""  # As a name: the area itself.
REPOSITORY = Item(Area.REPOSITORY, WHOLE)
HEAD = Item(Area.GIT, "HEAD")
STASHES = (Item(Area.REF, STASH), Item(Area.GIT, STASH_LOG))
OWN = Entry(Kind.TEXT, "a repository")
LINKED = Entry(Kind.TEXT, "a link to a repository")

Difference = tuple[Item, Entry | None, Entry | None]


def same(one: Entry | None, other: Entry | None) -> bool:
    """Whether an item is the same. Whatever is in a folder is an item of its own."""
    if one is None or other is None or one.kind != other.kind:
        return one is other
    if one.kind == Kind.FOLDER:
        return one.mode == other.mode
    return one.value == other.value if one.kind == Kind.TEXT else one == other


def inside(entry: Entry | None) -> str | None:
    return entry.value if entry and is_folder(entry) else None


def lookup(contents: Contents, checkpoint: str, item: Item) -> Entry | None:
    entry: Entry | None = Entry(Kind.FOLDER, checkpoint)
    for step in item.steps:
        if is_unheld(entry):
            break
        entry = contents.node(inside(entry)).get(step)
    return entry


def below(contents: Contents, item: Item, entry: Entry | None) -> Iterator[Item]:
    """An item and all that is under it, as far as they are held."""
    if entry and not is_unheld(entry):
        yield item
        for name, each in contents.node(inside(entry)).items():
            yield from below(contents, Item(item.area, f"{item.name}/{name}"), each)


def differences(contents: Contents, before: str, after: str) -> Iterator[Difference]:
    for area in (each for each in Area if each != Area.UNSEEN):
        item = Item(area, "." if area == Area.FILE else WHOLE)
        yield from _differences(contents, item, contents.node(before).get(area), contents.node(after).get(area))


def _differences(contents: Contents, item: Item, before: Entry | None, after: Entry | None) -> Iterator[Difference]:
    if before == after:
        return
    unknown = is_unheld(before) or is_unheld(after)
    if not same(before, after) and (unknown or item.name != WHOLE or item == REPOSITORY):
        yield item, before, after
    if not unknown:
        old, new = contents.unlike(inside(before), inside(after))
        for name in sorted(old.keys() | new.keys()):
            child = Item(item.area, f"{item.name}/{name}" if item.name else name)
            yield from _differences(contents, child, old.get(name), new.get(name))


def derive(contents: Contents, checkpoint: str, edits: Mapping[Item, Entry | None]) -> str:
    """The checkpoint that differs from this one in these items alone."""
    steps = {tuple(item.steps): entry for item, entry in edits.items()}
    if REPOSITORY in edits and edits[REPOSITORY] is None:
        steps |= {(area,): None for area in (Area.REF, Area.INDEX, Area.GIT)}
    return _derive(contents, checkpoint, steps)


def narrow(contents: Contents, before: str, after: str, names: Iterable[str]) -> str:
    """`after`, with no changes but those to these files and the folders above them."""
    wanted = [folded(f"{each}/") for each in names]
    edits = {
        item: entry
        for item, _, entry in differences(contents, before, after)
        if item.area == Area.OUTSIDE
        or (item.area == Area.FILE and any(each.startswith(folded(f"{item.name}/")) for each in wanted))
    }
    return derive(contents, before, edits)


def _derive(contents: Contents, node: str | None, edits: Mapping[tuple[str, ...], Entry | None]) -> str:
    entries = dict(contents.node(node))
    by_name: dict[str, dict[tuple[str, ...], Entry | None]] = defaultdict(dict)
    for steps, entry in edits.items():
        by_name[steps[0]][steps[1:]] = entry
    for name, deeper in by_name.items():
        old = entries.pop(name, None)
        new = deeper.pop((), old or Entry(Kind.FOLDER, ""))
        if new and is_folder(new):
            new = new._replace(value=_derive(contents, inside(old), deeper))
        if new:
            entries[name] = new
    return contents.put_node(entries)
