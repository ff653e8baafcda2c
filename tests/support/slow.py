"""Which tests are `slow`: property tests, and those that need an outside program or start a process."""

import functools
import inspect
from types import CodeType

_FOLDERS = ("tests/benchmarks/", "tests/cli/", "tests/server/console/")
_SIGNS = {"need", "subprocess", "create_subprocess_exec", "CUTONCE", "StdioServerParameters", "given"}


def is_slow(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    fixtures = [each[-1].func for each in item._fixtureinfo.name2fixturedefs.values()]
    return (
        item.nodeid.startswith(_FOLDERS)
        or parameters.get("either_ledger") == "postgresql"
        or any(map(_shows_a_sign, [item.function, *fixtures]))
    )


@functools.cache
def _shows_a_sign(start):
    """Looks at the names in a function, and in the functions under `tests/` that it calls."""
    seen, waiting = set(), [start]
    while waiting:
        function = waiting.pop()
        if hasattr(function, "hypothesis"):
            return True
        function = inspect.unwrap(function)
        if function in seen or not inspect.isfunction(function) or not function.__module__.startswith("tests."):
            continue
        seen.add(function)
        if (names := _names(function.__code__)) & _SIGNS:
            return True
        waiting += filter(inspect.isfunction, map(function.__globals__.get, names))
    return False


def _names(code):
    return {*code.co_names}.union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))
