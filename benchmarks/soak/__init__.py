"""The soak: several kinds of work on one deployment, under faults, each held against what the backends recorded.

deployment   two replicas, their policy, their ledger and their backends
disruptions  what is done to them meanwhile: kills, freezes and edits of the policy
clients      agents that read, plan and apply
changes      agents that preview, apply and undo changes to resources and rows
shop, cards  the backends of those changes
rewinds      sessions of hooks and MCP calls, each of which a person takes back
restarts     approvals that a restarted replica applies as their callers
sizes        a replica's memory, descriptors and children
"""
