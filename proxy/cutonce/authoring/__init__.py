"""Tools for the person who writes a policy. Each runs the production code, and none writes to a backend.

`test_file` reads a policy test file, `mocks` stands in for its backends, `test_runner` runs it, and `diff` describes
what failed. `explain` traces one call, and `explain_text` puts the trace into words. Both commands run in a `sandbox`.
"""
