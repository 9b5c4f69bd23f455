"""The flow engine: connections share links max-min fairly, and there are no packets."""
