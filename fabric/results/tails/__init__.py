"""Why the tail is long: the `tail` section of a summary, and its tables. docs/tails.md describes both."""
