"""The commands. Each imports what it needs only when it runs, so that the others start quickly."""
