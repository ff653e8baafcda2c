"""A live proxy. `serving` opens its fronts, `proxy` keeps its backends and chores going, and each reload starts a new
`generation` of the policy.
"""
