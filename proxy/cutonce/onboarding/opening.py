"""How every drafted policy begins."""

from cutonce.onboarding.lean import BUILTINS
from cutonce.policy.writer import comment, flow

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
"""
_NOT_LEAN = """\
# Uncomment this to skip the preview of a write that Cutonce can undo.
# gates: {undoable: allow}
"""


def opening(source: str, guessed: str, *, lean: bool, find: bool = False) -> list[str]:
    """`source` is what the policy was drafted from, and `guessed` says how far to trust it."""
    return [
        comment(f"Written by `cutonce init` from {source}."),
        comment(f"{guessed} Read them, and correct them."),
        _LEGEND,
        "# With these, an agent applies a plan by its id, bundles calls in a script, and takes a write back.",
        *(["# There are too many tools to list, so it looks them up with `find`."] if find else []),
        f"builtins: {flow([*BUILTINS, 'find'] if find else [*BUILTINS])}\n",
        _LEAN if lean else _NOT_LEAN,
    ]
