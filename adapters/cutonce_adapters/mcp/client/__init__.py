"""Speaking to an MCP server. A `Transport` moves messages, a `Connection` pairs requests with their
answers in one era, and an `McpBackend` keeps connections open for as long as the proxy runs."""
