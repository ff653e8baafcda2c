"""Speaking to agents. `McpServer` answers requests in either era from a `Host`'s tools and its backends'
resources and prompts. `stdio` and `streamable` carry those requests."""
