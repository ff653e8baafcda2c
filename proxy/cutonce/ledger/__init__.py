"""The database of plans, their steps, and calls.

Processes that share a ledger agree through it alone. Every change of state is one conditional UPDATE, so
of any number of racers exactly one succeeds.
"""
