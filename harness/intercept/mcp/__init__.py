"""Records a stdio MCP server.

Its client starts `mcp_relay`, which `listener` accepts and `session` records. `server` is the real one.
"""
