"""Why the tail is long: the `tail` section of a summary, and its tables. docs/reference/outputs.md lists both."""
