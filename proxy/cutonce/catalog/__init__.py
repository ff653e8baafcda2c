"""A policy joined to the tools that its backends list: what each name leads to, and what agents are shown.

Nothing here does I/O. A catalog is never changed, only replaced.
"""
