"""The one path that every call takes, from whichever front.

    engine     resolves the name, normalises the arguments, and records the call
    context    decides on a backend call and sends it; nothing else does either
    planning   works out the writes that a call would make
    repeats    joins the calls of one turn that come to the same thing
    gating     holds a plan until its gate is passed
    offers     puts a held plan into words for the agent
    applying   journals and sends the writes
    rollback   undoes them, after a failure or a crash

A plain tool is an intent with one write, and so are the calls of a batch and the steps of an undo.
"""
