"""Starts the backends of a policy, and tells one backend from another."""
