"""All that is compiled of the flow engine. `events` has the entry point."""
