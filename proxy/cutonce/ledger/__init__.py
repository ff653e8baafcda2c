"""The database of plans, their steps, and calls.

Processes that share a ledger agree through it alone. Every change of state is one conditional UPDATE, so
exactly one of several concurrent attempts succeeds.
"""
