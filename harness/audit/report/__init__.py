"""What an audit prints: one summary, for the terminal, as Markdown and as JSON."""
