"""What the ledger's calls say about a policy. Nothing here starts a backend or calls a tool.

`usage` counts calls, `advice` points out tools to merge or hide, and `replay` decides calls again. `suggest`
drafts intents, in these terms:

A *burst* is one caller's calls with no long pause between them. A call *supplies* a later one of its burst if a
value in its result is among that one's arguments. A *flow* is a pair of tools between which this happens more
regularly than chance allows. A *run* is a call with all that it supplied along flows, and runs of one shape line
up into *steps*. `mining` finds those steps, and `drafting` the expressions and undos that hold in every run.
"""
