"""How every drafted policy begins."""

from collections.abc import Iterable

from cutonce.catalog.snapshots import definition_bytes
from cutonce.onboarding.lean import BUILTINS
from cutonce.policy.writer import comment, flow
from cutonce_adapters.base import Json

_MOST_LISTED, _MOST_LISTED_IF_LEAN = 16_000, 12_000
"""Past so many bytes of definitions, agents look the tools up. The second is about 25 tools of usual length."""

_LEGEND = """\
#
#   read         runs at once
#   reversible   shows a preview first
#   destructive  waits for `cutonce approve`
#
# After an edit, run `cutonce check`. To see what decides a call, run `cutonce explain TOOL`.
version: 1
"""
_LEAN = """\
# A write that Cutonce can undo runs at once. Remove this to preview those too.
gates: {undoable: allow}

# So does a script of a few such writes. A long result is cut, and a script can read the rest.
limits: {unpreviewedWrites: 10, resultBytes: 32KiB}
"""
_NOT_LEAN = """\
# Uncomment this to skip the preview of a write that Cutonce can undo.
# gates: {undoable: allow}
"""


def opening(source: str, guessed: str, tools: Iterable[Json], *, lean: bool) -> list[str]:
    """`source` is what the policy was drafted from, and `guessed` says how far to trust it."""
    find = definition_bytes(tools) > (_MOST_LISTED_IF_LEAN if lean else _MOST_LISTED)
    return [
        comment(f"Written by `cutonce init` from {source}."),
        comment(f"{guessed} Read them, and correct them."),
        _LEGEND,
        "# With these, an agent applies a plan by its id, bundles calls in a script, and takes a write back.",
        *(["# There are too many tools to list, so it looks them up with `find`."] if find else []),
        f"builtins: {flow([*BUILTINS, 'find'] if find else [*BUILTINS])}\n",
        _LEAN if lean else _NOT_LEAN,
    ]
