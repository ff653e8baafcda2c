"""The Model Context Protocol, relayed as plain JSON-RPC.

MCP has two *eras*. In the *legacy* one, up to 2025-11-25, a handshake opens a session and a server may
send requests of its own. In the *modern* one, from 2026-07-28, every request stands alone, and a server
that needs input tells the client to repeat the request with it. `client` speaks to backends and `server`
to agents, each in both eras. They meet at `Peer`, which belongs to neither era.
"""
