"""Everything that the proxy serves over HTTP."""
