"""A proxy between an agent and its tools, which bundles by intent and splits by reversibility.

A *backend* is where tools really run. The *policy* gives each call a risk, and each risk a *gate* that
the call must pass. An *intent* is one tool for one decision: steps that read, then steps that write, all
or nothing. A *plan* is the writes that a call would make. The *ledger* holds plans, steps and calls.

`policy` reads the file, `catalog` joins it to the backends' tools, `engine` takes each call through its
gate, and `proxy` keeps all that going behind the fronts that `server` opens.
"""

__version__ = "0.1.0"
