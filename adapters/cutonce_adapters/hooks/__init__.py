"""The hooks of coding agents: how each *client* reports a call of a built-in tool, is refused, and is set up.

An *event* comes before a call, and mostly another after it. `clients.py` turns each client's events into one form.
"""
