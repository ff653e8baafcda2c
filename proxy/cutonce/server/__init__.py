"""The fronts of a proxy. `serve` opens them and runs until it is stopped, and `app` has the HTTP routes."""
