"""The billing tools, as an MCP server over stdio. Its one argument is the folder that holds the data."""

import json
import sqlite3
import sys
from pathlib import Path

from mcp.server import MCPServer


def build_server(data: Path) -> MCPServer:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.executescript((data / "invoices.sql").read_text(encoding="utf-8"))
    server = MCPServer("billing", log_level="CRITICAL")

    def select(query: str, value: int) -> str:
        return json.dumps([dict(row) for row in database.execute(query, (value,))])

    @server.tool()
    def find_invoice(number: int) -> str:
        """Find an invoice by its number."""
        return select("SELECT * FROM invoices WHERE number = ?", number)

    @server.tool()
    def list_invoices(customer_id: int) -> str:
        """List a customer's invoices."""
        return select("SELECT number, issued, total FROM invoices WHERE customer_id = ?", customer_id)

    @server.tool()
    def read_pricing() -> str:
        """Read the pricing rules."""
        return (data / "pricing.md").read_text(encoding="utf-8")

    @server.tool()
    def read_deploy_log() -> str:
        """Read the log of recent deploys."""
        return (data / "deploys.log").read_text(encoding="utf-8")

    return server


if __name__ == "__main__":
    build_server(Path(sys.argv[1])).run()
