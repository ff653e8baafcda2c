"""A live proxy. `proxy` keeps the backends and the chores going, and each `reload` starts a new `Generation`."""
