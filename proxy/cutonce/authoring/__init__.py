"""Tools for the person who writes a policy. Each runs the production code, and none writes to a backend.

A **suite** is a policy test file. `suites` reads one, `mocks` stands in for its backends, `trials` runs it and
`differences` words what failed. `explaining` traces one call and `narrating` words that. Both run in a `sandbox`.
"""
