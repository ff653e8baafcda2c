"""Signs of harm in the name, subcommands and flags of a command that nothing is known of."""

import itertools
import re

from cutonce.values.text import words_in

NAMING_OPTIONS = frozenset(
    "--name --message --title --grep --filter --label --config --configuration -configuration --profile".split()
)
"""In most programs the word after one of these is a name, and no subcommand."""

_FINAL = frozenset(
    """delete del destroy drop purge wipe erase truncate terminate nuke shred obliterate expunge annihilate teardown
    decommission deprovision deregister revoke flushall flushdb dropdb mkfs publish unpublish deploy undeploy redeploy
    yank""".split()
)
_REMOVES = frozenset(
    "remove rm rmdir reset prune flush uninstall rollback release forget evict drain kill unregister expire".split()
)
"""Harm as a subcommand. In a longer name, as in `remove_unused_imports.py`, only beside a word for data."""
_TIDIES = frozenset("clear clean cleanup empty restore overwrite recreate fresh down rotate disable roll".split())
"""Harm only beside a word for data."""
_DATA = frozenset(
    """db database databases schema table tables user users account accounts customers orders records rows bucket
    buckets volume volumes backup backups snapshot snapshots cluster queue topic prod production live remote secret
    secrets keys everything disk index indices namespace tenant force""".split()
)
_HARMLESS = frozenset(
    """test tests spec check lint build compile bench list ls get describe show view status search find info help
    create add new init generate gen install validate verify plan preview diff log logs dry undelete no""".split()
)
"""After one of these, a word names a thing: `test:delete`, `build-release`."""
_FLAG = re.compile(
    r"--?(?:force-|allow-|accept-)?(?:delete|destroy|purge|wipe|erase|nuke|publish|deploy|data-loss)(?:-|$)"
    r"|--(?:force-reset|(?:drop|remove|remove-all)$|drop-(?:db|data|table|schema|all|existing)|remove-all-storage|remove-source|reset-(?:db|data|offsets))"
)
_TESTS = frozenset({"test", "tests", "spec"})
_COMPOUND = re.compile(r"(?:delete|destroy|purge|wipe)\w{3}|deluser|userdel")
_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]{0,60}")


def subcommand(operands: list[str]) -> list[str]:
    """The first few operands that look like words, and not like paths or text."""
    pairs = itertools.pairwise(["", *operands[:5]])  # After `--`, options and their values are operands too.
    return [each for before, each in pairs if _SUBCOMMAND.fullmatch(each) and before[:1] != "-"]


def is_dry_run(flags: list[str]) -> bool:
    return any(re.fullmatch(r"--(?:dry-?run(?:=(?:true|client|server))?|what-if)", each) for each in flags)


def harm(program: str, subcommands: list[str], flags: list[str]) -> tuple[str, int] | None:
    """The word that suggests harm, and how many subcommands lead up to it."""
    if (subcommands and flags in (["--help"], ["-h"])) or is_dry_run(flags):
        return None
    names = [words_in(each) for each in (program, *subcommands)]
    about_data = any(word in _DATA for name in names for word in name)
    for count, name in enumerate(names):
        if len(name) > 1 and not about_data and _TESTS.intersection(name[-2:]):
            continue
        for word in name:
            if word in _HARMLESS:
                if name == [word] and count and word not in ("test", "build", "lint", "check", "install"):
                    return _flagged(flags, count)
                break
            if word == "release" and subcommands[count : count + 1] in (["list"], ["ls"], ["view"], ["show"], ["get"]):
                break
            if (
                word in _FINAL
                or _COMPOUND.match(word)
                or (word in _REMOVES and len(name) == 1)
                or (about_data and word in _REMOVES | _TIDIES)
            ):
                return word, count
    if "push" in subcommands[:2] and "--force" in flags:
        return "--force", subcommands.index("push") + 1
    return _flagged(flags, 1)


def _flagged(flags: list[str], count: int) -> tuple[str, int] | None:
    return next(((flag, count) for flag in flags if _FLAG.match(flag)), None)
