"""Finds routines in the log: which values flow from call to call, and which calls so form runs of one shape."""
