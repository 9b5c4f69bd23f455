"""From what an engine did to a summary and tables, and those on disk."""
