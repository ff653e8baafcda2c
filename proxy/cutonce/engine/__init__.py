"""The one path that every call takes, from whichever front. `dispatch` walks it from the top down.

    resolving   turns a name and its arguments into the call that they stand for
    planning    works out the writes that the call would make, by a dry run of its `steps`
    gating      holds the plan until it may run
    applying    journals and sends the writes, and rolls them back after a failure or a crash
    reporting   tells the agent, the audit trail and people what came of the call
    undoing     plans how to take recorded writes back; that plan is then gated and applied like any other

`context` decides on a backend call and `sending` sends it; nothing else does either. A plain tool is an intent with
one write, and so are the calls of a batch and the steps of an undo.
"""
