"""The terminal, Markdown, HTML and JSON reports."""
