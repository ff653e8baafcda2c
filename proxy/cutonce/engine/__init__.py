"""The one path that every call takes, from whichever front. `dispatch` walks it from the top down.

    resolve    turns a name and its arguments into the call that they stand for
    context    decides on a backend call and sends it; nothing else does either
    planner    works out the writes that the call would make, by a `dry_run` of its `steps`
    script     does that for an agent's Python, by planning each call in it
    gate       holds the plan until it may run, and `offers` tells the agent how to go on
    run        journals and sends the writes
    rollback   undoes them, after a failure or a crash

A plain tool is an intent with one write, and so are the calls of a batch and the steps of an undo.
"""
