"""Reading YAML and JSON documents that others wrote: policies, API descriptions and schemas."""
