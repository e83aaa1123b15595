"""Records a stdio MCP server, through a relay that its client starts in the server's place."""
