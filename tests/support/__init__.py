"""What tests share: outside programs, a scriptable MCP server, and ways to run the proxy."""
