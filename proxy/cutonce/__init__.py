"""A proxy between an agent and its tools, which bundles by intent and splits by reversibility.

A *backend* is where tools really run. The *policy* gives each call a risk, and each risk a *gate* that
the call must pass. An *intent* is one tool for one decision: steps that read, then steps that write, all
or nothing. A *plan* is the writes that a call would make. The *ledger* holds plans, steps and calls.

`policy` reads the file, `catalog` joins it to the backends' tools, `engine` takes each call through its
gate, and `proxy` keeps all that going behind the fronts that `server` opens.
"""

from importlib import import_module

from cutonce.version import __version__ as __version__

__all__ = ["ToolError", "connect"]

TYPE_CHECKING = False  # Every command and hook loads this file, so it imports nothing that they may not need.
if TYPE_CHECKING:
    from cutonce.api.connect import connect
    from cutonce_adapters.python import ToolError
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'cutonce' has no attribute {name!r}")
        return getattr(import_module("cutonce.api.connect" if name == "connect" else "cutonce_adapters.python"), name)
