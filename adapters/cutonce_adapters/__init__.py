"""Protocols only: nothing here knows of risks, gates or plans.

A *backend* is where tools really run. A *peer* is the client behind one request. Tool definitions and
results are plain dicts in MCP's shape whatever the protocol, so fields unknown to us pass through.
"""
