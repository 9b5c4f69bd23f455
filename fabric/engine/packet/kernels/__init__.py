"""The compiled half of the packet engine. `windows` has the entry point, and `events` runs one partition."""
