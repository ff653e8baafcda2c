"""From a client's list of servers to a first policy.

A **client** saves its servers in a file of its own format. Each becomes a **server** in the policy's terms, whose
secrets move to **variables**. The **draft** is the policy's text, and the **entry** is what the user pastes into
the client in place of those servers.
"""
