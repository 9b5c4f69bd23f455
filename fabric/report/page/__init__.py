"""The HTML report. `run`, `cluster`, `comparison` and `check` each describe a page in `parts`, and `html` writes it."""
